/* Top-k selection by counting instead of sorting.
 *
 * A similarity's key is the bits of its float32, read as a signed integer. Positive floats have
 * keys in their numeric order. Zero and negative floats have keys that are not positive. */
#pragma once

enum { KEY_STEP = 2 * LANES32 };

INLINE int64_t count_above(const int32_t *keys, int64_t count, int32_t threshold) {
    signed32 even = {0}, odd = {0};
    for (int64_t at = 0; at < count; at += KEY_STEP) {
        even -= *(const signed32 *)(keys + at) > threshold;
        odd -= *(const signed32 *)(keys + at + LANES32) > threshold;
    }
    uint64_t halves = sum_lanes((vec64)(even + odd));
    return (uint32_t)halves + (halves >> 32);
}

/* Writes the indices of the keys above `threshold` in ascending order, and returns their number.
 * The spare keys after `count` must not be above it. */
static int64_t select_above(const int32_t *keys, int64_t count, int32_t threshold,
                            int32_t *selected) {
    int64_t found = 0;
    for (int64_t at = 0; at < count; at += 64) {
        uint64_t mask = 0;
        for (int lane = 0; lane < 64 && at + lane < count; lane += LANES32)
            mask |= (uint64_t)true_lanes(*(const signed32 *)(keys + at + lane) > threshold) << lane;
        for (; mask; mask &= mask - 1) selected[found++] = at + __builtin_ctzll(mask);
    }
    return found;
}

/* Deals the keys into KEY_GROUPS groups, and writes the largest in each that is not blocked, or 0.
 * The k-th largest of those is a close lower bound on the k-th largest of all. */
static void group_maxima(const int32_t *restrict keys, const uint8_t *restrict blocked,
                         int64_t count, int32_t *restrict maxima) {
    memset(maxima, 0, KEY_GROUPS * sizeof *maxima);
    for (; count > 0; keys += KEY_GROUPS, blocked += KEY_GROUPS, count -= KEY_GROUPS)
        for (int64_t i = 0; i < (count < KEY_GROUPS ? count : KEY_GROUPS); i++) {
            int32_t key = keys[i] & -(blocked[i] == 0);
            maxima[i] = key > maxima[i] ? key : maxima[i];
        }
}

/* Finds the k largest positive keys, and all that tie with the k-th, by bisecting on a threshold.
 * Writes their indices to `selected` in ascending order, and returns their number. Both arrays
 * need KEY_SLACK spare elements after `count`. */
static int64_t select_largest(int32_t *keys, int64_t count, int64_t k, int32_t *selected) {
    memset(keys + count, 0, KEY_STEP * sizeof *keys);
    int32_t low = 0;
    if (count > k && count_above(keys, count, 0) > k) {
        /* One less than the least positive key. As unsigned numbers, the others are larger. */
        uint32_t below_least = UINT32_MAX;
        int32_t high = 0;
        for (int64_t at = 0; at < count; at += KEY_STEP)
            for (int i = 0; i < KEY_STEP; i++) {
                int32_t key = keys[at + i];
                high = key > high ? key : high;
                below_least = key - 1u < below_least ? key - 1u : below_least;
            }
        /* At least k keys are above `low`, and fewer than k above `high`. */
        for (low = below_least; high - low > 1;) {
            int32_t middle = low + (high - low) / 2;
            int64_t above = count_above(keys, count, middle);
            low = above >= k ? middle : low;
            high = above >= k ? high : middle;
            if (above == k) break;
        }
    }
    return select_above(keys, count, low, selected);
}

/* For each key, counts the keys that are larger: if all differ, that is its position in descending
 * order. Both arrays need KEY_SLACK spare elements after `count`. */
static void count_larger(int64_t *keys, int64_t count, int64_t *larger) {
    typedef VECTOR_OF(int64_t, VECTOR_BYTES) signed64;
    enum { VECTORS = 4 };
    memset(keys + count, 0, VECTORS * VECTOR_BYTES);
    for (int64_t at = 0; at < count; at += VECTORS * LANES64) {
        signed64 own[VECTORS], found[VECTORS] = {0};
        for (int v = 0; v < VECTORS; v++) own[v] = ((signed64 *)(keys + at))[v];
        for (int64_t i = 0; i < count; i++)
            for (int v = 0; v < VECTORS; v++) found[v] -= own[v] < keys[i];
        for (int v = 0; v < VECTORS; v++) ((signed64 *)(larger + at))[v] = found[v];
    }
}
