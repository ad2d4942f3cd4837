/* The k largest of a list, with ties, by counting instead of sorting.
 *
 * Keys are 32-bit integers. The bits of a positive float32 order as it does, and those of any
 * other are not positive. */
#pragma once

enum { KEY_STEP = 2 * LANES32 };

INLINE int64_t count_above(const int32_t *keys, int64_t count, int32_t floor) {
    signed32 even = {0}, odd = {0};
    for (int64_t at = 0; at < count; at += KEY_STEP) {
        even -= *(const signed32 *)(keys + at) > floor;
        odd -= *(const signed32 *)(keys + at + LANES32) > floor;
    }
    uint64_t halves = sum_lanes((vec64)(even + odd));
    return (uint32_t)halves + (halves >> 32);
}

/* Lists, in order, the places of the k largest positive keys and of all that tie with the k-th.
 * Returns their number. Both lists have KEY_SLACK to spare. */
static int64_t choose_largest(int32_t *keys, int64_t count, int64_t k, int32_t *chosen) {
    memset(keys + count, 0, KEY_STEP * sizeof *keys);
    int32_t low = 0;
    if (count > k && count_above(keys, count, 0) > k) {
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

    int64_t found = 0;
    for (int64_t at = 0; at < count; at += 64) {
        uint64_t places = 0;
        for (int lane = 0; lane < 64 && at + lane < count; lane += LANES32)
            places |= (uint64_t)true_lanes(*(const signed32 *)(keys + at + lane) > low) << lane;
        for (; places; places &= places - 1) chosen[found++] = at + __builtin_ctzll(places);
    }
    return found;
}

/* For each key, how many are larger. `keys` has a vector to spare. */
static void count_larger(int64_t *keys, int64_t count, int64_t *larger) {
    typedef VECTOR_OF(int64_t, VECTOR_BYTES) signed64;
    for (int lane = 0; lane < LANES64; lane++) keys[count + lane] = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        signed64 found = {0};
        for (int64_t at = 0; at < count; at += LANES64) found -= *(signed64 *)(keys + at) > keys[i];
        larger[i] = sum_lanes((vec64)found);
    }
}
