/* Pair sums by 16-bit multiply-add, two rows a lane: for offsets, or many distinct values.
 *
 * An absent cell is not cleared before it is squared or added. What it contributes is known, and
 * is taken out at the end in arithmetic that wraps at 32 bits. */
#pragma once

enum {
    CELL_VECTORS = CELL_TILE_COLUMNS / LANES16,
    CELL_ROWS = 8,         /* rows added in one step */
    CELL_LOOKAHEAD = 24,   /* rows between a prefetch and its use */
    MAX_CELL_ROWS = 16384, /* between flushes, so that the 16-bit count of absences holds */
};

/* For the low and high halves of each vector of cells. Sum N holds minus the absences. */
typedef vec32 CellCounters[CELL_VECTORS][2][ALL_SUMS];

INLINE void add_cell_rows(CellCounters counters, const int16_t *cells, const uint32_t *rows,
                          const int32_t *values, int wanted) {
    const vec16 ones = (vec16){0} + 1;
    const vec16 *row[CELL_ROWS];
    vec16 x[CELL_ROWS / 2];
    for (int i = 0; i < CELL_ROWS; i++)
        row[i] = (const vec16 *)(cells + (int64_t)rows[i] * CELL_TILE_COLUMNS);
    for (int pair = 0; pair < CELL_ROWS / 2; pair++)
        x[pair] = (vec16)((vec32){0} + ((uint16_t)values[2 * pair] | (uint32_t)values[2 * pair + 1] << 16));

#pragma GCC unroll 1
    for (int v = 0; v < CELL_VECTORS; v++) {
        for (int i = v * CELL_ROWS / CELL_VECTORS; i < (v + 1) * CELL_ROWS / CELL_VECTORS; i++)
            for (int cell = 0; cell < CELL_TILE_COLUMNS; cell += 32)
                __builtin_prefetch(cells + (int64_t)rows[CELL_LOOKAHEAD + i] * CELL_TILE_COLUMNS + cell);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            vec32 sum[ALL_SUMS];
            for (int s = 0; s < wanted; s++) sum[s] = counters[v][half][s];
#pragma GCC unroll 4
            for (int pair = 0; pair < CELL_ROWS / 2; pair++) {
                vec16 first = row[2 * pair][v], second = row[2 * pair + 1][v];
                vec16 y = half ? interleave_high(first, second) : interleave_low(first, second);
                vec16 absent = y == ABSENT_CELL, shared_x = x[pair] & ~absent;
                sum[N] = (vec32)((vec16)sum[N] + absent);
                sum[XX] = multiply_add(sum[XX], shared_x, shared_x);
                sum[YY] = multiply_add(sum[YY], y, y);
                sum[XY] = multiply_add(sum[XY], shared_x, y);
                if (wanted == UP_TO_PRODUCTS) continue;
                sum[X] = multiply_add(sum[X], shared_x, ones);
                sum[Y] = multiply_add(sum[Y], y, ones);
            }
            for (int s = 0; s < wanted; s++) counters[v][half][s] = sum[s];
        }
    }
}

INLINE void flush_cells(CellCounters counters, uint32_t rows_added, const Totals *to, int wanted) {
    int32_t sums[ALL_SUMS][CELL_TILE_COLUMNS];
    for (int v = 0; v < CELL_VECTORS; v++)
        for (int half = 0; half < 2; half++) {
            vec32 *sum = counters[v][half];
            vec32 absences = multiply_add((vec32){0}, (vec16)sum[N], (vec16){0} - 1);
            sum[N] = rows_added - absences;
            sum[YY] -= absences * (ABSENT_CELL * ABSENT_CELL);
            sum[Y] -= absences * (uint32_t)ABSENT_CELL;
            /* Interleaving split every eight columns between the halves. */
            for (int s = 0; s < wanted; s++)
                for (int four = 0; four < LANES32 / 4; four++)
                    *(i32x4 *)&sums[s][v * LANES16 + 8 * four + 4 * half] = ((i32x4 *)&sum[s])[four];
        }
    for (int s = 0; s < wanted; s++) {
        double *restrict total = to->at + s * to->stride;
        for (int j = 0; j < CELL_TILE_COLUMNS; j++) total[j] += sums[s][j];
    }
}

INLINE void add_cell_batch(const CellTile *tile, const Batch *batch, int64_t safe_rows,
                           const Totals *to, int wanted) {
    const int64_t count = batch->count;
    const int64_t between_flushes = safe_rows < MAX_CELL_ROWS ? safe_rows : MAX_CELL_ROWS;
    for (int i = 0; i < CELL_ROWS + CELL_LOOKAHEAD; i++) batch->rows[count + i] = tile->blank;
    for (int64_t at = 0; at < count;) {
        CellCounters counters __attribute__((aligned(64))) = {0};
        int64_t added = 0;
        for (; at < count && added + CELL_ROWS <= between_flushes; at += CELL_ROWS, added += CELL_ROWS)
            add_cell_rows(counters, tile->cells, batch->rows + at, batch->values + at, wanted);
        flush_cells(counters, added, to, wanted);
    }
}

/* The products of `safe_rows` rows, which is at least CELL_ROWS, must fit in 31 bits. */
static void add_cells(const CellTile *tile, const Batch *batch, int64_t safe_rows,
                      const Totals *to) {
    if (to->wanted == ALL_SUMS) add_cell_batch(tile, batch, safe_rows, to, ALL_SUMS);
    else add_cell_batch(tile, batch, safe_rows, to, UP_TO_PRODUCTS);
}
