/* The vector types and operations that the kernels are written in.
 *
 * AND, OR, shifts, sums and comparisons are the compiler's vector operators. What those cannot
 * express comes from one header for each instruction set, which the build picks with -DKERNEL_SET:
 *
 *   popcount_lanes(v)           the ones in each 64-bit lane
 *   carry_save(&sum, a, b)      adds a and b into sum bit by bit, and returns the carries
 *   multiply_add(sum, a, b)     sum + a[2i] b[2i] + a[2i+1] b[2i+1] in 32-bit lanes, wrapping
 *   interleave_low/high(a, b)   a0 b0 a1 b1 ... from the low or high half of each 128 bits
 *   lanes_above(v, value)       a `mask16` of the 16-bit lanes that are greater than the value
 *   keep_lanes(mask, v)         v in the lanes of a `mask16`, and zero in the others
 *   count_lanes(counts, mask)   counts + 1 in the lanes of a `mask16`
 *   widen_bytes(bytes)          a 16-bit lane for each of the next bytes
 *   store_equal(to, v, keys, k) stores the 32-bit lanes of v whose key is k side by side, and
 *                               returns their number. It may overwrite a whole vector
 *   store_positions(to, w, p)   stores p + b for each set bit b of a 64-bit word, in 16 bits each.
 *                               It may overwrite 32 elements more
 *   true_lanes(v)               a bit for each 32-bit lane of a comparison that holds
 *   true_pairs(v)               the same for each 64-bit lane
 *   larger(a, b)                the larger of two doubles in each lane
 *   members(a, b)               a bit for each lane of a that is in b; zero lanes end a list
 *   fused_multiply_add(s, a, b) s + a b in floats. Its last bit differs between instruction sets,
 *                               so it is only for the kernels of factor models
 */
#pragma once
#include <stdint.h>
#include <string.h>

#include "bits_of_byte.h"

#define INLINE static inline __attribute__((always_inline))

/* Every vector type may be unaligned and may alias, so a cast pointer is a load or a store. */
#define VECTOR_OF(type, bytes) type __attribute__((vector_size(bytes), aligned(1), may_alias))
typedef VECTOR_OF(uint64_t, VECTOR_BYTES) vec64;
typedef VECTOR_OF(uint32_t, VECTOR_BYTES) vec32;
typedef VECTOR_OF(int32_t, VECTOR_BYTES) signed32;
typedef VECTOR_OF(int16_t, VECTOR_BYTES) vec16;
typedef VECTOR_OF(uint16_t, VECTOR_BYTES) unsigned16;
typedef VECTOR_OF(float, VECTOR_BYTES) floats;
typedef VECTOR_OF(double, VECTOR_BYTES) doubles;
typedef VECTOR_OF(uint16_t, 16) u16x8;
typedef VECTOR_OF(int32_t, 16) i32x4;

enum { LANES64 = VECTOR_BYTES / 8, LANES32 = VECTOR_BYTES / 4, LANES16 = VECTOR_BYTES / 2 };

#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (i32x4){__VA_ARGS__})
#endif

#define QUOTE(text) #text
#define HEADER_OF(set) QUOTE(set.h)
#include HEADER_OF(KERNEL_SET)

/* Where registers are few, PIN(v) stops the compiler from reordering work across v and spilling. */
#ifndef PIN
#define PIN(v) (void)(v)
#endif

#ifndef HAS_CARRY_SAVE
INLINE vec64 carry_save(vec64 *sum, vec64 a, vec64 b) {
    vec64 odd = a ^ b, carry = (a & b) | (odd & *sum);
    *sum ^= odd;
    return carry;
}
#endif

#ifndef HAS_MASKS
typedef vec16 mask16;

INLINE mask16 lanes_above(vec16 v, int16_t value) {
    mask16 mask = v > value;
    PIN(mask);
    return mask;
}

INLINE vec16 keep_lanes(mask16 mask, vec16 v) { return v & mask; }

INLINE vec16 count_lanes(vec16 counts, mask16 mask) { return counts - mask; }
#endif

#ifndef HAS_WIDEN_BYTES
INLINE unsigned16 widen_bytes(const uint8_t *bytes) {
    typedef VECTOR_OF(uint8_t, VECTOR_BYTES / 2) Bytes;
    return __builtin_convertvector(*(const Bytes *)bytes, unsigned16);
}
#endif

#ifndef HAS_STORE_EQUAL
INLINE int store_equal(void *to, vec32 v, const int32_t *keys, int32_t key) {
    int count = 0;
    for (int lane = 0; lane < LANES32; lane++) {
        const uint32_t value = v[lane];
        memcpy((char *)to + sizeof value * count, &value, sizeof value);
        count += keys[lane] == key;
    }
    return count;
}
#endif

#ifndef HAS_STORE_POSITIONS
INLINE void store_positions(uint16_t *to, uint64_t word, uint16_t first) {
    u16x8 position = (u16x8){0} + first;
#pragma GCC unroll 8
    for (int bit = 0; bit < 64; bit += 8, position += 8)
        *(u16x8 *)(to + __builtin_popcountll(word & ((1ull << bit) - 1))) =
            position + *(const u16x8 *)BITS_OF_BYTE[word >> bit & 255];
}
#endif

#ifndef HAS_MEMBERS
INLINE unsigned members(u16x8 a, u16x8 b) {
    u16x8 found = {0};
    for (int lane = 0; lane < 8; lane++) found |= (u16x8)(a == b[lane]);
    found &= (u16x8)(a != 0) & (u16x8){1, 2, 4, 8, 16, 32, 64, 128};
    uint64_t halves[2];
    memcpy(halves, &found, sizeof halves);
    return ((halves[0] | halves[1]) * 0x0001000100010001) >> 48;
}
#endif

/* Adds eight vectors into three levels of vertical counters, and returns the carries out. */
INLINE vec64 add_eight(vec64 *ones, vec64 *twos, vec64 *fours, const vec64 *v) {
    vec64 a = carry_save(ones, v[0], v[1]), b = carry_save(ones, v[2], v[3]);
    vec64 first = carry_save(twos, a, b);
    a = carry_save(ones, v[4], v[5]), b = carry_save(ones, v[6], v[7]);
    return carry_save(fours, first, carry_save(twos, a, b));
}

INLINE uint64_t sum_lanes(vec64 v) {
    uint64_t total = 0;
    for (int lane = 0; lane < LANES64; lane++) total += v[lane];
    return total;
}

/* The same float in every lane. Subtracting zero, unlike adding it, compiles to nothing. */
INLINE floats broadcast(float value) { return value - (floats){0}; }

/* NAME_FOR_SET(f) is f_avx2, f_neon, ...: the one symbol that a build of the kernels exports. */
#define JOIN(a, b) a##_##b
#define JOIN_EXPANDED(a, b) JOIN(a, b)
#define NAME_FOR_SET(name) JOIN_EXPANDED(name, KERNEL_SET)
