/* The transposition between slices and codes of 8, 16, 32 or 64 bits, a leaf at a time. */
#pragma once
#include "slice_scan.h"

/* With a constant width, each call compiles to loops of its own. */
#define FOR_WIDTH(width, work, ...)                  \
    do {                                             \
        if (width == 8) work(8, __VA_ARGS__);        \
        else if (width == 16) work(16, __VA_ARGS__); \
        else if (width == 32) work(32, __VA_ARGS__); \
        else work(64, __VA_ARGS__);                  \
    } while (0)

/* Transposes `count` x `count` fields of `field` bits, which are in `count` vectors. */
INLINE void transpose_fields(vec64 *v, int count, int field) {
#pragma GCC unroll 3
    for (int gap = 1; gap < count; gap *= 2) {
        const int shift = gap * field;
        const uint64_t low_fields = UINT64_MAX / ((1ull << shift) + 1);
#pragma GCC unroll 8
        for (int s = 0; s < count; s++) {
            if (s & gap) continue;
            const vec64 a = v[s], b = v[s + gap];
            v[s] = (a & low_fields) | (b << shift & ~low_fields);
            v[s + gap] = (a >> shift & low_fields) | (b & ~low_fields);
        }
    }
}

/* With a number in the pragma, Clang makes slow code of the loops that are shorter than that. */
#ifdef __clang__
#define EACH_OF(count, s) _Pragma("unroll") for (int s = 0; s < (count); s++)
#else
#define EACH_OF(count, s) _Pragma("GCC unroll 8") for (int s = 0; s < (count); s++)
#endif

/* A leaf of each of up to 64 slices, or the codes of a leaf's rows in some order. */
typedef vec64 Square[64][LEAF_VECTORS];

/* Reads a leaf of each slice, and transposes the bits within each byte. If `floats` is not NULL,
 * the codes become the floats that they stand for in those rows, and zeros in the others. */
INLINE void read_leaf(int width, const Leaves *slices, int leaf, const vec64 *floats, Square out) {
    const vec64 *const top = (const vec64 *)leaf_at(slices + width - 1, leaf, 0);
    for (int byte = 0; byte < width; byte += 8) {
        const vec64 *bits[8];
        EACH_OF(8, s) bits[s] = stream_leaf(slices + byte + s, leaf, leaves_ahead(width));
        EACH_PART {
            vec64 v[8];
            EACH_OF(8, s) v[s] = bits[s][part];
            if (floats) {
                EACH_OF(8, s) v[s] = (v[s] ^ ~top[part]) & floats[part];
                if (byte + 8 == width) v[7] = ~top[part] & floats[part];
            }
            transpose_fields(v, 8, 1);
            EACH_OF(8, s) out[byte + s][part] = v[s];
        }
    }
}

/* The other half of the transposition. After both, each `width`-bit lane of square[j] holds the
 * code of the j-th of the rows that the lane covers. */
INLINE void transpose_bytes(int width, Square square) {
    for (int bit = 0; bit < 8 && width > 8; bit++)
        EACH_PART {
            vec64 v[8];
            EACH_OF(width / 8, s) v[s] = square[bit + 8 * s][part];
            transpose_fields(v, width / 8, 8);
            EACH_OF(width / 8, s) square[bit + 8 * s][part] = v[s];
        }
}

/* Cuts a leaf's codes into `ways` parts and takes one from each in turn, or undoes that. Compilers
 * turn this into vector shuffles, as long as there are at most eight ways. */
INLINE void interleave(int width, int ways, int undo, const void *restrict from,
                       void *restrict to) {
    const int size = width / 8, length = LEAF_ROWS / ways;
    for (int at = 0; at < length; at++)
        EACH_OF(ways, way) {
            const int apart = size * (way * length + at), together = size * (at * ways + way);
            memcpy((char *)to + (undo ? apart : together),
                   (const char *)from + (undo ? together : apart), size);
        }
}

