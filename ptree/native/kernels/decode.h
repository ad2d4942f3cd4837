/* Decoding trees into arrays of rows, and packed slices into arrays of values. */
#pragma once
#include "algebra.h"

/* BITS_OF_BYTE[b] lists the positions of the set bits of b. The position of set bit n, counting
 * from 0, is the number of k from 1 to 7 for which the lowest k bits of b hold at most n ones. */
#define AT_MOST(b, bits, n) (__builtin_popcount((b) & ((1 << (bits)) - 1)) <= (n))
#define NTH(b, n)                                                                \
    (AT_MOST(b, 1, n) + AT_MOST(b, 2, n) + AT_MOST(b, 3, n) + AT_MOST(b, 4, n) + \
     AT_MOST(b, 5, n) + AT_MOST(b, 6, n) + AT_MOST(b, 7, n))
#define BITS1(b) \
    {NTH(b, 0), NTH(b, 1), NTH(b, 2), NTH(b, 3), NTH(b, 4), NTH(b, 5), NTH(b, 6), NTH(b, 7)}
#define BITS4(b) BITS1(b), BITS1(b + 1), BITS1(b + 2), BITS1(b + 3)
#define BITS16(b) BITS4(b), BITS4(b + 4), BITS4(b + 8), BITS4(b + 12)
#define BITS64(b) BITS16(b), BITS16(b + 16), BITS16(b + 32), BITS16(b + 48)
static const uint16_t BITS_OF_BYTE[256][8]
    __attribute__((aligned(16))) = {BITS64(0), BITS64(64), BITS64(128), BITS64(192)};

static void widen_rows(const uint16_t *restrict positions, int count, uint32_t first_row,
                       uint32_t *restrict rows) {
    for (int at = 0; at < count; at += 16)
        for (int i = 0; i < 16; i++) rows[at + i] = first_row + positions[at + i];
}

/* Writes the positions of a node's ones, as an array container has them. Returns their number. */
static int list_positions(const Leaves *leaves, uint16_t *positions) {
    uint16_t *out = positions;
    for (uint64_t left = leaves->full | leaves->mixed; left; left &= left - 1) {
        int leaf = __builtin_ctzll(left);
        const uint64_t *words = leaf_words(leaves, leaf);
        u16x8 position = (u16x8){0} + (uint16_t)(leaf * LEAF_ROWS);
        for (int at = 0; at < LEAF_WORDS; at++) {
            uint64_t word = words[at];
#pragma GCC unroll 8
            for (int bit = 0; bit < 64; bit += 8, position += 8)
                *(u16x8 *)(out + __builtin_popcountll(word & ((1ull << bit) - 1))) =
                    position + *(const u16x8 *)BITS_OF_BYTE[word >> bit & 255];
            out += __builtin_popcountll(word);
        }
    }
    return out - positions;
}

/* Writes the rows of a node's ones, and returns their number. It lists 16-bit positions first,
 * because short unaligned stores cross fewer cache lines. */
static int list_rows(const Leaves *leaves, uint32_t first_row, uint32_t *rows) {
    uint16_t positions[NODE_ROWS + SLACK];
    int count = list_positions(leaves, positions);
    widen_rows(positions, count, first_row, rows);
    return count;
}

/* Reads `count` codes of up to 31 bits from packed slices, 32 at a time. */
static void unpack_codes(const uint8_t *slices, int64_t stride, int bits, int64_t first,
                         int64_t count, int32_t *codes) {
    enum { VECTORS = 32 / LANES32 };
    vec32 lane_bit[VECTORS];
    for (int i = 0; i < 32; i++) lane_bit[i / LANES32][i % LANES32] = 1u << i;

    for (int64_t at = 0; at < count; at += 32) {
        signed32 code[VECTORS] = {0};
        for (int bit = bits - 1; bit >= 0; bit--) {
            uint64_t word;
            memcpy(&word, slices + bit * stride + (first + at) / 8, sizeof word);
            uint32_t window = word >> first % 8;
            for (int v = 0; v < VECTORS; v++)
                code[v] += code[v] - ((lane_bit[v] & window) == lane_bit[v]);
        }
        for (int v = 0; v < VECTORS; v++) ((signed32 *)(codes + at))[v] = code[v];
    }
}

/* Turns a batch's codes into scale * code + shift - row offset. */
static void center(const Batch *batch, int32_t scale, int32_t shift, const int16_t *row_offsets) {
    int32_t *restrict values = batch->values;
    const uint32_t *rows = batch->rows;
    int64_t count = batch->count;
    for (int64_t i = 0; i < count; i++) values[i] = scale * values[i] + shift;
    if (!row_offsets) return;
    for (int64_t at = 0; at + 4 <= count; at += 4)
        for (int64_t i = at; i < at + 4; i++) values[i] -= row_offsets[rows[i]];
    for (int64_t i = count & ~3; i < count; i++) values[i] -= row_offsets[rows[i]];
}
