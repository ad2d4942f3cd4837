/* Pair sums for nearly empty tiles: each row adds to the pairs of its own entries only.
 *
 * A pair's sums lie side by side in 32-bit counters, so an entry costs one vector addition.
 * The counters are zero before and after every call. */
#pragma once

enum { LIST_LOOKAHEAD = 8 };

INLINE int counters_a_pair(int wanted) { return wanted == ALL_SUMS ? 8 : wanted; }

/* The lanes are N, XX, YY, XY, X, Y. Each gains y times y or its lane of by_y, and a constant. */
#define ADD_ENTRY(Vector, counter, entry, by_y, constant)                          \
    do {                                                                           \
        Vector y = ((Vector){0} + (int32_t)(entry)) >> 16;                         \
        *(Vector *)(counter) += y * ((y & (Vector){0, 0, -1}) | by_y) + constant; \
    } while (0)

/* Adds rows to the counters of the first `columns` columns. With `touched`, lists each column
 * when it is first met, and returns how many were. */
INLINE int scatter(const ListTile *tile, const uint32_t *rows, const int32_t *values, int64_t count,
                   unsigned columns, int32_t *counters, int32_t *touched, int wanted) {
    const int64_t *starts = tile->starts;
    const uint32_t *entries = tile->entries;
    int found = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i + 2 * LIST_LOOKAHEAD < count) __builtin_prefetch(starts + rows[i + 2 * LIST_LOOKAHEAD]);
        if (i + LIST_LOOKAHEAD < count) {
            const uint32_t *ahead = entries + starts[rows[i + LIST_LOOKAHEAD]];
            for (int line = 0; line < 3; line++) __builtin_prefetch(ahead + 16 * line);
        }
        int32_t x = wanted == ONLY_COUNT ? 0 : values[i];
        const i32x4 by_y4 = {0, 0, 0, x}, constant4 = {1, x * x};
        const i32x8 by_y8 = {0, 0, 0, x, 0, 1}, constant8 = {1, x * x, 0, 0, x};
        const uint32_t *entry = entries + starts[rows[i]], *end = entries + starts[rows[i] + 1];
        for (; entry < end && (uint16_t)*entry < columns; entry++) {
            int64_t column = (uint16_t)*entry;
            int32_t *counter = counters + column * counters_a_pair(wanted);
            if (touched) {
                touched[found] = column;
                found += counter[N] == 0;
            }
            if (wanted == ONLY_COUNT) counter[N]++;
            else if (wanted == UP_TO_PRODUCTS) ADD_ENTRY(i32x4, counter, *entry, by_y4, constant4);
            else ADD_ENTRY(i32x8, counter, *entry, by_y8, constant8);
        }
    }
    return found;
}

INLINE void add_list_batch(const ListTile *tile, const Batch *batch, int64_t safe_rows, int columns,
                           int32_t *restrict counters, const Totals *to, int wanted) {
    double *restrict totals = to->at;
    const int64_t stride = to->stride, width = counters_a_pair(wanted);
    for (int64_t at = 0; at < batch->count; at += safe_rows) {
        int64_t count = batch->count - at < safe_rows ? batch->count - at : safe_rows;
        scatter(tile, batch->rows + at, batch->values + at, count, columns, counters, NULL, wanted);
#pragma GCC ivdep
        for (int64_t j = 0; j < columns; j++)
            for (int s = 0; s < wanted; s++) totals[s * stride + j] += counters[j * width + s];
        memset(counters, 0, columns * width * sizeof *counters);
    }
}

INLINE int collect_list_batch(const ListTile *tile, const Batch *batch, int columns, int min_count,
                              int32_t *counters, int32_t *partners, const Totals *to, int wanted) {
    const int64_t stride = to->stride, width = counters_a_pair(wanted);
    double *totals = to->at;
    int found = scatter(tile, batch->rows, batch->values, batch->count, columns, counters, partners,
                        wanted);
    int kept = 0;
    for (int i = 0; i < found; i++) {
        int32_t *counter = counters + partners[i] * width;
        partners[kept] = partners[i];
        for (int s = 0; s < wanted; s++) totals[s * stride + kept] = counter[s];
        kept += counter[N] >= min_count;
        memset(counter, 0, width * sizeof *counter);
    }
    return kept;
}

#define FOR_WANTED_SUMS(function, ...)                                       \
    (to->wanted == ONLY_COUNT       ? function(__VA_ARGS__, ONLY_COUNT)      \
     : to->wanted == UP_TO_PRODUCTS ? function(__VA_ARGS__, UP_TO_PRODUCTS) \
                                    : function(__VA_ARGS__, ALL_SUMS))

/* Adds to the totals of all the first `columns` columns. The products of `safe_rows` rows must
 * fit in 31 bits. */
static void add_lists(const ListTile *tile, const Batch *batch, int64_t safe_rows, int columns,
                      int32_t *counters, const Totals *to) {
    FOR_WANTED_SUMS(add_list_batch, tile, batch, safe_rows, columns, counters, to);
}

/* For a whole column that meets few others: writes the totals of only those that share
 * `min_count` rows with it, lists them in `partners` and returns their number. */
static int collect_lists(const ListTile *tile, const Batch *batch, int columns, int min_count,
                         int32_t *counters, int32_t *partners, const Totals *to) {
    return FOR_WANTED_SUMS(collect_list_batch, tile, batch, columns, min_count, counters, partners, to);
}
