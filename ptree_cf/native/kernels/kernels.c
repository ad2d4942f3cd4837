/* Compiled once for each instruction set. */
#include "kernels.h"

#include "ptree/native/kernels/kernels.h"
#include "ptree/native/simd/vector.h"

#include "factors.h"
#include "top_k.h"
#include "row_sums.h"
#include "similarity.h"

const FilterKernels NAME_FOR_SET(FilterKernels) = {
    .similarities = similarities,
    .count_larger = count_larger,
    .choose_largest = choose_largest,
    .factor_product = factor_product,
    .add_rows = add_rows,
    .descend = descend,
};
