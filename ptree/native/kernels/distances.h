/* Distances from a point to training rows, GROUP_ROWS at a time. Bands are taken in order and
 * nothing is fused, so every set gives the same bits. */
#pragma once

enum { GROUP_VECTORS = GROUP_ROWS / LANES64 };

/* A mask of the rows whose distance is at most `bound`. A group has each band's values in turn. */
INLINE unsigned measure_group(const double *group, const double *point, int64_t bands, int metric,
                              double bound, double *out) {
    const vec64 SIZE = (vec64){0} + INT64_MAX;
    doubles total[GROUP_VECTORS] = {0};
    for (int64_t band = 0; band < bands; band++, group += GROUP_ROWS)
        for (int part = 0; part < GROUP_VECTORS; part++) {
            doubles values = ((const doubles *)group)[part], gap = values - point[band];
            doubles size = (doubles)((vec64)gap & SIZE);
            if (metric == EUCLIDEAN) total[part] += gap * gap;
            if (metric == MANHATTAN) total[part] += size;
            if (metric == CHEBYSHEV) total[part] = larger(total[part], size);
            if (metric == HOBBIT) /* adding 2^52 puts a whole number in the low bits */
                total[part] =
                    (doubles)((vec64)total[part] | ((vec64)(values + 0x1p52) ^
                                                    (vec64)((doubles){0} + point[band] + 0x1p52)));
        }
    unsigned near = 0;
    for (int part = 0; part < GROUP_VECTORS; part++) {
        if (metric == HOBBIT) { /* the bit length is in the exponent of the number and a half */
            const vec64 ONE = (vec64)((doubles){0} + 0x1p52);
            vec64 exponent = (vec64)((doubles)((vec64)total[part] | ONE) - (0x1p52 - 0.5)) >> 52;
            total[part] = (doubles)(exponent | ONE) - (0x1p52 + 1022);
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

/* Those of a word's 64 `rows` that lie within `bound`. Their distances are in `out`, and a
 * Euclidean one is squared. */
static uint64_t measure(const double *word, uint64_t rows, const double *point, int64_t bands,
                        int metric, double bound, double *out) {
    switch (metric) {
        case EUCLIDEAN: return measure_with(word, rows, point, bands, EUCLIDEAN, bound, out);
        case MANHATTAN: return measure_with(word, rows, point, bands, MANHATTAN, bound, out);
        case CHEBYSHEV: return measure_with(word, rows, point, bands, CHEBYSHEV, bound, out);
        default: return measure_with(word, rows, point, bands, HOBBIT, bound, out);
    }
}
