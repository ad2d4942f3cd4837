/* Decoding trees into arrays of rows, and packed slices into arrays of values. */
#pragma once
#include "algebra.h"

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
        uint16_t first = leaf * LEAF_ROWS;
        for (int at = 0; at < LEAF_WORDS; at++, first += 64) {
            uint64_t word = words[at];
            store_positions(out, word, first);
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
