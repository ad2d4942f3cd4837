/* AND, OR, XOR and popcount of the bits of one node. */
#pragma once
#include "../simd/positions.h"

enum { LEAF_VECTORS = LEAF_WORDS / LANES64, NODE_VECTORS = NODE_WORDS / LANES64 };

static const uint64_t PURE_LEAVES[2][LEAF_WORDS]
    __attribute__((aligned(64))) = {{0}, {-1, -1, -1, -1, -1, -1, -1, -1}};

INLINE const uint64_t *leaf_words(const Leaves *leaves, int leaf) {
    uint64_t bit = 1ull << leaf;
    if (leaves->mixed & bit)
        return leaves->words + LEAF_WORDS * __builtin_popcountll(leaves->mixed & (bit - 1));
    return PURE_LEAVES[(leaves->full & bit) != 0];
}

/* The bits that differ from the one before them. */
INLINE vec64 edges_in(vec64 bits, positions16 *carried) {
    vec64 before = (vec64)lanes_before((positions16)bits, 4, carried);
    return bits ^ (bits << 1 | before >> 63);
}

INLINE void combine_with(int operation, Leaves a, Leaves b, uint64_t *words, Survey *out) {
    const unsigned ALL_LANES = (1 << LANES64) - 1;
    uint64_t full = 0, mixed = 0;
    vec64 ones = {0}, edges = {0};
    positions16 carried = {0};
    for (int leaf = 0; leaf < FANOUT; leaf++) {
        const vec64 *x = (const vec64 *)leaf_words(&a, leaf),
                    *y = (const vec64 *)leaf_words(&b, leaf);
        vec64 any = {0}, all = ~any;
        for (int part = 0; part < LEAF_VECTORS; part++) {
            vec64 bits = operation == AND  ? x[part] & y[part]
                         : operation == OR ? x[part] | y[part]
                                           : x[part] ^ y[part];
            ((vec64 *)words)[part] = bits;
            ones += popcount_lanes(bits);
            edges += popcount_lanes(edges_in(bits, &carried));
            any |= bits, all &= bits;
        }
        if (true_pairs((vec64)(all == UINT64_MAX)) == ALL_LANES)
            full |= 1ull << leaf;
        else if (true_pairs((vec64)(any != 0)))
            mixed |= 1ull << leaf, words += LEAF_WORDS;
    }
    int n_edges = sum_lanes(edges); /* odd if the last run ends with the node */
    *out = (Survey){full, mixed, sum_lanes(ones), n_edges + n_edges % 2};
}

/* Writes the mixed leaves of the AND, OR or XOR of two nodes, and surveys that result. `words` has
 * room for a whole node. */
static void combine_leaves(int operation, const Leaves *a, const Leaves *b, uint64_t *words,
                           Survey *out) {
    switch (operation) {
        case AND: combine_with(AND, *a, *b, words, out); break;
        case OR: combine_with(OR, *a, *b, words, out); break;
        default: combine_with(XOR, *a, *b, words, out);
    }
}

/* Writes a node's bits uncompressed. */
static void spread_leaves(const Leaves *leaves, uint64_t *words) {
    for (int leaf = 0; leaf < FANOUT; leaf++)
        memcpy(words + LEAF_WORDS * leaf, leaf_words(leaves, leaf), 8 * LEAF_WORDS);
}

/* Writes the positions of a node's ones, or of its edges, where these are too few for
 * `list_positions` to pay. The end of the node follows them, in case it is the last edge. */
static void list_sparse(const Leaves *leaves, int as_edges, uint16_t *out) {
    positions16 carried = {0};
    for (int first = 0; first < NODE_WORDS; first += 64) {
        uint64_t words[64], nonzero = 0;
        for (int at = 0; at < 64; at += LANES64) {
            const uint64_t *leaf = leaf_words(leaves, (first + at) / LEAF_WORDS);
            vec64 bits = *(const vec64 *)(leaf + at % LEAF_WORDS);
            if (as_edges) bits = edges_in(bits, &carried);
            *(vec64 *)(words + at) = bits;
            nonzero |= (uint64_t)true_pairs((vec64)(bits != 0)) << at;
        }
        for (; nonzero; nonzero &= nonzero - 1) {
            int at = __builtin_ctzll(nonzero);
            uint64_t word = words[at];
            uint16_t *to = out;
            out += __builtin_popcountll(word);
            do /* writing four, even if there are fewer, makes this loop predictable */
                for (int n = 0; n < 4; n++, word &= word - 1)
                    *to++ = 64 * (first + at) + __builtin_ctzll(word | 1ull << 63);
            while (word);
        }
    }
    *out = NODE_ROWS;
}

