/* Factor vectors: their products, and Funk's gradient descent.
 *
 * Every set adds in the same order, FACTOR_STEP lanes at a time and then by halves, and none
 * fuses a multiply with an add. So all of them learn the same bits. */
#pragma once

typedef VECTOR_OF(float, 16) f32x4;

enum {
    STEP_VECTORS = FACTOR_STEP / LANES32,
    BATCH = 4, /* errors found before any is acted on, which hides the latency of their sums */
};

/* Lane k of the result is (v[k] + v[k + 8]) + (v[k + 4] + v[k + 12]). */
INLINE f32x4 fold(const floats *v) {
#define QUARTER(k)                                                              \
    (f32x4){v[k / LANES32][k % LANES32], v[k / LANES32][k % LANES32 + 1],       \
            v[k / LANES32][k % LANES32 + 2], v[k / LANES32][k % LANES32 + 3]}
    return (QUARTER(0) + QUARTER(8)) + (QUARTER(4) + QUARTER(12));
#undef QUARTER
}

INLINE float dot(const float *a, const float *b, int64_t width) {
    const floats *x = (const floats *)a, *y = (const floats *)b;
    floats sums[STEP_VECTORS];
    for (int part = 0; part < STEP_VECTORS; part++) sums[part] = x[part] * y[part];
    for (int64_t at = STEP_VECTORS; at < width / LANES32; at += STEP_VECTORS)
        for (int part = 0; part < STEP_VECTORS; part++) sums[part] += x[at + part] * y[at + part];
    f32x4 four = fold(sums);
    four += SHUFFLE(four, four, 2, 3, 0, 1);
    return four[0] + four[1];
}

static float factor_product(const float *a, const float *b, int64_t width) {
    return dot(a, b, width);
}

INLINE float error_of(const Sample *sample, Side users, Side items, int64_t width) {
    int64_t u = sample->user, i = sample->item;
    float biases = users.terms[u].bias + items.terms[i].bias;
    return sample->value - biases -
           dot(users.factors + u * width, items.factors + i * width, width);
}

INLINE void step_bias(Terms *of, float error) {
    of->bias += of->bias_rate * error - of->bias_loss * (of->bias - of->bias_center);
}

INLINE void step(const Sample *sample, float error, Side users, Side items, int64_t width,
                 int has_centers) {
    int64_t u = sample->user, i = sample->item;
    Terms *user = users.terms + u, *item = items.terms + i;
    step_bias(user, error);
    step_bias(item, error);

    const float p_pull = user->rate * error, p_keep = 1 - user->loss;
    const float q_pull = item->rate * error, q_loss = item->loss, q_keep = 1 - q_loss;
    floats *p = (floats *)(users.factors + u * width), *q = (floats *)(items.factors + i * width);
    const floats *center = has_centers ? (const floats *)(items.centers + i * width) : NULL;
    for (int64_t first = 0; first < width / LANES32; first += STEP_VECTORS)
        for (int64_t at = first; at < first + STEP_VECTORS; at++) {
            floats of_user = p[at], of_item = q[at], moved = q_keep * of_item + q_pull * of_user;
            p[at] = p_keep * of_user + p_pull * of_item;
            if (has_centers) moved += q_loss * center[at];
            q[at] = moved;
        }
}

INLINE void prefetch_row(const float *row, int64_t width) {
    for (int64_t at = 0; at < width; at += FACTOR_STEP) __builtin_prefetch(row + at);
}

INLINE double descend_with(const Sample *samples, int64_t count, Side users, Side items,
                           int64_t width, int learns, int has_centers) {
    double squares = 0;
    for (int64_t first = 0; first < count; first += BATCH) {
        const Sample *batch = samples + first;
        int size = count - first < BATCH ? count - first : BATCH;
        int looks_ahead = width > FACTOR_STEP && count - first >= 2 * BATCH;
        float errors[BATCH];
        for (int s = 0; s < size; s++) {
            errors[s] = error_of(batch + s, users, items, width);
            squares += errors[s] * errors[s];
        }
        for (int s = 0; s < size && learns; s++) {
            if (looks_ahead) prefetch_row(items.factors + batch[BATCH + s].item * width, width);
            step(batch + s, errors[s], users, items, width, has_centers);
        }
    }
    return squares;
}

/* Takes a step for each sample if it `learns`. Returns the sum of the squared errors met. */
static double descend(const Sample *samples, int64_t count, Side users, Side items, int64_t width,
                      int learns) {
    if (items.centers) return descend_with(samples, count, users, items, width, learns, 1);
    switch (width) { /* the loops unroll for LocalSVD's and SVD's default widths */
        case 16: return descend_with(samples, count, users, items, 16, learns, 0);
        case 112: return descend_with(samples, count, users, items, 112, learns, 0);
        default: return descend_with(samples, count, users, items, width, learns, 0);
    }
}
