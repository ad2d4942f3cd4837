/* Distances from a point to training rows, GROUP_ROWS at a time. Bands are taken in order and
 * no multiply-add is fused, so every instruction set gives the same bits. */
#pragma once

enum { GROUP_VECTORS = GROUP_ROWS / LANES64 };

/* Returns a mask of the rows whose distance is at most `bound`. `group` has its rows' values for
 * the first band, then for the second, and so on. */
INLINE unsigned measure_group(const double *group, const double *point, int64_t bands, int metric,
                              double bound, double *out) {
    const vec64 NO_SIGN = (vec64){0} + INT64_MAX;
    doubles total[GROUP_VECTORS] = {0};
    for (int64_t band = 0; band < bands; band++, group += GROUP_ROWS)
        for (int part = 0; part < GROUP_VECTORS; part++) {
            doubles values = ((const doubles *)group)[part], gap = values - point[band];
            doubles magnitude = (doubles)((vec64)gap & NO_SIGN);
            if (metric == EUCLIDEAN) total[part] += gap * gap;
            if (metric == MANHATTAN) total[part] += magnitude;
            if (metric == CHEBYSHEV) total[part] = larger(total[part], magnitude);
            if (metric == HOBBIT) /* adding 2^52 puts a whole number in the low bits */
                total[part] =
                    (doubles)((vec64)total[part] | ((vec64)(values + 0x1p52) ^
                                                    (vec64)((doubles){0} + point[band] + 0x1p52)));
        }
    unsigned near = 0;
    for (int part = 0; part < GROUP_VECTORS; part++) {
        if (metric == HOBBIT) { /* the exponent of n + 0.5 gives the bit length of n */
            const vec64 TWO_TO_52 = (vec64)((doubles){0} + 0x1p52);
            vec64 exponent =
                (vec64)((doubles)((vec64)total[part] | TWO_TO_52) - (0x1p52 - 0.5)) >> 52;
            total[part] = (doubles)(exponent | TWO_TO_52) - (0x1p52 + 1022);
        }
        ((doubles *)out)[part] = total[part];
        near |= true_pairs((vec64)(total[part] <= bound)) << part * LANES64;
    }
    return near;
}

INLINE uint64_t measure_with(const double *word, uint64_t rows, const double *point, int64_t bands,
                             int metric, double bound, double *out) {
    uint64_t near = 0;
    for (uint64_t left = rows; left;) {
        const int first = __builtin_ctzll(left) & -GROUP_ROWS;
        near |=
            (uint64_t)measure_group(word + first * bands, point, bands, metric, bound, out + first)
            << first;
        left &= ~(((1ull << GROUP_ROWS) - 1) << first);
    }
    return near & rows;
}

/* Of the 64 training rows in `word`, measures those in the mask `rows`, and returns a mask of those
 * that lie within `bound`. Their distances go to `out`; Euclidean distances are left squared. */
static uint64_t measure(const double *word, uint64_t rows, const double *point, int64_t bands,
                        int metric, double bound, double *out) {
    switch (metric) {
        case EUCLIDEAN: return measure_with(word, rows, point, bands, EUCLIDEAN, bound, out);
        case MANHATTAN: return measure_with(word, rows, point, bands, MANHATTAN, bound, out);
        case CHEBYSHEV: return measure_with(word, rows, point, bands, CHEBYSHEV, bound, out);
        default: return measure_with(word, rows, point, bands, HOBBIT, bound, out);
    }
}
