/* Pair sums by 16-bit multiply-add, with two rows in each 32-bit lane. This is the dense method for
 * centred values, and for more distinct values than the adders take.
 *
 * Fetching a row of 16-bit values takes longer than multiplying it. So a packed tile holds codes of
 * four bits, and the kernel makes the values from them in registers. */
#pragma once

enum {
    LINE_VECTORS = LINE_BYTES / VECTOR_BYTES,
    STEP_PAIRS = 4,
    STEP_ROWS = 2 * STEP_PAIRS, /* rows added in one step */
    ROW_LOOKAHEAD = 32,         /* rows between a prefetch and its use */
    RUN_ROWS = 256,             /* rows made ready at a time */
    MAX_UNSPILLED_ROWS = 16384, /* so that a count fits 16 bits */
};

/* Some rows of a batch, made ready for the steps: where each lies in the tile, the scanned column's
 * value in it, and its offset. */
typedef struct {
    const uint8_t *cells[RUN_ROWS + ROW_LOOKAHEAD];
    uint16_t x[RUN_ROWS], offsets[RUN_ROWS];
} Run;

/* A step asks for later rows one line at a time, since a burst of prefetches stalls it. */
typedef struct {
    const uint8_t *const *row;
    int64_t line;
} Prefetcher;

INLINE void prefetch_next(Prefetcher *next, int lines) {
    __builtin_prefetch(*next->row + next->line * LINE_BYTES);
    if (++next->line == lines) next->line = 0, next->row++;
}

INLINE vec16 in_every_lane(const uint16_t *pair) {
    uint32_t both;
    memcpy(&both, pair, sizeof both);
    return (vec16)((vec32){0} + both);
}

/* The counters of the LANES32 columns from `column` on. Counter N has two of 16 bits in a lane. */
INLINE vec32 *counters_at(ProductSums *sums, int column, int n_sums) {
    return (vec32 *)(sums->counters + column * n_sums);
}

/* Adds a step's rows for the LANES32 columns from `column` on, which are cell `cell` of `words`. */
INLINE void add_cells(const ProductLayout *tile, ProductSums *sums, int column, const vec16 *words,
                      int cell, const vec16 *x, const vec16 *offsets, int is_packed, int n_sums) {
    const vec16 ones = (vec16){0} + 1;
    vec32 sum[ALL_SUMS], *counters = counters_at(sums, column, n_sums);
    for (int s = 0; s < n_sums; s++) sum[s] = counters[s];
#pragma GCC unroll 8
    for (int pair = 0; pair < STEP_PAIRS; pair++) {
        unsigned16 y = (unsigned16)words[pair];
        if (is_packed) y = y >> 4 * cell & 15;
        mask16 present = lanes_above((vec16)y, is_packed ? 0 : ABSENT_VALUE);
        if (is_packed)
            y = y * tile->scale + *(const unsigned16 *)tile->shifts[column] -
                (unsigned16)offsets[pair];
        vec16 shared_x = keep_lanes(present, x[pair]);
        vec16 shared_y = keep_lanes(present, (vec16)y);
        sum[N] = (vec32)count_lanes((vec16)sum[N], present);
        sum[XX] = multiply_add(sum[XX], shared_x, shared_x);
        sum[YY] = multiply_add(sum[YY], shared_y, shared_y);
        sum[XY] = multiply_add(sum[XY], shared_x, shared_y);
        if (n_sums == ALL_SUMS) {
            sum[X] = multiply_add(sum[X], shared_x, ones);
            sum[Y] = multiply_add(sum[Y], shared_y, ones);
        }
        for (int s = 0; s < n_sums; s++) PIN(sum[s]);
    }
    for (int s = 0; s < n_sums; s++) counters[s] = sum[s];
}

/* Adds STEP_ROWS rows, for the first `lines` cache lines of each. */
INLINE void add_step(const ProductLayout *tile, ProductSums *sums, const Run *run, int first,
                     int lines, int is_packed, int n_sums) {
    const uint8_t *const *row = run->cells + first;
    Prefetcher ahead = {row + ROW_LOOKAHEAD, 0};
    vec16 x[STEP_PAIRS], offsets[STEP_PAIRS];
    for (int pair = 0; pair < STEP_PAIRS; pair++) {
        x[pair] = in_every_lane(run->x + first + 2 * pair);
        offsets[pair] = in_every_lane(run->offsets + first + 2 * pair);
    }
    const int cells = is_packed ? CODES_PER_WORD : 1;
    for (int line = 0; line < lines; line++)
#pragma GCC unroll 1
        for (int part = 0; part < LINE_VECTORS; part++)
#pragma GCC unroll 2
            for (int half = 0; half < 2; half++) {
                const int at = line * LINE_BYTES + part * VECTOR_BYTES;
                vec16 words[STEP_PAIRS];
                for (int pair = 0; pair < STEP_PAIRS; pair++) {
                    vec16 a = *(const vec16 *)(row[2 * pair] + at);
                    vec16 b = *(const vec16 *)(row[2 * pair + 1] + at);
                    words[pair] = half ? interleave_high(a, b) : interleave_low(a, b);
                }
#pragma GCC unroll 4
                for (int cell = 0; cell < cells; cell++) {
                    for (int i = cell; i < STEP_ROWS / LINE_VECTORS / 2; i += cells)
                        prefetch_next(&ahead, lines);
                    int column = (2 * (line * cells + cell) + half) * LINE_WORDS16 / 2;
                    add_cells(tile, sums, column + part * LANES32, words, cell, x, offsets,
                              is_packed, n_sums);
                }
            }
}

