/* Queries on bit slices, one node at a time: a set of rows is narrowed slice by slice, and a leaf
 * with no rows left is not visited again. */
#pragma once
#include "algebra.h"

INLINE uint64_t has_any(vec64 v) { return true_lanes((signed32)v == 0) != (1ull << LANES32) - 1; }

INLINE void split_into(const Block *rows, Leaves by, Block *zeros, Block *ones) {
    uint64_t live_zeros = 0, live_ones = 0;
    for (uint64_t left = rows->live; left; left &= left - 1) {
        const int leaf = __builtin_ctzll(left), at = leaf * LEAF_VECTORS;
        const vec64 *bits = (const vec64 *)leaf_words(&by, leaf);
        vec64 any_zero = {0}, any_one = {0};
        for (int part = 0; part < LEAF_VECTORS; part++) {
            vec64 both = ((const vec64 *)rows->words)[at + part], one = both & bits[part];
            if (zeros) any_zero |= ((vec64 *)zeros->words)[at + part] = both ^ one;
            if (ones) any_one |= ((vec64 *)ones->words)[at + part] = one;
        }
        if (zeros) live_zeros |= has_any(any_zero) << leaf;
        if (ones) live_ones |= has_any(any_one) << leaf;
    }
    if (zeros) zeros->live = live_zeros;
    if (ones) ones->live = live_ones;
}

/* Splits `rows` into those where the slice `by` is 0 and those where it is 1. Either output may be
 * NULL, or `rows` itself. */
static void split(const Block *rows, const Leaves *by, Block *zeros, Block *ones) {
    if (!zeros) split_into(rows, *by, NULL, ones);
    else if (!ones) split_into(rows, *by, zeros, NULL);
    else split_into(rows, *by, zeros, ones);
}

/* The address that a leaf's words have, if the leaf is mixed. */
INLINE const uint64_t *packed_at(const Leaves *leaves, int leaf, int is_all_mixed) {
    const int before = is_all_mixed ? leaf : __builtin_popcountll(leaves->mixed & ~(-1ull << leaf));
    return leaves->words + LEAF_WORDS * before;
}

/* `leaf_words` without a branch, because pure and mixed leaves alternate at random in high bits. */
INLINE const uint64_t *leaf_at(const Leaves *leaves, int leaf, int is_all_mixed) {
    const uintptr_t is_mixed = -(is_all_mixed | (leaves->mixed >> leaf & 1));
    const uintptr_t pure = (uintptr_t)PURE_LEAVES[leaves->full >> leaf & 1];
    return (const uint64_t *)(pure ^ ((pure ^ (uintptr_t)packed_at(leaves, leaf, is_all_mixed)) &
                                      is_mixed));
}

/* The slices that a pass reads side by side. Fewer would leave the memory idle, and more would be
 * read even in the leaves where the first ones decide every row. */
enum { STEP = 4 };

/* How far to prefetch in each of some slices, so that about 128 leaves are on their way. */
INLINE int leaves_ahead(int slices) { return slices > 20 ? 6 : slices > 4 ? 128 / slices : 32; }

/* Returns a leaf and prefetches a later one, since there are too many streams for the CPU to
 * follow. A tree's next node comes right after this one. */
INLINE const vec64 *stream_leaf(const Leaves *slice, int leaf, int ahead) {
    const uint64_t *words =
        slice->mixed == UINT64_MAX ? leaf_at(slice, leaf, 1) : leaf_at(slice, leaf, 0);
    __builtin_prefetch(words + ahead * LEAF_WORDS);
    return (const vec64 *)words;
}

/* Prefetches the mixed leaves among those in the mask `live`. */
static void prefetch_leaves(const Leaves *of, uint64_t live) {
    for (live &= of->mixed; live; live &= live - 1) {
        __builtin_prefetch(leaf_words(of, __builtin_ctzll(live)));
        __asm__ volatile(""); /* or GCC deletes the loop */
    }
}

/* Starts to fetch what a pass over the `live` leaves needs, and returns how far ahead to go on
 * fetching. Where leaves are few, the later ones would mostly be fetched in vain. */
