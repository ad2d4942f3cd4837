/* AND, OR and XOR of array and run containers, which are sorted lists of positions or of edges. */
#pragma once
#include "../simd/positions.h"

/* PAST_END in the lanes from `left` on, and zero in those before. `left` is at least -LANES16. */
INLINE positions16 padding(int left) {
    int count = left < LANES16 ? left : LANES16;
    return *(const positions16 *)((const char *)ZEROS_THEN_ONES + 64 - 2 * count);
}

/* The branch keeps the padding out of the chain of work on which a merge's next step waits. */
INLINE positions16 padded(positions16 v, int left) {
    if (__builtin_expect(left >= LANES16, 1)) return v;
    return v | padding(left);
}

INLINE positions16 load_positions(const uint16_t *list, int at, int count) {
    return padded(*(const positions16 *)(list + at), count - at);
}

/* Appends the positions in these lanes of `from` to the `kept` in `out`, unless that is NULL, and
 * returns the new number. Writing `usual` of them in any case makes the loop predictable. */
INLINE int append_lanes(const uint16_t *from, uint64_t lanes, int usual, uint16_t *out, int kept) {
    int total = kept + __builtin_popcountll(lanes);
    if (!out) return total;
    for (int n = 0; n < usual; n++, lanes &= lanes - 1)
        out[kept++] = from[__builtin_ctzll(lanes | 1ull << LANES16)];
    for (; lanes; lanes &= lanes - 1) out[kept++] = from[__builtin_ctzll(lanes)];
    return total;
}

/* Eight positions, each plus one, so that a zero can end the list for `members`. */
INLINE u16x8 load_eight(const uint16_t *list, int at, int count) {
    u16x8 v = *(const u16x8 *)(list + at) + 1;
    if (__builtin_expect(count - at >= 8, 1)) return v;
    return v & (u16x8)((u16x8){0, 1, 2, 3, 4, 5, 6, 7} < (uint16_t)(count - at));
}

/* `intersect_arrays`, eight positions against eight. */
INLINE int intersect_by_eights(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                               uint16_t *out) {
    int kept = 0;
    for (int i = 0, j = 0; i < a_count; i += 8) {
        const u16x8 sought = load_eight(a, i, a_count);
        const uint16_t last = a[(i + 8 < a_count ? i + 8 : a_count) - 1];
        unsigned found = 0;
        for (; j + 8 < b_count && b[j + 7] < last; j += 8)
            found |= members(sought, *(const u16x8 *)(b + j) + 1);
        found |= members(sought, load_eight(b, j, b_count));
        kept = append_lanes(a + i, found, 1, out, kept);
    }
    return kept;
}

#ifdef HAS_LOOK_UP
enum { WINDOW = 2 * LANES16 };

/* A bit for each lane of `sought` that is among the first `count` of `window`, or the first WINDOW.
 * Every lane makes its own search, in three rounds of four ways: six of two finish later. */
INLINE uint32_t search_lanes(positions16 sought, const uint16_t *window, int count) {
    positions16 low = load_positions(window, 0, count);
    positions16 high = load_positions(window, LANES16, count), place = {0};
    for (int at = 16; at < WINDOW; at += 16) {
        positions16 there = repeated(at < count ? window[at] : PAST_END);
        place = replace_lanes(place, at_most(there, sought), repeated(at));
    }
    const positions16 start = place;
    for (uint16_t at = 4; at < 16; at += 4)
        place = replace_lanes(place, at_most(look_up(low, high, start | at), sought), start | at);
    positions16 misses[4];
    for (uint16_t at = 0; at < 4; at++) misses[at] = look_up(low, high, place | at) ^ sought;
    positions16 least = lower(lower(misses[0], misses[1]), lower(misses[2], misses[3]));
    return at_most(least, repeated(0));
}

/* `intersect_arrays`, by looking up each vector of `a` in a window that slides along `b`. */
INLINE int intersect_by_search(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                               uint16_t *out) {
    enum { SLIDE = LANES16 / 2 };
    int kept = 0;
    for (int i = 0, j = 0; i < a_count; i += LANES16) {
        const positions16 sought = *(const positions16 *)(a + i);
        const int n_sought = a_count - i < LANES16 ? a_count - i : LANES16;
        const uint16_t last = a[i + n_sought - 1];
        uint32_t found = 0;
        for (;; j += WINDOW) {
            if (j + WINDOW >= b_count) {
                found |= search_lanes(sought, b + j, b_count - j);
                break;
            }
            found |= search_lanes(sought, b + j, WINDOW);
            if (b[j + WINDOW - 1] >= last) break;
        }
        while (j + SLIDE < b_count && b[j + SLIDE - 1] <= last) j += SLIDE;
        kept = append_lanes(a + i, found & ((1ull << n_sought) - 1), 3, out, kept);
    }
    return kept;
}
#endif

/* Returns the number of positions that two arrays share, and writes them unless `out` is NULL. It
 * is quickest if `a` is the shorter. */
static int intersect_arrays(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                            uint16_t *out) {
#ifdef HAS_LOOK_UP
    return out ? intersect_by_search(a, a_count, b, b_count, out)
               : intersect_by_search(a, a_count, b, b_count, NULL);
#else
    return out ? intersect_by_eights(a, a_count, b, b_count, out)
               : intersect_by_eights(a, a_count, b, b_count, NULL);
#endif
}

/* Counts the runs of consecutive positions in an array, and the leaves in which they lie. */
static void survey_array(const uint16_t *positions, int count, int *runs, int *leaves) {
    positions16 carried = repeated(PAST_END - 1);
    int n_runs = 0, n_leaves = 0;
    for (int at = 0; at < count; at += LANES16) {
        positions16 v = *(const positions16 *)(positions + at), is_inside = ~padding(count - at);
        positions16 before = lanes_before(v, 1, &carried);
        n_runs += __builtin_popcount(at_most(repeated(2), (v - before) & is_inside));
        n_leaves += __builtin_popcount(at_most(repeated(LEAF_ROWS), (v ^ before) & is_inside));
    }
    *runs = n_runs, *leaves = n_leaves;
}

