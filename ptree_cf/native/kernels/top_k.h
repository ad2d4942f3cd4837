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

/* Shrinks the range of keys above `low` and at most `high` to those that occur. One must. */
INLINE void tighten(const int32_t *keys, int64_t count, int32_t *low, int32_t *high) {
    /* As unsigned numbers, the gaps of the keys beyond either end are the larger. */
    const uint32_t least = *low + 1u, most = *high;
    uint32_t low_gap = UINT32_MAX, high_gap = UINT32_MAX;
    count += -count & (KEY_STEP - 1);
    for (int64_t i = 0; i < count; i++) {
        low_gap = keys[i] - least < low_gap ? keys[i] - least : low_gap;
        high_gap = most - keys[i] < high_gap ? most - keys[i] : high_gap;
    }
    *low += low_gap, *high -= high_gap;
}

/* Finds the k largest positive keys, and all that tie with the k-th, by bisecting on a threshold.
 * Writes their indices to `selected` in ascending order, and returns their number. Both arrays
 * need KEY_SLACK spare elements after `count`. */
static int64_t select_largest(int32_t *keys, int64_t count, int64_t k, int32_t *selected) {
    memset(keys + count, 0, KEY_STEP * sizeof *keys);
    /* At least k keys are above `low`, and fewer than k above `high`. */
    int32_t low = 0, high = INT32_MAX;
    int64_t above_low = count > k ? count_above(keys, count, 0) : 0, above_high = 0;
    for (int is_loose = 1; above_low > k;) {
        if (is_loose) tighten(keys, count, &low, &high);
        if (high - low == 1) break;
        int32_t middle = low + (high - low) / 2;
        int64_t above = count_above(keys, count, middle);
        /* An empty half suggests ties, on which halving alone would take 20 more steps. */
        is_loose = above == above_low || above == above_high;
        low = above >= k ? middle : low, above_low = above >= k ? above : above_low;
        high = above >= k ? high : middle, above_high = above >= k ? above_high : above;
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
