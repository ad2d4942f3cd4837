/* Turns exact pair sums into float32 similarities, by the formulas of docs/methods.md.
 *
 * Each step is in float64, fuses no multiply with an add, and is symmetric in the two items. So
 * every instruction set, and either order of the items, gives the same bits. */
#pragma once
#include <float.h>
#include <math.h>

enum { SHRINKAGE = 100 }; /* SHRINK multiplies by (n - 1) / (n - 1 + SHRINKAGE) */

/* n times the sum of squared deviations from the mean. Sums above 2^53 are rounded, so a result
 * within that rounding error is taken to be zero: constant ratings must not seem to vary. */
INLINE double scaled_variance(double n, double sum, double squares) {
    double variance = n * squares - sum * sum;
    return variance > 4 * DBL_EPSILON * n * squares ? variance : 0;
}

/* Writes the corrected similarity of each pair in `block`, or 0 where it is undefined. */
static void similarities(const Formula *formula, const PairBlock *block, float *restrict out) {
    const int count = block->count;
    const int32_t *partners = block->partners;
    const double *n = block->sums + N * block->stride, *xy = block->sums + XY * block->stride;
    const double *x = block->sums + X * block->stride, *xx = block->sums + XX * block->stride;
    const double *y = block->sums + Y * block->stride, *yy = block->sums + YY * block->stride;
    double numerator[MAX_BLOCK_PAIRS], denominator[MAX_BLOCK_PAIRS];

    if (formula->measure == COSINE) {
        for (int j = 0; j < count; j++) {
            numerator[j] = xy[j];
            denominator[j] = sqrt(xx[j] * yy[j]);
        }
    } else if (formula->measure == PEARSON) {
        for (int j = 0; j < count; j++) {
            numerator[j] = n[j] * xy[j] - x[j] * y[j];
            denominator[j] =
                sqrt(scaled_variance(n[j], x[j], xx[j]) * scaled_variance(n[j], y[j], yy[j]));
        }
    } else if (formula->measure == COOCCURRENCE) {
        const double own = formula->counts[block->item], *counts = formula->counts + block->first;
        for (int j = 0; j < count; j++) denominator[j] = counts[partners[j]];
        for (int j = 0; j < count; j++) {
            numerator[j] = n[j];
            denominator[j] = sqrt(own * denominator[j]) + formula->damping;
        }
    } else if (formula->measure == FACTORS) {
        const int64_t width = formula->width;
        const float *own = formula->factors + block->item * width;
        for (int j = 0; j < count; j++) {
            int64_t other = block->first + partners[j];
            /* Every correction gives 0 to a pair with fewer than two co-raters. */
            int is_needed = n[j] > 1 || formula->correction == NO_CORRECTION;
            numerator[j] = is_needed ? dot(own, formula->factors + other * width, width) : 0;
            denominator[j] = formula->squared_norms[block->item] * formula->squared_norms[other];
        }
        for (int j = 0; j < count; j++) denominator[j] = sqrt(denominator[j]);
        /* Rounding must not lift a cosine above 1. */
        for (int j = 0; j < count; j++)
            numerator[j] = numerator[j] < denominator[j] ? numerator[j] : denominator[j];
    } else {
        for (int j = 0; j < count; j++) numerator[j] = block->custom[j], denominator[j] = 1;
    }

    if (formula->correction == SHRINK) {
        for (int j = 0; j < count; j++) {
            numerator[j] *= n[j] - 1;
            denominator[j] *= n[j] + (SHRINKAGE - 1);
        }
    } else if (formula->correction == LOG) {
        for (int j = 0; j < count; j++) numerator[j] *= formula->logs[(int64_t)n[j]];
    } else if (formula->correction == AGREEMENT) {
        const double own = formula->offsets[block->item],
                     *offsets = formula->offsets + block->first;
        const double range = formula->rating_range, worst_square = range > 0 ? range * range : 1;
        for (int j = 0; j < count; j++) {
            /* `squares` is the sum of (x - y)^2 on the raw ratings. A user's offset cancels in
             * x - y, so only the gap between the items' offsets must be added back. */
            double gap = own - offsets[partners[j]];
            double squares = (xx[j] + yy[j] - 2 * xy[j]) + gap * (2 * (x[j] - y[j]) + n[j] * gap);
            double agreement = n[j] - squares / worst_square;
            numerator[j] *= agreement > 1 ? log(agreement) : 0;
        }
    }

    const double min_support = formula->measure == FACTORS ? 0 : 1;
    for (int j = 0; j < count; j++) {
        float similarity = numerator[j] / denominator[j];
        int is_usable = (n[j] >= min_support) & (similarity != 0) & (fabsf(similarity) <= FLT_MAX);
        out[j] = is_usable ? similarity : 0;
    }
}