INLINE int start_pass(const Leaves *slices, int count, uint64_t live) {
    if (__builtin_popcountll(live) > FANOUT / 2) return leaves_ahead(count);
    for (int s = 0; s < count; s++) prefetch_leaves(slices + s, live);
    return 0;
}

#define EACH_PART for (int part = 0; part < LEAF_VECTORS; part++)

INLINE uint64_t leaf_has_any(const vec64 *a, const vec64 *b) {
    vec64 any = {0};
    EACH_PART any |= a[part] | b[part];
    return has_any(any);
}

/* Keeps the rows whose code in the `slices` lies from `low` to `high`. */
static void keep_between(Block *rows, const Leaves *slices, int bits, uint64_t low, uint64_t high) {
    /* The rows whose bits so far are those of the low or the high end, in the `tied` leaves. */
    _Alignas(VECTOR_BYTES) vec64 ties[2][NODE_VECTORS];
    vec64 *const words = (vec64 *)rows->words;
    const vec64 *was_low = words, *was_high = words;
    for (uint64_t tied = rows->live; bits && tied; was_low = ties[0], was_high = ties[1]) {
        const int count = bits < STEP ? bits : STEP;
        const Leaves *const step = slices + (bits -= count);
        const int ahead = start_pass(step, count, tied);
        uint64_t lows[STEP], highs[STEP], left = tied, live = rows->live & ~tied;
        for (int s = 0; s < count; s++)
            lows[s] = -(low >> (bits + s) & 1), highs[s] = -(high >> (bits + s) & 1);
        for (tied = 0; left; left &= left - 1) {
            const int leaf = __builtin_ctzll(left), at = leaf * LEAF_VECTORS;
            vec64 at_low[LEAF_VECTORS], at_high[LEAF_VECTORS], kept[LEAF_VECTORS];
            EACH_PART {
                at_low[part] = was_low[at + part], at_high[part] = was_high[at + part];
                kept[part] = words[at + part];
            }
            for (int s = count - 1; s >= 0; s--) {
                const vec64 *const x = stream_leaf(step + s, leaf, ahead);
                EACH_PART {
                    kept[part] &= ~(at_low[part] & ~x[part] & lows[s]) &
                                  ~(at_high[part] & x[part] & ~highs[s]);
                    at_low[part] &= ~(x[part] ^ lows[s]);
                    at_high[part] &= ~(x[part] ^ highs[s]);
                }
            }
            EACH_PART {
                ties[0][at + part] = at_low[part], ties[1][at + part] = at_high[part];
                words[at + part] = kept[part];
            }
            tied |= leaf_has_any(at_low, at_high) << leaf, live |= leaf_has_any(kept, kept) << leaf;
        }
        rows->live = live;
    }
}

/* Keeps the rows whose code in `xs` is above that in `ys`, or equal if `ties` has all bits set. */
static void keep_above(Block *rows, const Leaves *xs, const Leaves *ys, int bits, uint64_t ties) {
    const int ahead = leaves_ahead(2 * bits);
    uint64_t live = 0;
    for (uint64_t left = rows->live; left; left &= left - 1) {
        const int leaf = __builtin_ctzll(left);
        vec64 *const words = (vec64 *)rows->words + leaf * LEAF_VECTORS;
        vec64 tied[LEAF_VECTORS], higher[LEAF_VECTORS] = {0};
        EACH_PART tied[part] = words[part];
        for (int bit = bits; bit && leaf_has_any(tied, tied);)
            for (const int stop = bit > STEP ? bit - STEP : 0; bit > stop;) {
                const vec64 *const x = stream_leaf(xs + --bit, leaf, ahead);
                const vec64 *const y = stream_leaf(ys + bit, leaf, ahead);
                EACH_PART {
                    higher[part] |= tied[part] & x[part] & ~y[part];
                    tied[part] &= ~(x[part] ^ y[part]);
                }
            }
        EACH_PART words[part] = higher[part] | (tied[part] & ties);
        live |= leaf_has_any(words, words) << leaf;
    }
    rows->live = live;
}

