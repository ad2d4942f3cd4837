/* Included before every file in `make test-avx512`, so that the AVX-512 kernels run without
 * AVX-512: the compiler splits their vectors, and SIMDe stands in for their intrinsics. */
#pragma once
#pragma GCC system_header

#define __builtin_cpu_supports(feature) \
    (__builtin_strncmp(feature, "avx512", 6) == 0 || __builtin_cpu_supports(feature))

#if defined(VECTOR_BYTES) && VECTOR_BYTES == 64
#include <immintrin.h>
#include <simde/x86/avx512/cmpeq.h>
#include <simde/x86/avx512/cmple.h>
#include <simde/x86/avx512/compress.h>
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/popcnt.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/sub.h>
#include <simde/x86/avx512/ternarylogic.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

/* An intrinsic that is missing here fails to compile. */
#undef _mm512_cmple_epu16_mask
#undef _mm512_ternarylogic_epi64
#define __m512 simde__m512
#define __m512d simde__m512d
#define __m512i simde__m512i
#define _mm512_cmpeq_epi32_mask simde_mm512_cmpeq_epi32_mask
#define _mm512_cmple_epu16_mask simde_mm512_cmple_epu16_mask
#define _mm512_dpwssd_epi32 simde_mm512_dpwssd_epi32
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_mask_compress_epi32 simde_mm512_mask_compress_epi32
#define _mm512_mask_mov_epi16 simde_mm512_mask_mov_epi16
#define _mm512_maskz_mov_epi16 simde_mm512_maskz_mov_epi16
#define _mm512_max_epu16 simde_mm512_max_epu16
#define _mm512_max_pd simde_mm512_max_pd
#define _mm512_min_epu16 simde_mm512_min_epu16
#define _mm512_min_pd simde_mm512_min_pd
#define _mm512_movepi32_mask simde_mm512_movepi32_mask
#define _mm512_movepi64_mask simde_mm512_movepi64_mask
#define _mm512_permutex2var_epi16 simde_mm512_permutex2var_epi16
#define _mm512_popcnt_epi64 simde_mm512_popcnt_epi64
#define _mm512_set1_epi16 simde_mm512_set1_epi16
#define _mm512_set1_epi32 simde_mm512_set1_epi32
#define _mm512_ternarylogic_epi64 simde_mm512_ternarylogic_epi64
#define _mm512_unpackhi_epi16 simde_mm512_unpackhi_epi16
#define _mm512_unpacklo_epi16 simde_mm512_unpacklo_epi16

/* SIMDe lacks these. */
#define _mm512_cmpgt_epi16_mask(a, b) (~simde_mm512_cmple_epi16_mask(a, b))
#define _mm512_cvtepu8_epi16(v) (simde_mm512_cvtepi8_epi16(v) & simde_mm512_set1_epi16(255))
#define _mm512_mask_sub_epi16(v, mask, a, b) \
    simde_mm512_mask_mov_epi16(v, mask, simde_mm512_sub_epi16(a, b))
#endif