INLINE void decode_leaf(int width, const Leaves *slices, int leaf, char *codes) {
    _Alignas(VECTOR_BYTES) Square square, halfway;
    read_leaf(width, slices, leaf, NULL, square);
    transpose_bytes(width, square);
    if (width > 8) interleave(width, width / 8, 0, square, halfway);
    interleave(width, 8, 0, width > 8 ? halfway : square, codes + leaf * LEAF_ROWS / 8 * width);
}

/* Decodes the `live` leaves of a node from `width` slices, into codes of `width` bits. */
static void decode_slices(const Leaves *slices, int width, uint64_t live, void *codes) {
    for (; live; live &= live - 1)
        FOR_WIDTH(width, decode_leaf, slices, __builtin_ctzll(live), codes);
}

INLINE void pack_leaf(int width, const char *codes, int leaf, int bits, uint64_t *const *slices) {
    _Alignas(VECTOR_BYTES) Square square, halfway;
    interleave(width, 8, 1, codes + leaf * LEAF_ROWS / 8 * width, width > 8 ? halfway : square);
    if (width > 8) interleave(width, width / 8, 1, halfway, square);
    transpose_bytes(width, square);
    for (int byte = 0; byte < bits; byte += 8)
        EACH_PART {
            vec64 v[8];
            EACH_OF(8, s) v[s] = square[byte + s][part];
            transpose_fields(v, 8, 1);
            EACH_OF(8, s) if (byte + s < bits)
                ((vec64 *)slices[byte + s])[leaf * LEAF_VECTORS + part] = v[s];
        }
}

/* Writes the first `leaves` leaves of a node's lowest `bits` slices, from codes of `width` bits. */
static void pack_slices(const void *codes, int width, int leaves, int bits,
                        uint64_t *const *slices) {
    for (int leaf = 0; leaf < leaves; leaf++)
        FOR_WIDTH(width, pack_leaf, codes, leaf, bits, slices);
}

/* Adds the second half of `count` numbers to the first, and so on until `kept` are left. */
INLINE void fold(double *sums, int count, int kept) {
#pragma GCC unroll 16
    for (int half = count / 2; half >= kept; half /= 2)
        for (int at = 0; at < half; at++) sums[at] += sums[at + half];
}

INLINE double sum_floats_of(int width, const Block *rows, const Leaves *slices) {
    enum { PER_LEAF = 8 };
    const int lanes = LEAF_ROWS / width;
    double totals[FANOUT * PER_LEAF] = {0}, eights[LEAF_ROWS / 8];
    for (uint64_t left = rows->live; left; left &= left - 1) {
        const int leaf = __builtin_ctzll(left);
        _Alignas(VECTOR_BYTES) union {
            Square square;
            double wide[64][LEAF_ROWS / 64];
            float narrow[32][LEAF_ROWS / 32];
        } values;
        read_leaf(width, slices, leaf, (const vec64 *)rows->words + leaf * LEAF_VECTORS,
                  values.square);
        transpose_bytes(width, values.square);
        for (int first = 0; first < width; first += 8)
#pragma GCC unroll 1
            for (int lane = 0; lane < lanes; lane++) {
                double v[8];
                EACH_OF(8, j) v[j] = width == 64 ? values.wide[first + j][lane]
                                                 : values.narrow[first + j][lane];
                eights[first / 8 * lanes + lane] =
                    ((v[0] + v[1]) + (v[2] + v[3])) + ((v[4] + v[5]) + (v[6] + v[7]));
            }
        fold(eights, LEAF_ROWS / 8, PER_LEAF);
        memcpy(totals + leaf * PER_LEAF, eights, PER_LEAF * sizeof *eights);
    }
    fold(totals, FANOUT * PER_LEAF, 1);
    return totals[0];
}

/* Adds up the floats of 32 or 64 bits in `rows`, without putting them back in the order of their
 * rows. They are added pairwise, in an order that is the same for vectors of any size. */
static double sum_floats(const Block *rows, const Leaves *slices, int width) {
    return width == 32 ? sum_floats_of(32, rows, slices) : sum_floats_of(64, rows, slices);
}
