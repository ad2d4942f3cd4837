/* Pair sums for nearly empty tiles: each row adds to the pairs of its own entries only.
 *
 * A pair's 32-bit counters for N, XX, YY and XY lie side by side, so that an entry costs one vector
 * addition. Those for X and Y follow in a list of their own. */
#pragma once

enum { LIST_LOOKAHEAD = 4 };

typedef VECTOR_OF(int32_t, 8) i32x2;
typedef uint16_t __attribute__((may_alias)) HalfEntry;

INLINE int64_t label_of(const uint32_t *entry) { return *(const HalfEntry *)entry; }

INLINE int32_t *counter_of(int32_t *counters, int64_t stride, int64_t label, int s, int wanted) {
    if (wanted == ONLY_COUNT) return (int32_t *)((char *)counters + 2 * label);
    return s < X ? counters + 2 * label + s : counters + 4 * stride + label + s - X;
}

/* The end of the entries below a label, by a search without branches. */
INLINE const uint32_t *end_below(const uint32_t *entry, int64_t count, int64_t label) {
    for (; count > 1; count -= count / 2) entry += label_of(entry + count / 2) < label ? count / 2 : 0;
    return entry + (count && label_of(entry) < label);
}

/* Adds one entry, or four. */
INLINE void add_entries(int32_t *counters, int64_t stride, const uint32_t *entry, int count,
                        int32_t x, int wanted) {
    i32x4 y = (count == 4 ? *(const i32x4 *)entry : (i32x4){*entry}) >> 16;
    i32x4 yy = y * y, xy = y * x, own = {1, x * x, 1, x * x};
    i32x4 low = SHUFFLE(yy, xy, 0, 4, 1, 5), high = SHUFFLE(yy, xy, 2, 6, 3, 7);
    i32x4 gain[4] = {SHUFFLE(own, low, 0, 1, 4, 5), SHUFFLE(own, low, 2, 3, 6, 7),
                     SHUFFLE(own, high, 0, 1, 4, 5), SHUFFLE(own, high, 2, 3, 6, 7)};
    for (int k = 0; k < count; k++) {
        int64_t label = label_of(entry + k);
        int32_t *counter = counter_of(counters, stride, label, N, wanted);
        if (wanted == ONLY_COUNT) ++*counter;
        else *(i32x4 *)counter += gain[k];
        if (wanted == ALL_SUMS)
            *(i32x2 *)counter_of(counters, stride, label, X, wanted) += (i32x2){x, y[k]};
    }
}

/* Adds rows to the counters of the first `columns` columns. If `tracked`, lists each column's label in
 * `touched` when it is first met, and returns how many were. */
INLINE int scatter(const ListTile *tile, const Batch *batch, int columns, int32_t *counters,
                   int32_t *touched, int tracked, int wanted) {
    const int64_t *starts = tile->starts, stride = tile->stride, count = batch->count;
    const uint32_t *entries = tile->entries, *rows = batch->rows;
    const int32_t *values = batch->values;
    const int width = tile->width;
    int found = 0;
    for (int64_t i = 0; i < count && i < 3 * LIST_LOOKAHEAD; i++) __builtin_prefetch(starts + rows[i]);
    for (int64_t i = -LIST_LOOKAHEAD; i < count; i++) {
        if (i + 4 * LIST_LOOKAHEAD < count) __builtin_prefetch(starts + rows[i + 4 * LIST_LOOKAHEAD]);
        if (i + LIST_LOOKAHEAD < count) {
            const int64_t *ahead = starts + rows[i + LIST_LOOKAHEAD];
            int64_t at = ahead[0], end = tracked ? 0 : ahead[1];
            do {
                __builtin_prefetch(entries + at);
                __builtin_prefetch(entries + at + 16);
            } while ((at += 32) < end + 16);
        }
        if (i < 0) continue;
        int32_t x = wanted == ONLY_COUNT ? 0 : values[i];
        const uint32_t *entry = entries + starts[rows[i]], *end = entries + starts[rows[i] + 1];
        if (!tracked) {
            if (columns < width) end = end_below(entry, end - entry, LABEL_STEP * columns);
            for (const uint32_t *last = entry + ((end - entry) & ~7); entry != last; entry += 8) {
                add_entries(counters, stride, entry, 4, x, wanted);
                add_entries(counters, stride, entry + 4, 4, x, wanted);
            }
        }
        for (; entry < end && label_of(entry) < LABEL_STEP * columns; entry++) {
            if (tracked) {
                touched[found] = label_of(entry);
                found += *counter_of(counters, stride, label_of(entry), N, wanted) == 0;
            }
            add_entries(counters, stride, entry, 1, x, wanted);
        }
    }
    return found;
}

INLINE int collect(const ListTile *tile, const Batch *batch, int columns, int min_count,
                   int32_t *counters, int32_t *partners, double *totals, int wanted) {
    const int64_t stride = tile->stride;
    int kept = 0, found = scatter(tile, batch, columns, counters, partners, 1, wanted);
    for (int i = 0; i < found; i++) {
        int64_t label = partners[i];
        partners[kept] = label / LABEL_STEP;
        int32_t sums[ALL_SUMS];
        for (int s = 0; s < wanted; s++) sums[s] = *counter_of(counters, stride, label, s, wanted);
        for (int s = 0; s < wanted; s++) *counter_of(counters, stride, label, s, wanted) = 0;
        for (int s = 0; s < wanted; s++) totals[s * stride + kept] = sums[s];
        kept += sums[N] >= min_count;
    }
    return kept;
}

INLINE void spill(int64_t stride, int64_t columns, int32_t *counters, double *totals, int wanted) {
    for (int64_t first = 0; first < columns; first += 64) {
        int32_t sums[ALL_SUMS][64];
        for (int j = 0; j < 64; j++)
            for (int s = 0; s < wanted; s++)
                sums[s][j] = *counter_of(counters, stride, LABEL_STEP * (first + j), s, wanted);
        for (int s = 0; s < wanted; s++)
            for (int j = 0; j < 64; j++) totals[s * stride + first + j] += sums[s][j];
    }
    memset(counters, 0, columns * (wanted < X ? wanted : X) * sizeof *counters);
    if (wanted == ALL_SUMS) memset(counters + 4 * stride, 0, columns * 2 * sizeof *counters);
}

#define FOR_WANTED_SUMS(function, ...)                                        \
    (tile->wanted == ONLY_COUNT       ? function(__VA_ARGS__, ONLY_COUNT)     \
     : tile->wanted == UP_TO_PRODUCTS ? function(__VA_ARGS__, UP_TO_PRODUCTS) \
                                      : function(__VA_ARGS__, ALL_SUMS))

/* The caller spills the counters before a sum can pass 31 bits. */
static void add_lists(const ListTile *tile, const Batch *batch, int columns, int32_t *counters) {
    FOR_WANTED_SUMS(scatter, tile, batch, columns, counters, NULL, 0);
}

/* Moves the counters into totals of the same stride. */
static void spill_lists(const ListTile *tile, int columns, int32_t *counters, double *totals) {
    FOR_WANTED_SUMS(spill, tile->stride, columns, counters, totals);
}

/* For a whole column: writes the totals of only those columns that share `min_count` rows with
 * it, lists them in `partners` and returns their number. Leaves the counters at zero. */
static int collect_lists(const ListTile *tile, const Batch *batch, int columns, int min_count,
                         int32_t *counters, int32_t *partners, double *totals) {
    return FOR_WANTED_SUMS(collect, tile, batch, columns, min_count, counters, partners, totals);
}
