/* What AVX2 and AVX-512 share. */
#include <immintrin.h>

#define HAS_MEMBERS
INLINE unsigned members(u16x8 a, u16x8 b) {
    enum { ANY_EQUAL = _SIDD_UWORD_OPS | _SIDD_CMP_EQUAL_ANY | _SIDD_BIT_MASK };
    return _mm_cvtsi128_si32(_mm_cmpistrm((__m128i)b, (__m128i)a, ANY_EQUAL));
}
