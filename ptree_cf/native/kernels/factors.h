/* Dot products of latent factors, and Funk's stochastic gradient descent (SGD).
 *
 * Every instruction set adds in the same order: FACTOR_STEP lanes at a time, and then by halves.
 * None fuses a multiply with an add. So they all learn the same model, to the bit. */
#pragma once

typedef VECTOR_OF(float, 16) f32x4;

enum {
    STEP_VECTORS = FACTOR_STEP / LANES32,
    /* This many errors are computed before any step is taken, to hide the dot products' latency. */
    BATCH = 4,
};

/* Adds 16 floats down to 4. Lane k of the result is (v[k] + v[k + 8]) + (v[k + 4] + v[k + 12]). */
INLINE f32x4 fold_to_four(const floats *v) {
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
    f32x4 four = fold_to_four(sums);
    four += SHUFFLE(four, four, 2, 3, 0, 1);
    return four[0] + four[1];
}

/* `width` is a multiple of FACTOR_STEP. */
static float dot_product(const float *a, const float *b, int64_t width) {
    return dot(a, b, width);
}

INLINE float prediction_error(const Sample *sample, ParameterView users, ParameterView items,
                              int64_t width) {
    int64_t u = sample->user, i = sample->item;
    float biases = users.states[u].bias + items.states[i].bias;
    return sample->value - biases -
           dot(users.factors + u * width, items.factors + i * width, width);
}

INLINE void step_bias(RowState *row, float error) {
    row->bias += row->bias_rate * error - row->bias_decay * (row->bias - row->bias_center);
}

/* One SGD step on the biases, the user's factors p and the item's factors q. */
INLINE void step(const Sample *sample, float error, ParameterView users, ParameterView items,
                 int64_t width, int has_centers) {
    int64_t u = sample->user, i = sample->item;
    RowState *user = users.states + u, *item = items.states + i;
    step_bias(user, error);
    step_bias(item, error);

    const float p_pull = user->rate * error, p_keep = 1 - user->decay;
    const float q_pull = item->rate * error, q_decay = item->decay, q_keep = 1 - q_decay;
    floats *p = (floats *)(users.factors + u * width), *q = (floats *)(items.factors + i * width);
    const floats *center = has_centers ? (const floats *)(items.centers + i * width) : NULL;
    for (int64_t first = 0; first < width / LANES32; first += STEP_VECTORS)
        for (int64_t at = first; at < first + STEP_VECTORS; at++) {
            floats old_p = p[at], old_q = q[at];
            floats new_q = q_keep * old_q + q_pull * old_p;
            p[at] = p_keep * old_p + p_pull * old_q;
            if (has_centers) new_q += q_decay * center[at];
            q[at] = new_q;
        }
}

INLINE void prefetch_row(const float *row, int64_t width) {
    for (int64_t at = 0; at < width; at += FACTOR_STEP) __builtin_prefetch(row + at);
}

INLINE double sgd_pass_with(const Sample *samples, int64_t count, ParameterView users,
                            ParameterView items, int64_t width, int learns, int has_centers) {
    double squared_errors = 0;
    for (int64_t first = 0; first < count; first += BATCH) {
        const Sample *batch = samples + first;
        int size = count - first < BATCH ? count - first : BATCH;
        int looks_ahead = width > FACTOR_STEP && count - first >= 2 * BATCH;
        float errors[BATCH];
        for (int s = 0; s < size; s++) {
            errors[s] = prediction_error(batch + s, users, items, width);
            squared_errors += errors[s] * errors[s];
        }
        for (int s = 0; s < size && learns; s++) {
            if (looks_ahead) prefetch_row(items.factors + batch[BATCH + s].item * width, width);
            step(batch + s, errors[s], users, items, width, has_centers);
        }
    }
    return squared_errors;
}

/* Returns the sum of the samples' squared errors. If `learns`, it also takes an SGD step for each
 * sample, whose error is measured before that step. */
static double sgd_pass(const Sample *samples, int64_t count, ParameterView users,
                       ParameterView items, int64_t width, int learns) {
    if (items.centers) return sgd_pass_with(samples, count, users, items, width, learns, 1);
    switch (width) { /* constants let the loops unroll for LocalSVD's and SVD's default widths */
        case 16: return sgd_pass_with(samples, count, users, items, 16, learns, 0);
        case 112: return sgd_pass_with(samples, count, users, items, 112, learns, 0);
        default: return sgd_pass_with(samples, count, users, items, width, learns, 0);
    }
}
