/* Compiled once for each instruction set. */
#include "kernels.h"

#include "ptree/kernels/kernels.h"
#include "ptree/simd/vector.h"

#include "factors.h"
#include "largest.h"
#include "rows.h"
#include "similarity.h"

const FilterKernels NAME_FOR_SET(FilterKernels) = {
    .similarities = similarities,
    .count_larger = count_larger,
    .choose_largest = choose_largest,
    .factor_product = factor_product,
    .add_rows = add_rows,
    .descend = descend,
};
