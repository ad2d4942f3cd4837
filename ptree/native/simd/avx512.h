/* x86-64 with AVX-512 F, BW, DQ, VL, VBMI2, VPOPCNTDQ and VNNI: Ice Lake, Zen 4 and later. */
#include "x86.h"

INLINE vec64 popcount_lanes(vec64 v) { return (vec64)_mm512_popcnt_epi64((__m512i)v); }

#define HAS_CARRY_SAVE
INLINE vec64 carry_save(vec64 *sum, vec64 a, vec64 b) {
    enum { MAJORITY = 0xe8, PARITY = 0x96 };
    __m512i before = (__m512i)*sum;
    *sum = (vec64)_mm512_ternarylogic_epi64(before, (__m512i)a, (__m512i)b, PARITY);
    return (vec64)_mm512_ternarylogic_epi64(before, (__m512i)a, (__m512i)b, MAJORITY);
}

INLINE vec32 multiply_add(vec32 sum, vec16 a, vec16 b) {
    return (vec32)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

#define HAS_MASKS
typedef __mmask32 mask16;

INLINE mask16 lanes_above(vec16 v, int16_t value) {
    return _mm512_cmpgt_epi16_mask((__m512i)v, _mm512_set1_epi16(value));
}

INLINE vec16 keep_lanes(mask16 mask, vec16 v) {
    return (vec16)_mm512_maskz_mov_epi16(mask, (__m512i)v);
}

/* Given an addition, GCC swaps its operands and then has to copy a register. */
INLINE vec16 count_lanes(vec16 counts, mask16 mask) {
    const __m512i before = (__m512i)counts;
    return (vec16)_mm512_mask_sub_epi16(before, mask, before, _mm512_set1_epi16(-1));
}

#define HAS_WIDEN_BYTES
INLINE unsigned16 widen_bytes(const uint8_t *bytes) {
    return (unsigned16)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)bytes));
}

/* Both compressions merge into their input. On Zen, one that zeroes waits for its last result. */
#define HAS_STORE_EQUAL
INLINE int store_equal(void *to, vec32 v, const int32_t *keys, int32_t key) {
    const __m512i found = (__m512i)*(const vec32 *)keys;
    __mmask16 equal = _mm512_cmpeq_epi32_mask(found, _mm512_set1_epi32(key));
    *(vec32 *)to = (vec32)_mm512_mask_compress_epi32((__m512i)v, equal, (__m512i)v);
    return __builtin_popcount(equal);
}

#ifdef __AVX512VBMI2__
#define HAS_STORE_POSITIONS
INLINE void store_positions(uint16_t *to, uint64_t word, uint16_t first) {
    const unsigned16 lane = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                             16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    __m512i low = (__m512i)(lane + first), high = (__m512i)(lane + first + 32);
    *(unsigned16 *)to = (unsigned16)_mm512_mask_compress_epi16(low, word, low);
    to += __builtin_popcount(word);
    *(unsigned16 *)to = (unsigned16)_mm512_mask_compress_epi16(high, word >> 32, high);
}
#endif

INLINE vec16 interleave_low(vec16 a, vec16 b) {
    return (vec16)_mm512_unpacklo_epi16((__m512i)a, (__m512i)b);
}

INLINE vec16 interleave_high(vec16 a, vec16 b) {
    return (vec16)_mm512_unpackhi_epi16((__m512i)a, (__m512i)b);
}

INLINE unsigned true_lanes(signed32 v) { return _mm512_movepi32_mask((__m512i)v); }

INLINE unsigned true_pairs(vec64 v) { return _mm512_movepi64_mask((__m512i)v); }

INLINE doubles larger(doubles a, doubles b) {
    return (doubles)_mm512_max_pd((__m512d)a, (__m512d)b);
}

INLINE floats fused_multiply_add(floats sum, floats a, floats b) {
    return (floats)_mm512_fmadd_ps((__m512)a, (__m512)b, (__m512)sum);
}