INLINE int line_columns(const ProductLayout *tile) {
    return LINE_WORDS16 * (tile->is_packed ? CODES_PER_WORD : 1);
}

/* Moves the 32-bit counters of the tile's first `columns` columns into the totals. */
static void spill_products(const ProductLayout *tile, int columns, ProductSums *sums) {
    const int n_sums = tile->n_sums, stop = columns + (-columns & (line_columns(tile) - 1));
    double *totals = (double *)(sums->counters + n_sums * tile->width);
    for (int column = 0; column < stop; column += LANES32) {
        vec32 *sum = counters_at(sums, column, n_sums);
        sum[N] = multiply_add((vec32){0}, (vec16)sum[N], (vec16){0} + 1);
        for (int s = 0; s < n_sums; s++) {
            signed32 counts = (signed32)sum[s];
            double *total = totals + s * tile->width + column;
            for (int j = 0; j < LANES32; j++) total[j] += counts[j];
            sum[s] = (vec32){0};
        }
    }
    sums->rows = 0;
}

/* Whether a counter has reached 2^30. No sum is larger in size than both XX and YY. */
INLINE int is_half_full(ProductSums *sums, int columns, int n_sums) {
    vec32 bits = {0};
    for (int column = 0; column < columns; column += LANES32)
        bits |= counters_at(sums, column, n_sums)[XX] | counters_at(sums, column, n_sums)[YY];
    return true_lanes((signed32)(bits >> 30 != 0));
}

INLINE void add_batch(const ProductLayout *tile, const Batch *batch, int shift, int columns,
                      ProductSums *sums, int is_packed, int n_sums) {
    const ProductLayout own = *tile; /* which no store to the sums can change */
    const int lines = (columns - 1) / line_columns(tile) + 1;
    /* Most products are far below their bound, so the counters are spilled only when they are found
     * half full. They are looked at before they could gain as much again. */
    int64_t period = MAX_UNSPILLED_ROWS;
    while (period > STEP_ROWS && 2 * period > tile->safe_rows) period /= 2;
    const int64_t max_rows = 2 * period > tile->safe_rows ? period : MAX_UNSPILLED_ROWS;
    for (int i = 0; i < STEP_ROWS + ROW_LOOKAHEAD; i++)
        batch->rows[batch->count + i] = tile->blank;
    for (int i = 0; i < ROW_LOOKAHEAD; i++)
        for (int line = 0; line < lines; line++)
            __builtin_prefetch(tile->cells + batch->rows[i] * tile->row_bytes + line * LINE_BYTES);
    for (int64_t at = 0; at < batch->count; at += RUN_ROWS) {
        const uint32_t *rows = batch->rows + at;
        const int left = batch->count - at < RUN_ROWS ? batch->count - at : RUN_ROWS;
        const int count = left + (-left & (STEP_ROWS - 1));
        Run run;
        for (int i = 0; i < count + ROW_LOOKAHEAD; i++)
            run.cells[i] = own.cells + (uint64_t)rows[i] * (uint32_t)own.row_bytes;
        for (int i = 0; i < count; i++)
            run.offsets[i] = own.row_offsets ? own.row_offsets[rows[i]] : 0;
        for (int i = 0; i < count; i++)
            run.x[i] = (uint32_t)batch->values[at + i] * own.scale + shift - run.offsets[i];
        for (int first = 0; first < count; first += STEP_ROWS) {
            /* The tile's rows pass through the cache, and push the offsets out of it. */
            if (own.row_offsets && at + RUN_ROWS + first < batch->count)
                for (int i = 0; i < STEP_ROWS; i++)
                    __builtin_prefetch(own.row_offsets + rows[RUN_ROWS + first + i]);
            add_step(&own, sums, &run, first, lines, is_packed, n_sums);
            sums->rows += STEP_ROWS;
            if (sums->rows & (period - 1)) continue;
            if (sums->rows == max_rows || is_half_full(sums, columns, n_sums))
                spill_products(tile, columns, sums);
        }
    }
}

/* Adds a batch to the sums of the tile's first `columns` columns, and perhaps of a few more. The
 * batch's `values` are codes, and `shift` is its column's. */
static void add_products(const ProductLayout *tile, const Batch *batch, int shift, int columns,
                         ProductSums *sums) {
    const int needs_all = tile->n_sums == ALL_SUMS;
    if (tile->is_packed && needs_all) add_batch(tile, batch, shift, columns, sums, 1, ALL_SUMS);
    else if (tile->is_packed) add_batch(tile, batch, shift, columns, sums, 1, UP_TO_PRODUCTS);
    else if (needs_all) add_batch(tile, batch, shift, columns, sums, 0, ALL_SUMS);
    else add_batch(tile, batch, shift, columns, sums, 0, UP_TO_PRODUCTS);
}