/* Loads a run container's edges as keys: twice the edge, less one at the end of a run. The lowest
 * bit then tells an end from a start, and an end sorts before a start at the same row. */
INLINE positions16 load_keys(const uint16_t *edges, int at, int count) {
    positions16 is_end = (lane_numbers() + (uint16_t)at) & 1;
    return padded(*(const positions16 *)(edges + at) * 2 - is_end, count - at);
}

/* A merge of two lists, which has given `at` entries so far, `from_a` of them from the first. */
typedef struct {
    const uint16_t *a, *b;
    int a_count, b_count, at, from_a;
} Merge;

/* The next vector of a merge. Repeats are kept, and PAST_END follows the last entry.
 *
 * The lane-wise minimum of one vector and the reverse of the other holds the lower half of their
 * entries. It rises and then falls, so the last stages of a bitonic network sort it. No branch
 * depends on which list is ahead, which a CPU cannot predict. */
INLINE positions16 next_merged(Merge *m, int as_keys) {
    const positions16 lanes = lane_numbers();
    int i = m->from_a, j = m->at - i;
    positions16 x = as_keys ? load_keys(m->a, i, m->a_count) : load_positions(m->a, i, m->a_count);
    positions16 y = as_keys ? load_keys(m->b, j, m->b_count) : load_positions(m->b, j, m->b_count);
    y = permute(y, LANES16 - 1 - lanes);
    m->from_a += __builtin_popcount(at_most(x, y));
    m->at += LANES16;
    positions16 v = lower(x, y);
#pragma GCC unroll 5
    for (uint16_t distance = LANES16 / 2; distance; distance /= 2) {
        positions16 other = permute(v, lanes ^ distance);
        v = either((lanes & distance) == 0, lower(v, other), higher(v, other));
    }
    return v;
}

/* Writes the OR or the XOR of two lists, and returns its length. The lists have at most MAX_MERGED
 * entries between them. */
static int merge_arrays(int operation, const uint16_t *a, int a_count, const uint16_t *b,
                        int b_count, uint16_t *out) {
    uint16_t merged[MAX_MERGED + SLACK] __attribute__((aligned(64)));
    int count = a_count + b_count, n_dropped = 0;
    for (Merge m = {a, b, a_count, b_count}; m.at < count;) {
        positions16 *to = (positions16 *)(merged + m.at);
        *to = next_merged(&m, 0);
    }
    positions16 carried = repeated(PAST_END);
    for (int at = 0; at < count; at += LANES16) {
        positions16 v = *(const positions16 *)(merged + at);
        positions16 change = (v ^ lanes_before(v, 1, &carried)) | padding(count - at);
        *(positions16 *)(out + at - n_dropped) = v;
        /* What follows a repeat is written again, over one or both of its copies. */
        for (uint32_t left = at_most(change, repeated(0)); left; left &= left - 1) {
            int next = at + __builtin_ctz(left) + 1;
            n_dropped += operation == XOR ? 2 : 1;
            *(positions16 *)(out + next - n_dropped) = *(const positions16 *)(merged + next);
        }
    }
    return count - n_dropped;
}

/* The number of ones in the XOR of two lists of edges. They lie between each two merged edges. */
static int count_xor_runs(const uint16_t *a, int a_count, const uint16_t *b, int b_count) {
    vec32 ones = {0};
    for (Merge m = {a, b, a_count, b_count}; m.at < a_count + b_count;) {
        vec32 pairs = (vec32)next_merged(&m, 0);
        ones += (pairs >> 16) - (pairs & 0xffff);
    }
    uint64_t halves = sum_lanes((vec64)ones);
    return (uint32_t)halves + (halves >> 32);
}

/* Writes the edges of the AND, OR or XOR of two lists of edges, and returns their number. The lists
 * are not empty, and have at most MAX_MERGED edges between them. */
static int combine_runs(int operation, const uint16_t *a, int a_count, const uint16_t *b,
                        int b_count, uint16_t *out) {
    if (operation == XOR) return merge_arrays(XOR, a, a_count, b, b_count, out);
    positions16 carried = repeated(PAST_END);
    int n_edges = 0;
    /* An AND consists of the overlaps. An OR is the whole span, broken by the gaps. */
    if (operation == OR) out[n_edges++] = a[0] < b[0] ? a[0] : b[0];
    for (Merge m = {a, b, a_count, b_count}; m.at < a_count + b_count;) {
        /* Between the keys 2 i - 1 and 2 i, the rows are in both lists or in neither: an overlap if
         * the first key is a start, and otherwise a gap. Those outside the keys are empty gaps. */
        positions16 outside = padding(a_count + b_count - m.at);
        positions16 keys = lanes_before(next_merged(&m, 1), 1, &carried) | outside;
        vec32 spans = (vec32)(keys - (keys >> 1)); /* the two edges of each overlap or gap */
        signed32 is_gap = (signed32)keys & 1, is_dropped = is_gap;
        if (operation == OR)
            is_dropped = (is_gap ^ 1) | ((signed32)(spans & 0xffff) >= (signed32)(spans >> 16));
        n_edges += 2 * store_equal(out + n_edges, spans, (int32_t *)&is_dropped, 0);
    }
    uint16_t a_end = a[a_count - 1], b_end = b[b_count - 1];
    if (operation == OR) out[n_edges++] = a_end > b_end ? a_end : b_end;
    return n_edges;
}
