/* The kernels that only filtering needs, as Cython sees them. */
#pragma once
#include <stdint.h>

#include "ptree/native/simd/sets.h"

enum { COSINE, PEARSON, COOCCURRENCE, FACTORS, GIVEN };
enum { NO_CORRECTION, SHRINK, LOG, AGREEMENT };

typedef struct {
    int measure, correction;
    const double *counts;  /* by rank: each item's raters */
    const double *offsets; /* by rank: what was taken from each item's ratings */
    const double *logs;    /* by co-support */
    double spread;         /* the highest rating less the lowest, in the sums' unit */
    const float *factors;  /* by rank, for the measure FACTORS */
    const double *squares; /* by rank: the product of each item's factors with themselves */
    int64_t width;
} Formula;

/* One item's pairs, laid out as ptree's reducers get them. `given` is for the measure GIVEN. */
typedef struct {
    int64_t rank, first;
    const int32_t *partners;
    int count;
    const double *sums, *given;
    int64_t stride;
} PairBlock;

/* A rating, with its user's and its item's place in a Side. */
typedef struct {
    uint16_t user, item;
    float value;
} Sample;

/* A user's or an item's bias, and how it learns: a step moves a value by its rate times the
 * gradient, and takes the share `loss` of its distance from its centre. */
typedef struct {
    float bias, bias_center, bias_rate, bias_loss, rate, loss;
} Terms;

/* The users or the items. Rows of factors are padded with zeros to FACTOR_STEP. */
typedef struct {
    float *factors;
    Terms *terms;
    const float *centers; /* what the items' factors decay towards, if not 0 */
} Side;

enum { FACTOR_STEP = 16 };
enum { BLOCK_PAIRS = 4096 /* at most */, KEY_SLACK = 64 };

typedef struct {
    void (*similarities)(const Formula *formula, const PairBlock *block, float *out);
    int64_t (*choose_largest)(int32_t *keys, int64_t count, int64_t k, int32_t *chosen);
    void (*count_larger)(int64_t *keys, int64_t count, int64_t *larger);
    void (*add_rows)(const float *const *rows, int64_t count, int64_t width, double *sums);
    float (*factor_product)(const float *a, const float *b, int64_t width);
    double (*descend)(const Sample *samples, int64_t count, Side users, Side items, int64_t width,
                      int learns);
} FilterKernels;

DECLARE_TABLES(FilterKernels)