/* Writes the uncompressed bits of a list of positions. Neighbours often share a word and would wait
 * for each other, so eight distant parts of the list take turns. */
static void set_positions(const uint16_t *positions, int count, uint64_t *words) {
    memset(words, 0, 8 * NODE_WORDS);
    int64_t part = count / 8;
    for (int64_t i = 0; i < part; i++)
        for (int turn = 0; turn < 8; turn++) {
            uint64_t position = positions[turn * part + i];
            words[position / 64] |= 1ull << position % 64;
        }
    for (int64_t i = 8 * part; i < count; i++)
        words[positions[i] / 64] |= 1ull << positions[i] % 64;
}

/* `count_leaves` where every leaf is mixed, so that the operands are plain bit vectors. Carry-save
 * adders let one popcount serve eight vectors. */
INLINE int64_t count_all_mixed(const Leaves *operands, int64_t count) {
    vec64 ones = {0}, twos = {0}, fours = {0}, eights = {0};
    for (int at = 0; at < NODE_VECTORS; at += 8) {
        vec64 v[8];
        for (int i = 0; i < 8; i++) v[i] = ((const vec64 *)operands[0].words)[at + i];
        for (int64_t operand = 1; operand < count; operand++)
            for (int i = 0; i < 8; i++) v[i] &= ((const vec64 *)operands[operand].words)[at + i];
        eights += popcount_lanes(add_eight(&ones, &twos, &fours, v));
    }
    return sum_lanes(8 * eights + 4 * popcount_lanes(fours) + 2 * popcount_lanes(twos) +
                     popcount_lanes(ones));
}

/* The number of ones in the AND of `count` nodes. */
static int64_t count_leaves(const Leaves *operands, int64_t count) {
    uint64_t all_full = -1, all_mixed = -1, none_empty = -1;
    for (int64_t operand = 0; operand < count; operand++) {
        all_full &= operands[operand].full;
        all_mixed &= operands[operand].mixed;
        none_empty &= operands[operand].full | operands[operand].mixed;
    }
    if (all_mixed == UINT64_MAX) /* a constant lets the compiler unroll the commonest case */
        return count == 2 ? count_all_mixed(operands, 2) : count_all_mixed(operands, count);

    vec64 ones = {0};
    for (uint64_t left = none_empty & ~all_full; left; left &= left - 1) {
        vec64 v[LEAF_VECTORS];
        memset(v, 0xff, sizeof v);
        for (int64_t operand = 0; operand < count; operand++) {
            const vec64 *leaf =
                (const vec64 *)leaf_words(operands + operand, __builtin_ctzll(left));
            for (int part = 0; part < LEAF_VECTORS; part++) v[part] &= leaf[part];
        }
        for (int part = 0; part < LEAF_VECTORS; part++) ones += popcount_lanes(v[part]);
    }
    return LEAF_ROWS * __builtin_popcountll(all_full) + sum_lanes(ones);
}

/* The number of ones from bit `first` up to bit `stop`. It reads no byte outside that range. */
static int64_t count_bits(const uint8_t *bits, int64_t first, int64_t stop) {
    if (first >= stop) return 0;
    const uint8_t *at = bits + first / 8, *last = bits + (stop - 1) / 8;
    int64_t ones = __builtin_popcount(*last & 0xff >> (-stop & 7)) -
                   __builtin_popcount(*at & ((1 << first % 8) - 1));
    if (last - at >= VECTOR_BYTES) {
        vec64 lanes = {0};
        for (; last - at >= VECTOR_BYTES; at += VECTOR_BYTES)
            lanes += popcount_lanes(*(const vec64 *)at);
        ones += sum_lanes(lanes);
    }
    for (uint64_t word; last - at >= 8; at += 8) {
        memcpy(&word, at, sizeof word);
        ones += __builtin_popcountll(word);
    }
    for (; at < last; at++) ones += __builtin_popcount(*at);
    return ones;
}

/* Writes the positions of `a` whose bit is set in `b`. Returns the number kept. */
static int intersect_array_bitset(const uint16_t *a, int a_count, const Leaves *b, uint16_t *out) {
    int kept = 0;
    for (int i = 0; i < a_count; i++) {
        unsigned position = a[i];
        uint64_t word = b->mixed == UINT64_MAX
                            ? b->words[position / 64]
                            : leaf_words(b, position / LEAF_ROWS)[position / 64 % LEAF_WORDS];
        out[kept] = position;
        kept += word >> position % 64 & 1;
    }
    return kept;
}
