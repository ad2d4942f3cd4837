/* From exact sums to float32 similarities. Each step is in float64, unfused and symmetric in the
 * two items, so every instruction set, and either order, gives the same bits. */
#pragma once
#include <float.h>
#include <math.h>

/* n times the sum of squared deviations. Sums past 2^53 are rounded, and what is then left of a
 * true zero must not pass for a spread. */
INLINE double spread_of(double n, double sum, double squares) {
    double spread = n * squares - sum * sum;
    return spread > 4 * DBL_EPSILON * n * squares ? spread : 0;
}

static void similarities(const Formula *formula, const PairBlock *block, float *restrict out) {
    const int count = block->count;
    const int32_t *partners = block->partners;
    const double *n = block->sums + N * block->stride, *xy = block->sums + XY * block->stride;
    const double *x = block->sums + X * block->stride, *xx = block->sums + XX * block->stride;
    const double *y = block->sums + Y * block->stride, *yy = block->sums + YY * block->stride;
    double above[BLOCK_PAIRS], below[BLOCK_PAIRS];

    if (formula->measure == COSINE) {
        for (int j = 0; j < count; j++) above[j] = xy[j], below[j] = sqrt(xx[j] * yy[j]);
    } else if (formula->measure == PEARSON) {
        for (int j = 0; j < count; j++) {
            above[j] = n[j] * xy[j] - x[j] * y[j];
            below[j] = sqrt(spread_of(n[j], x[j], xx[j]) * spread_of(n[j], y[j], yy[j]));
        }
    } else if (formula->measure == COOCCURRENCE) {
        const double own = formula->counts[block->rank], *counts = formula->counts + block->first;
        for (int j = 0; j < count; j++) below[j] = counts[partners[j]];
        for (int j = 0; j < count; j++) above[j] = n[j], below[j] = sqrt(own * below[j]) + 20;
    } else if (formula->measure == FACTORS) {
        const int64_t width = formula->width;
        const float *own = formula->factors + block->rank * width;
        for (int j = 0; j < count; j++) {
            int64_t other = block->first + partners[j];
            int is_needed = n[j] > 1 || formula->correction == NO_CORRECTION;
            above[j] = is_needed ? dot(own, formula->factors + other * width, width) : 0;
            below[j] = formula->squares[block->rank] * formula->squares[other];
        }
        /* Rounding must not lift a cosine above 1. */
        for (int j = 0; j < count; j++) below[j] = sqrt(below[j]);
        for (int j = 0; j < count; j++) above[j] = above[j] < below[j] ? above[j] : below[j];
    } else {
        for (int j = 0; j < count; j++) above[j] = block->given[j], below[j] = 1;
    }

    if (formula->correction == SHRINK) {
        for (int j = 0; j < count; j++) above[j] *= n[j] - 1, below[j] *= n[j] + 99;
    } else if (formula->correction == LOG) {
        for (int j = 0; j < count; j++) above[j] *= formula->logs[(int64_t)n[j]];
    } else if (formula->correction == AGREEMENT) {
        const double own = formula->offsets[block->rank],
                     *offsets = formula->offsets + block->first;
        const double worst = formula->spread > 0 ? formula->spread * formula->spread : 1;
        for (int j = 0; j < count; j++) {
            /* A user's offset cancels in x - y, so the items' offsets restore the raw difference.
             */
            double gap = own - offsets[partners[j]];
            double squares = (xx[j] + yy[j] - 2 * xy[j]) + gap * (2 * (x[j] - y[j]) + n[j] * gap);
            double agreement = n[j] - squares / worst;
            above[j] *= agreement > 1 ? log(agreement) : 0;
        }
    }

    const double fewest = formula->measure == FACTORS ? 0 : 1;
    for (int j = 0; j < count; j++) {
        float similarity = above[j] / below[j];
        int is_usable = (n[j] >= fewest) & (similarity != 0) & (fabsf(similarity) <= FLT_MAX);
        out[j] = is_usable ? similarity : 0;
    }
}
