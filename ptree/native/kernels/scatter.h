/* Pair sums by scatter-add, for sparse tiles: a row adds only to the columns that it has values in.
 *
 * A pair's 32-bit counters for N, XX, YY and XY lie side by side, so that an entry costs one vector
 * addition. Those for X and Y follow in an array of their own. A tile that is only counted has no
 * values, so a whole entry is its column's number, and the tile can be far wider. */
#pragma once

enum {
    SCATTER_LOOKAHEAD = 4, /* rows between a prefetch and its use */
    LINE_ENTRIES = 16,  /* in a cache line */
    LINES_AHEAD = 4,
};

typedef VECTOR_OF(int32_t, 8) i32x2;
typedef uint16_t __attribute__((may_alias)) HalfEntry;

INLINE int label_step(int n_sums) { return n_sums == ONLY_COUNT ? 1 : LABEL_STEP; }

INLINE int64_t label_of(const uint32_t *entry, int n_sums) {
    return n_sums == ONLY_COUNT ? *entry : *(const HalfEntry *)entry;
}

INLINE int32_t *counter_of(int32_t *counters, int64_t stride, int64_t label, int s, int n_sums) {
    if (n_sums == ONLY_COUNT) return counters + label;
    return s < X ? counters + 2 * label + s : counters + 4 * stride + label + s - X;
}

/* Adds four entries, but nothing for those whose lane of `keep` is zero. */
INLINE void add_entries(int32_t *counters, int64_t stride, const uint32_t *entry, i32x4 keep,
                        i32x4 x, int n_sums) {
    i32x4 y = *(const i32x4 *)entry >> 16 & keep;
    i32x4 n = keep & 1, kept_x = keep & x, xx = keep & x * x, yy = y * y, xy = y * x;
    i32x4 own[2] = {SHUFFLE(n, xx, 0, 4, 1, 5), SHUFFLE(n, xx, 2, 6, 3, 7)};
    i32x4 low = SHUFFLE(yy, xy, 0, 4, 1, 5), high = SHUFFLE(yy, xy, 2, 6, 3, 7);
    i32x4 gain[4] = {SHUFFLE(own[0], low, 0, 1, 4, 5), SHUFFLE(own[0], low, 2, 3, 6, 7),
                     SHUFFLE(own[1], high, 0, 1, 4, 5), SHUFFLE(own[1], high, 2, 3, 6, 7)};
    for (int k = 0; k < 4; k++) {
        int64_t label = label_of(entry + k, n_sums);
        int32_t *counter = counter_of(counters, stride, label, N, n_sums);
        if (n_sums == ONLY_COUNT) *counter += n[k];
        else *(i32x4 *)counter += gain[k];
        if (n_sums == ALL_SUMS)
            *(i32x2 *)counter_of(counters, stride, label, X, n_sums) += (i32x2){kept_x[k], y[k]};
    }
}

/* Prefetches for the rows after row i: the offsets of a far one, and the entries of a near one. */
INLINE void look_ahead(const SparseLayout *tile, const Batch *batch, int64_t i) {
    const uint32_t *rows = batch->rows + i;
    if (i + 3 * SCATTER_LOOKAHEAD < batch->count)
        __builtin_prefetch(tile->indptr + rows[3 * SCATTER_LOOKAHEAD]);
    if (i + SCATTER_LOOKAHEAD >= 0 && i + SCATTER_LOOKAHEAD < batch->count)
        for (int line = 0; line < LINES_AHEAD; line++)
            __builtin_prefetch(tile->entries + tile->indptr[rows[SCATTER_LOOKAHEAD]] +
                               LINE_ENTRIES * line);
}

/* Adds a batch to the counters of the tile's first `columns` columns, and perhaps of a few more.
 * Entries are taken eight at a time, so that a row costs only one mispredicted branch. */
INLINE void scatter(SparseLayout tile, Batch batch, int columns, int32_t *counters, int n_sums) {
    const i32x4 all = {-1, -1, -1, -1}, lane = {0, 1, 2, 3};
    const int64_t stop = label_step(n_sums) * columns;
    for (int64_t i = -3 * SCATTER_LOOKAHEAD; i < 0; i++) look_ahead(&tile, &batch, i);
    for (int64_t i = 0; i < batch.count; i++) {
        look_ahead(&tile, &batch, i);
        const int64_t *start = tile.indptr + batch.rows[i];
        const uint32_t *entry = tile.entries + start[0], *end = tile.entries + start[1];
        i32x4 x = (i32x4){0} + (n_sums == ONLY_COUNT ? 0 : batch.values[i]);
        for (; entry + 8 < end && label_of(entry + 8, n_sums) < stop; entry += 8) {
            __builtin_prefetch(entry + LINE_ENTRIES * LINES_AHEAD);
            for (int k = 0; k < 8; k += 4)
                add_entries(counters, tile.stride, entry + k, all, x, n_sums);
        }
        for (int k = 0; k < 8; k += 4)
            add_entries(counters, tile.stride, entry + k, lane + k < (int)(end - entry), x, n_sums);
    }
}

INLINE void spill(const SparseLayout *tile, int columns, int32_t *counters, double *totals,
                  int n_sums) {
    const int64_t stride = tile->stride, width = tile->width;
    for (int64_t first = 0; first < columns; first += 64) {
        int32_t sums[ALL_SUMS][64];
        for (int j = 0; j < 64; j++)
            for (int s = 0; s < n_sums; s++)
                sums[s][j] =
                    *counter_of(counters, stride, label_step(n_sums) * (first + j), s, n_sums);
        int count = columns - first < 64 ? columns - first : 64;
        for (int s = 0; s < n_sums; s++)
            for (int j = 0; j < count; j++) totals[s * stride + first + j] += sums[s][j];
    }
    memset(counters, 0, width * (n_sums < X ? n_sums : X) * sizeof *counters);
    if (n_sums == ALL_SUMS) memset(counters + 4 * stride, 0, width * 2 * sizeof *counters);
}

/* Calls `function` with the number of sums as a constant, so that each case is compiled apart. */
#define FOR_N_SUMS(function, ...)                                             \
    (tile->n_sums == ONLY_COUNT       ? function(__VA_ARGS__, ONLY_COUNT)     \
     : tile->n_sums == UP_TO_PRODUCTS ? function(__VA_ARGS__, UP_TO_PRODUCTS) \
                                      : function(__VA_ARGS__, ALL_SUMS))

/* The caller spills the counters before a sum can pass 31 bits. */
static void add_sparse(const SparseLayout *tile, const Batch *batch, int columns,
                       int32_t *counters) {
    FOR_N_SUMS(scatter, *tile, *batch, columns, counters);
}

/* Moves the counters into totals of the same stride. */
static void spill_sparse(const SparseLayout *tile, int columns, int32_t *counters, double *totals) {
    FOR_N_SUMS(spill, tile, columns, counters, totals);
}
