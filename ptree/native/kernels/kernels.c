/* The table of the engine's kernels. This file is compiled once for each instruction set. */
#include "kernels.h"

#include "../simd/vector.h"

#include "adders.h"
#include "algebra.h"
#include "sorted_lists.h"
#include "slice_scan.h"
#include "circuit.h"
#include "collect.h"
#include "transpose.h"
#include "decode.h"
#include "distances.h"
#include "multiply.h"
#include "scatter.h"

const Kernels NAME_FOR_SET(Kernels) = {
    .combine_leaves = combine_leaves,
    .spread_leaves = spread_leaves,
    .list_sparse = list_sparse,
    .set_positions = set_positions,
    .count_leaves = count_leaves,
    .count_bits = count_bits,
    .intersect_arrays = intersect_arrays,
    .intersect_array_bitset = intersect_array_bitset,
    .survey_array = survey_array,
    .merge_arrays = merge_arrays,
    .count_xor_runs = count_xor_runs,
    .combine_runs = combine_runs,
    .split = split,
    .keep_between = keep_between,
    .keep_above = keep_above,
    .run_circuit = run_circuit,
    .prefetch_leaves = prefetch_leaves,
    .unite = unite,
    .count_within = count_within,
    .count_slices = count_slices,
    .pack_slices = pack_slices,
    .sum_floats = sum_floats,
    .decode_slices = decode_slices,
    .count_packed = count_packed,
    .keep_packed = keep_packed,
    .find_neighbors = find_neighbors,
    .measure = measure,
    .list_positions = list_positions,
    .list_rows = list_rows,
    .widen_rows = widen_rows,
    .unpack_codes = unpack_codes,
    .center = center,
    .add_bits = add_bits,
    .finish_bits = finish_bits,
    .add_products = add_products,
    .spill_products = spill_products,
    .add_sparse = add_sparse,
    .spill_sparse = spill_sparse,
    .collect_sparse = collect_sparse,
};