static void unite(Block *into, const Block *more) {
    for (uint64_t left = more->live; left; left &= left - 1) {
        const int leaf = __builtin_ctzll(left), at = leaf * LEAF_VECTORS;
        const uint64_t kept = -(into->live >> leaf & 1);
        vec64 *words = (vec64 *)into->words + at;
        for (int part = 0; part < LEAF_VECTORS; part++)
            words[part] = (words[part] & kept) | ((const vec64 *)more->words)[at + part];
    }
    into->live |= more->live;
}

static int64_t count_within(const Block *rows, const Leaves *of) {
    const Leaves by = *of;
    const vec64 *words = (const vec64 *)rows->words;
    vec64 ones = {0};
    if ((rows->live & by.mixed) == UINT64_MAX) { /* both are plain bits, as low slices mostly are */
#pragma GCC unroll 8
        for (int at = 0; at < NODE_VECTORS; at++)
            ones += popcount_lanes(words[at] & ((const vec64 *)by.words)[at]);
        return sum_lanes(ones);
    }
    for (uint64_t left = rows->live & by.mixed; left; left &= left - 1) {
        const int leaf = __builtin_ctzll(left);
        const vec64 *bits = (const vec64 *)packed_at(&by, leaf, 0);
        for (int part = 0; part < LEAF_VECTORS; part++)
            ones += popcount_lanes(words[leaf * LEAF_VECTORS + part] & bits[part]);
    }
    for (uint64_t left = rows->live & by.full; left; left &= left - 1)
        for (int part = 0; part < LEAF_VECTORS; part++)
            ones += popcount_lanes(words[__builtin_ctzll(left) * LEAF_VECTORS + part]);
    return sum_lanes(ones);
}

/* Adds to `ones` the number of `rows` in each slice. */
static void count_slices(const Block *rows, const Leaves *slices, int bits, int64_t *ones) {
    for (; bits > 0; bits -= STEP, slices += STEP, ones += STEP) {
        const int count = bits < STEP ? bits : STEP, ahead = start_pass(slices, count, rows->live);
        vec64 counts[STEP] = {0};
        for (uint64_t left = rows->live; left; left &= left - 1) {
            const int leaf = __builtin_ctzll(left);
            const vec64 *const words = (const vec64 *)rows->words + leaf * LEAF_VECTORS;
#pragma GCC unroll 8
            for (int s = 0; s < count; s++) {
                const vec64 *const x = stream_leaf(slices + s, leaf, ahead);
                EACH_PART counts[s] += popcount_lanes(words[part] & x[part]);
            }
        }
        for (int s = 0; s < count; s++) ones[s] += sum_lanes(counts[s]);
    }
}

/* Counts the ones in the AND of a plain bit vector with a sparse one. The sparse one is `count`
 * packed leaves, and `indices` says which leaves they are. */
static int64_t count_packed(const uint64_t *leaves, const int32_t *indices, int64_t count,
                            const uint64_t *vector) {
    vec64 ones = {0};
    for (int64_t at = 0; at < count; at++, leaves += LEAF_WORDS) {
        const vec64 *other = (const vec64 *)(vector + (int64_t)indices[at] * LEAF_WORDS);
        for (int part = 0; part < LEAF_VECTORS; part++)
            ones += popcount_lanes(((const vec64 *)leaves)[part] & other[part]);
    }
    return sum_lanes(ones);
}

/* Writes that AND in the sparse form, without its empty leaves. Returns the number of leaves. */
static int64_t keep_packed(const uint64_t *leaves, const int32_t *indices, int64_t count,
                           const uint64_t *vector, uint64_t *out, int32_t *out_indices) {
    int64_t kept = 0;
    for (int64_t at = 0; at < count; at++, leaves += LEAF_WORDS) {
        const vec64 *other = (const vec64 *)(vector + (int64_t)indices[at] * LEAF_WORDS);
        vec64 any = {0}, *into = (vec64 *)(out + kept * LEAF_WORDS);
        for (int part = 0; part < LEAF_VECTORS; part++)
            any |= into[part] = ((const vec64 *)leaves)[part] & other[part];
        out_indices[kept] = indices[at];
        kept += has_any(any);
    }
    return kept;
}
