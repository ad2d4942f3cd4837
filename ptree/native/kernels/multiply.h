/* Pair sums by 16-bit multiply-add on decoded values, with two rows in each 32-bit lane. This is
 * the dense method for centred values, and for more distinct values than the adders take.
 *
 * ABSENT_VALUE is not masked out before it is squared or added. Its contribution follows from the
 * count of absences, and is subtracted at the end in arithmetic that wraps at 32 bits. */
#pragma once

enum {
    ROW_VECTORS = INT16_TILE_COLUMNS / LANES16,
    STEP_ROWS = 8,              /* rows added in one step */
    ROW_LOOKAHEAD = 16,         /* rows between a prefetch and its use */
    MAX_UNSPILLED_ROWS = 16384, /* so that the count of absences fits 16 bits */
};

INLINE const int16_t *tile_row(const int16_t *matrix, int64_t row) {
    return matrix + row * INT16_TILE_COLUMNS;
}

INLINE void prefetch_row(const int16_t *matrix, uint32_t row) {
    for (int column = 0; column < INT16_TILE_COLUMNS; column += 32)
        __builtin_prefetch(tile_row(matrix, row) + column);
}

/* Adds STEP_ROWS rows. There are `n_sums` counters for the low half and for the high half of each
 * vector in a row. Counter N holds minus the number of absences. */
INLINE void add_step(vec32 *counters, const int16_t *matrix, const uint32_t *rows,
                     const int32_t *values, int n_sums) {
    const vec16 ones = (vec16){0} + 1;
    const vec16 *row[STEP_ROWS];
    vec16 x[STEP_ROWS / 2];
    for (int i = 0; i < STEP_ROWS; i++) row[i] = (const vec16 *)tile_row(matrix, rows[i]);
    for (int pair = 0; pair < STEP_ROWS / 2; pair++) {
        uint32_t both = (uint16_t)values[2 * pair] | (uint32_t)values[2 * pair + 1] << 16;
        x[pair] = (vec16)((vec32){0} + both);
    }

#pragma GCC unroll 1
    for (int v = 0; v < ROW_VECTORS; v++) {
        const uint32_t *ahead = rows + ROW_LOOKAHEAD + v * STEP_ROWS / ROW_VECTORS;
        for (int i = 0; i * ROW_VECTORS < STEP_ROWS; i++) prefetch_row(matrix, ahead[i]);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++, counters += n_sums) {
            vec32 sum[ALL_SUMS];
            for (int s = 0; s < n_sums; s++) sum[s] = counters[s];
#pragma GCC unroll 4
            for (int pair = 0; pair < STEP_ROWS / 2; pair++) {
                vec16 first = row[2 * pair][v], second = row[2 * pair + 1][v];
                vec16 y = half ? interleave_high(first, second) : interleave_low(first, second);
                vec16 absent = y == ABSENT_VALUE;
                PIN(absent);
                vec16 shared_x = x[pair] & ~absent;
                sum[N] = (vec32)((vec16)sum[N] + absent);
                sum[XX] = multiply_add(sum[XX], shared_x, shared_x);
                sum[YY] = multiply_add(sum[YY], y, y);
                sum[XY] = multiply_add(sum[XY], shared_x, y);
                if (n_sums == ALL_SUMS) {
                    sum[X] = multiply_add(sum[X], shared_x, ones);
                    sum[Y] = multiply_add(sum[Y], y, ones);
                }
                for (int s = 0; s < n_sums; s++) PIN(sum[s]);
            }
            for (int s = 0; s < n_sums; s++) counters[s] = sum[s];
        }
    }
}

/* Moves the 32-bit counters into the totals. */
static void spill_products(const Int16Layout *tile, Int16Sums *sums) {
    const int n_sums = tile->n_sums;
    int32_t by_column[ALL_SUMS][INT16_TILE_COLUMNS];
    vec32 *sum = (vec32 *)sums->counters;
    for (int v = 0; v < ROW_VECTORS; v++)
        for (int half = 0; half < 2; half++, sum += n_sums) {
            vec32 absences = multiply_add((vec32){0}, (vec16)sum[N], (vec16){0} - 1);
            sum[N] = (uint32_t)sums->rows - absences;
            sum[YY] -= absences * (ABSENT_VALUE * ABSENT_VALUE);
            if (n_sums == ALL_SUMS) sum[Y] -= absences * (uint32_t)ABSENT_VALUE;
            /* Of every eight columns, interleaving put four in each half. */
            for (int s = 0; s < n_sums; s++) {
                i32x4 *to = (i32x4 *)&by_column[s][v * LANES16] + half;
                for (int four = 0; four < LANES32 / 4; four++)
                    to[2 * four] = ((i32x4 *)&sum[s])[four];
                sum[s] = (vec32){0};
            }
        }
    for (int s = 0; s < n_sums; s++)
        for (int j = 0; j < INT16_TILE_COLUMNS; j++) sums->totals[s][j] += by_column[s][j];
    sums->rows = 0;
}

INLINE void add_batch(const Int16Layout *tile, const Batch *batch, Int16Sums *sums, int n_sums) {
    const int16_t *matrix = tile->matrix;
    const int64_t max_rows =
        tile->safe_rows < MAX_UNSPILLED_ROWS ? tile->safe_rows : MAX_UNSPILLED_ROWS;
    for (int i = 0; i < STEP_ROWS + ROW_LOOKAHEAD; i++)
        batch->rows[batch->count + i] = tile->blank;
    for (int i = 0; i < ROW_LOOKAHEAD; i++) prefetch_row(matrix, batch->rows[i]);
    for (int64_t at = 0; at < batch->count; at += STEP_ROWS) {
        if (sums->rows + STEP_ROWS > max_rows) spill_products(tile, sums);
        add_step((vec32 *)sums->counters, matrix, batch->rows + at, batch->values + at, n_sums);
        sums->rows += STEP_ROWS;
    }
}

static void add_products(const Int16Layout *tile, const Batch *batch, Int16Sums *sums) {
    if (tile->n_sums == ALL_SUMS) add_batch(tile, batch, sums, ALL_SUMS);
    else add_batch(tile, batch, sums, UP_TO_PRODUCTS);
}
