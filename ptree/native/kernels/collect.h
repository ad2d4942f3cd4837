/* Pair sums for a column that has few *hits*: entries of a sparse tile in the rows that it has.
 *
 * Nothing here takes time for the tile's other columns. The hits are first copied into one array,
 * so that the later loops have no branch for each row, and no store whose address waits for a
 * counter to be read. */
#pragma once
#include "decode.h"
#include "scatter.h"

/* Copies the hits to `hits`, and the column's value for each to `xs`. Returns their number, or -1
 * if they outnumber the tile's columns. */
INLINE int64_t list_hits(SparseLayout tile, Batch batch, uint32_t *hits, int32_t *xs, int n_sums) {
    int64_t count = 0;
    for (int64_t i = 0; i < batch.count && count <= tile.width; i++) {
        const int64_t *start = tile.indptr + batch.rows[i];
        __builtin_prefetch(tile.entries + start[0]);
        __builtin_prefetch(tile.entries + start[0] + LINE_ENTRIES - 1);
        count += start[1] - start[0];
    }
    if (count > tile.width) return -1;
    for (int64_t i = 0, at = 0; i < batch.count; i++) {
        const int64_t *start = tile.indptr + batch.rows[i], length = start[1] - start[0];
        const uint32_t *row = tile.entries + start[0];
        const signed32 x = (signed32){0} + (n_sums == ONLY_COUNT ? 0 : batch.values[i]);
        for (int64_t line = 0; line < length; line += LINE_ENTRIES)
            for (int k = 0; k < LINE_ENTRIES; k += LANES32) {
                *(vec32 *)(hits + at + line + k) = *(const vec32 *)(row + line + k);
                if (n_sums != ONLY_COUNT) *(signed32 *)(xs + at + line + k) = x;
            }
        at += length;
    }
    memset(hits + count, 0, LINE_ENTRIES * sizeof *hits);
    memset(xs + count, 0, LINE_ENTRIES * sizeof *xs);
    return count;
}

INLINE i32x4 four_values(const int32_t *xs, int n_sums) {
    return n_sums == ONLY_COUNT ? (i32x4){0} : *(const i32x4 *)xs;
}

/* Lists the hits whose label is below `stop` and whose count is at least `min_count`. */
INLINE int64_t choose_hits(const uint32_t *hits, int32_t *counts, int64_t n_hits, int32_t stop,
                           int32_t min_count, int32_t *chosen, int n_sums) {
    typedef VECTOR_OF(int32_t, 32) i32x8;
    const uint32_t label_mask = n_sums == ONLY_COUNT ? UINT32_MAX : UINT16_MAX;
    int64_t found = 0;
    memset(counts + n_hits, 0, LINE_ENTRIES * sizeof *counts);
    for (int32_t at = 0; at < n_hits; at += LINE_ENTRIES) {
        unsigned mask = 0;
        for (int k = 0; k < LINE_ENTRIES; k += LANES32) {
            signed32 labels = (signed32)(*(const vec32 *)(hits + at + k) & label_mask);
            signed32 is_enough = *(signed32 *)(counts + at + k) >= min_count;
            mask |= true_lanes((labels < stop) & is_enough) << k;
        }
        for (int k = 0; k < LINE_ENTRIES; k += 8) {
            const u16x8 positions = *(const u16x8 *)BITS_OF_BYTE[mask >> k & 255];
            *(i32x8 *)(chosen + found) = __builtin_convertvector(positions, i32x8) + (at + k);
            found += __builtin_popcount(mask >> k & 255);
        }
    }
    return found;
}

INLINE int collect(const SparseLayout *tile, const Batch *batch, int columns, int min_count,
                   int32_t *restrict counters, int32_t *partners, double *restrict totals,
                   int n_sums) {
    const int64_t stride = tile->stride;
    uint32_t *hits = (uint32_t *)partners + stride;
    int32_t *xs = partners + 2 * stride, *counts = xs; /* the values are used up first */
    const int64_t n_hits = list_hits(*tile, *batch, hits, xs, n_sums);
    if (n_hits < 0) return -1;

    const i32x4 all = {-1, -1, -1, -1}, lane = {0, 1, 2, 3};
    int64_t at = 0;
    for (; at + 4 <= n_hits; at += 4)
        add_entries(counters, stride, hits + at, all, four_values(xs + at, n_sums), n_sums);
    const i32x4 last = lane < (int)(n_hits - at);
    add_entries(counters, stride, hits + at, last, four_values(xs + at, n_sums), n_sums);

    /* A partner's first hit takes its count, and leaves 0 for the others. */
#pragma GCC unroll 4
    for (at = 0; at < n_hits; at++) {
        int32_t *counter = counter_of(counters, stride, label_of(hits + at, n_sums), N, n_sums);
        counts[at] = *counter;
        *counter = 0;
    }
    const int32_t stop = label_step(n_sums) * columns;
    const int found = choose_hits(hits, counts, n_hits, stop, min_count, partners, n_sums);
#pragma GCC unroll 4
    for (int j = 0; j < found; j++) {
        const int64_t hit = partners[j], label = label_of(hits + hit, n_sums);
        partners[j] = (uint32_t)label / label_step(n_sums);
        totals[j] = counts[hit];
        for (int s = 1; s < n_sums; s++)
            totals[s * stride + j] = *counter_of(counters, stride, label, s, n_sums);
    }
    for (at = 0; n_sums != ONLY_COUNT && at < n_hits; at++)
        for (int s = 0; s < n_sums; s++)
            *counter_of(counters, stride, label_of(hits + at, n_sums), s, n_sums) = 0;
    return found;
}

/* Sums a batch that is a whole column. Of the tile's first `columns` columns, it writes totals only
 * for those that share at least `min_count` rows with it, which is 1 or more. It lists those in
 * `partners`, which needs room for three strides, and returns their number, or -1 if the column has
 * too many hits. The counters are left at zero. */
static int collect_sparse(const SparseLayout *tile, const Batch *batch, int columns, int min_count,
                          int32_t *counters, int32_t *partners, double *totals) {
    return FOR_N_SUMS(collect, tile, batch, columns, min_count, counters, partners, totals);
}
