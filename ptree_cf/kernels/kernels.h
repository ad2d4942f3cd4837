/* The kernels that only filtering needs, as Cython sees them. */
#pragma once
#include <stdint.h>

#include "ptree/simd/sets.h"

enum { COSINE, PEARSON, COOCCURRENCE, GIVEN };
enum { NO_CORRECTION, SHRINK, LOG, AGREEMENT };

typedef struct {
    int measure, correction;
    const double *counts;  /* by rank: each item's raters */
    const double *offsets; /* by rank: what was taken from each item's ratings */
    const double *logs;    /* by co-support */
    double spread;         /* the highest rating less the lowest, in the sums' unit */
} Formula;

/* One item's pairs, laid out as ptree's reducers get them. `given` is for the measure GIVEN. */
typedef struct {
    int64_t rank, first;
    const int32_t *partners;
    int count;
    const double *sums, *given;
    int64_t stride;
} Block;

enum { BLOCK_PAIRS = 4096 /* at most */, KEY_SLACK = 64 };

typedef struct {
    void (*similarities)(const Formula *formula, const Block *block, float *out);
    int64_t (*choose_largest)(int32_t *keys, int64_t count, int64_t k, int32_t *chosen);
    void (*count_larger)(int64_t *keys, int64_t count, int64_t *larger);
} FilterKernels;

DECLARE_TABLES(FilterKernels)
