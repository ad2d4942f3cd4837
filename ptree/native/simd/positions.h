/* Operations on vectors of 16-bit positions, for the kernels of sorted lists.
 *
 *   at_most(a, b)                a bit for each lane in which a <= b
 *   lower(a, b), higher(a, b)    the smaller or the larger position in each lane
 *   permute(v, from)             v[from[i]] in lane i
 *   lanes_before(v, n, &kept)    what comes n lanes before each lane, in a stream of vectors
 */
#pragma once
#include "vector.h"

typedef VECTOR_OF(uint16_t, VECTOR_BYTES) positions16;

enum { PAST_END = UINT16_MAX };

/* A vector that is loaded from here masks out its first lanes. */
static const uint64_t ZEROS_THEN_ONES[24] = {
    [8] = -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1};

INLINE positions16 repeated(uint16_t position) { return (positions16){0} + position; }

INLINE positions16 lane_numbers(void) {
    static const uint16_t NUMBERS[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                         11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                         22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    return *(const positions16 *)NUMBERS;
}

INLINE positions16 either(vec16 is_first, positions16 first, positions16 second) {
#if VECTOR_BYTES == 32
    return (positions16)_mm256_blendv_epi8((__m256i)second, (__m256i)first, (__m256i)is_first);
#else
    return (first & (positions16)is_first) | (second & ~(positions16)is_first);
#endif
}

INLINE positions16 permute(positions16 v, positions16 from) {
#if defined(__clang__) && VECTOR_BYTES == 64
    return (positions16)_mm512_permutexvar_epi16((__m512i)from, (__m512i)v);
#elif defined(__clang__)
    positions16 moved;
#pragma unroll
    for (int lane = 0; lane < LANES16; lane++) moved[lane] = v[from[lane]];
    return moved;
#else
    return __builtin_shuffle(v, from);
#endif
}

/* `carried` passes the last lanes of one vector on to the next call. */
INLINE positions16 lanes_before(positions16 v, uint16_t n, positions16 *carried) {
    positions16 earlier = *carried;
    *carried = permute(v, (lane_numbers() - n) & (LANES16 - 1));
    return either(lane_numbers() < n, earlier, *carried);
}

#if VECTOR_BYTES == 64

INLINE uint32_t at_most(positions16 a, positions16 b) {
    return _mm512_cmple_epu16_mask((__m512i)a, (__m512i)b);
}

INLINE positions16 lower(positions16 a, positions16 b) {
    return (positions16)_mm512_min_epu16((__m512i)a, (__m512i)b);
}

INLINE positions16 higher(positions16 a, positions16 b) {
    return (positions16)_mm512_max_epu16((__m512i)a, (__m512i)b);
}

/* Only this set can look up a table of 64 positions at once. */
#define HAS_LOOK_UP

/* Lane i of the result is entry from[i] of a list of two vectors. */
INLINE positions16 look_up(positions16 low, positions16 high, positions16 from) {
    return (positions16)_mm512_permutex2var_epi16((__m512i)low, (__m512i)from, (__m512i)high);
}

INLINE positions16 replace_lanes(positions16 v, uint32_t lanes, positions16 by) {
    return (positions16)_mm512_mask_mov_epi16((__m512i)v, lanes, (__m512i)by);
}

#elif VECTOR_BYTES == 32

INLINE positions16 lower(positions16 a, positions16 b) {
    return (positions16)_mm256_min_epu16((__m256i)a, (__m256i)b);
}

INLINE positions16 higher(positions16 a, positions16 b) {
    return (positions16)_mm256_max_epu16((__m256i)a, (__m256i)b);
}

INLINE uint32_t at_most(positions16 a, positions16 b) {
    __m256i holds = (__m256i)(lower(a, b) == a);
    uint32_t bytes = _mm256_movemask_epi8(_mm256_packs_epi16(holds, holds));
    return bytes >> 8 & 0xffff; /* each half has its eight lanes twice */
}

#else

INLINE positions16 lower(positions16 a, positions16 b) { return either(a < b, a, b); }

INLINE positions16 higher(positions16 a, positions16 b) { return either(a < b, b, a); }

INLINE uint32_t at_most(positions16 a, positions16 b) {
    vec64 bits = (vec64)((a <= b) & (vec16){1, 2, 4, 8, 16, 32, 64, 128});
    return ((bits[0] | bits[1]) * 0x0001000100010001) >> 48;
}

#endif
