/* Sums of rows of float32. They are added in float64 and in the order given, so every instruction
 * set gives the same bits. */
#pragma once

enum { ROW_VECTORS = 8, ROW_STEP = ROW_VECTORS * LANES64, ROWS_AT_ONCE = 8 };

INLINE doubles widen(const float *narrow) {
    doubles wide;
    for (int lane = 0; lane < LANES64; lane++) wide[lane] = narrow[lane];
    return wide;
}

/* Adds `count` rows to `sums`. It takes a few rows at a time, because the CPU's prefetchers can
 * follow only so many streams. */
static void add_rows(const float *const *rows, int64_t count, int64_t width, double *sums) {
    for (; count > 0; rows += ROWS_AT_ONCE, count -= ROWS_AT_ONCE) {
        const int batch = count < ROWS_AT_ONCE ? count : ROWS_AT_ONCE;
        int64_t at = 0;
        for (; at + ROW_STEP <= width; at += ROW_STEP) {
            doubles *into = (doubles *)(sums + at), part[ROW_VECTORS];
            for (int i = 0; i < ROW_VECTORS; i++) part[i] = into[i];
            for (int row = 0; row < batch; row++)
#pragma GCC unroll 8
                for (int i = 0; i < ROW_VECTORS; i++)
                    part[i] += widen(rows[row] + at + i * LANES64);
            for (int i = 0; i < ROW_VECTORS; i++) into[i] = part[i];
        }
        for (; at < width; at++)
            for (int row = 0; row < batch; row++) sums[at] += rows[row][at];
    }
}
