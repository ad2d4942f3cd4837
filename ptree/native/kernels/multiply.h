/* Pair sums by 16-bit multiply-add, two rows a lane: for offsets, or many distinct values.
 *
 * An absent cell is not cleared before it is squared or added. What it contributes is known, and
 * is taken out at the end in arithmetic that wraps at 32 bits. */
#pragma once

enum {
    CELL_VECTORS = CELL_TILE_COLUMNS / LANES16,
    CELL_ROWS = 8,         /* rows added in one step */
    CELL_LOOKAHEAD = 16,   /* rows between a prefetch and its use */
    MAX_CELL_ROWS = 16384, /* between spills, so that the 16-bit count of absences holds */
};

INLINE const int16_t *cells_of(const int16_t *cells, int64_t row) {
    return cells + row * CELL_TILE_COLUMNS;
}

INLINE void prefetch_cells(const int16_t *cells, uint32_t row) {
    for (int cell = 0; cell < CELL_TILE_COLUMNS; cell += 32)
        __builtin_prefetch(cells_of(cells, row) + cell);
}

/* The counters are `n_sums` sums for the low and the high half of each vector of cells. Sum N
 * holds minus the absences. */
INLINE void add_cell_rows(vec32 *counters, const int16_t *cells, const uint32_t *rows,
                          const int32_t *values, int n_sums) {
    const vec16 ones = (vec16){0} + 1;
    const vec16 *row[CELL_ROWS];
    vec16 x[CELL_ROWS / 2];
    for (int i = 0; i < CELL_ROWS; i++) row[i] = (const vec16 *)cells_of(cells, rows[i]);
    for (int pair = 0; pair < CELL_ROWS / 2; pair++) {
        uint32_t both = (uint16_t)values[2 * pair] | (uint32_t)values[2 * pair + 1] << 16;
        x[pair] = (vec16)((vec32){0} + both);
    }

#pragma GCC unroll 1
    for (int v = 0; v < CELL_VECTORS; v++) {
        const uint32_t *ahead = rows + CELL_LOOKAHEAD + v * CELL_ROWS / CELL_VECTORS;
        for (int i = 0; i * CELL_VECTORS < CELL_ROWS; i++) prefetch_cells(cells, ahead[i]);
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++, counters += n_sums) {
            vec32 sum[ALL_SUMS];
            for (int s = 0; s < n_sums; s++) sum[s] = counters[s];
#pragma GCC unroll 4
            for (int pair = 0; pair < CELL_ROWS / 2; pair++) {
                vec16 first = row[2 * pair][v], second = row[2 * pair + 1][v];
                vec16 y = half ? interleave_high(first, second) : interleave_low(first, second);
                vec16 absent = y == ABSENT_CELL;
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
static void spill_cells(const CellTile *tile, CellSums *sums) {
    const int n_sums = tile->n_sums;
    int32_t by_column[ALL_SUMS][CELL_TILE_COLUMNS];
    vec32 *sum = (vec32 *)sums->counters;
    for (int v = 0; v < CELL_VECTORS; v++)
        for (int half = 0; half < 2; half++, sum += n_sums) {
            vec32 absences = multiply_add((vec32){0}, (vec16)sum[N], (vec16){0} - 1);
            sum[N] = (uint32_t)sums->rows - absences;
            sum[YY] -= absences * (ABSENT_CELL * ABSENT_CELL);
            if (n_sums == ALL_SUMS) sum[Y] -= absences * (uint32_t)ABSENT_CELL;
            /* Interleaving split every eight columns between the halves. */
            for (int s = 0; s < n_sums; s++) {
                i32x4 *to = (i32x4 *)&by_column[s][v * LANES16] + half;
                for (int four = 0; four < LANES32 / 4; four++)
                    to[2 * four] = ((i32x4 *)&sum[s])[four];
                sum[s] = (vec32){0};
            }
        }
    for (int s = 0; s < n_sums; s++)
        for (int j = 0; j < CELL_TILE_COLUMNS; j++) sums->totals[s][j] += by_column[s][j];
    sums->rows = 0;
}

INLINE void add_cell_batch(const CellTile *tile, const Batch *batch, CellSums *sums, int n_sums) {
    const int16_t *cells = tile->cells;
    const int64_t most_rows = tile->safe_rows < MAX_CELL_ROWS ? tile->safe_rows : MAX_CELL_ROWS;
    for (int i = 0; i < CELL_ROWS + CELL_LOOKAHEAD; i++)
        batch->rows[batch->count + i] = tile->blank;
    for (int i = 0; i < CELL_LOOKAHEAD; i++) prefetch_cells(cells, batch->rows[i]);
    for (int64_t at = 0; at < batch->count; at += CELL_ROWS) {
        if (sums->rows + CELL_ROWS > most_rows) spill_cells(tile, sums);
        add_cell_rows((vec32 *)sums->counters, cells, batch->rows + at, batch->values + at, n_sums);
        sums->rows += CELL_ROWS;
    }
}

static void add_cells(const CellTile *tile, const Batch *batch, CellSums *sums) {
    if (tile->n_sums == ALL_SUMS) add_cell_batch(tile, batch, sums, ALL_SUMS);
    else add_cell_batch(tile, batch, sums, UP_TO_PRODUCTS);
}
