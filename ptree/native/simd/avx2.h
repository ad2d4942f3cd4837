/* x86-64 with AVX2, BMI2 and FMA. */
#include "x86.h"

#define PIN(v) __asm__("" : "+x"(v))

INLINE vec64 popcount_lanes(vec64 v) {
    const __m256i ones_in_nibble = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i low = _mm256_shuffle_epi8(ones_in_nibble, (__m256i)(v & 0x0f0f0f0f0f0f0f0f));
    __m256i high = _mm256_shuffle_epi8(ones_in_nibble, (__m256i)((v >> 4) & 0x0f0f0f0f0f0f0f0f));
    return (vec64)_mm256_sad_epu8(_mm256_add_epi8(low, high), _mm256_setzero_si256());
}

INLINE vec32 multiply_add(vec32 sum, vec16 a, vec16 b) {
    return sum + (vec32)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE vec16 interleave_low(vec16 a, vec16 b) {
    return (vec16)_mm256_unpacklo_epi16((__m256i)a, (__m256i)b);
}

INLINE vec16 interleave_high(vec16 a, vec16 b) {
    return (vec16)_mm256_unpackhi_epi16((__m256i)a, (__m256i)b);
}

INLINE unsigned true_lanes(signed32 v) { return _mm256_movemask_ps((__m256)v); }

#define HAS_WIDEN_BYTES
INLINE unsigned16 widen_bytes(const uint8_t *bytes) {
    return (unsigned16)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)bytes));
}

#define HAS_STORE_EQUAL
INLINE int store_equal(void *to, vec32 v, const int32_t *keys, int32_t key) {
    unsigned equal = true_lanes(*(const signed32 *)keys == key);
    __m256i lanes = _mm256_cvtepu16_epi32(*(const __m128i *)BITS_OF_BYTE[equal]);
    *(vec32 *)to = (vec32)_mm256_permutevar8x32_epi32((__m256i)v, lanes);
    return __builtin_popcount(equal);
}

INLINE unsigned true_pairs(vec64 v) { return _mm256_movemask_pd((__m256d)v); }

INLINE doubles larger(doubles a, doubles b) {
    return (doubles)_mm256_max_pd((__m256d)a, (__m256d)b);
}

/* The intrinsic would need -mfma, which would let the compiler fuse in other kernels too. */
INLINE floats fused_multiply_add(floats sum, floats a, floats b) {
    __asm__("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
}
