/* AND, OR, XOR and popcount within one node. */
#pragma once

enum { LEAF_VECTORS = LEAF_WORDS / LANES64, NODE_VECTORS = NODE_WORDS / LANES64 };

static const uint64_t PURE_LEAVES[2][LEAF_WORDS]
    __attribute__((aligned(64))) = {{0}, {-1, -1, -1, -1, -1, -1, -1, -1}};

INLINE const uint64_t *leaf_words(const Leaves *leaves, int leaf) {
    uint64_t bit = 1ull << leaf;
    if (leaves->mixed & bit)
        return leaves->words + LEAF_WORDS * __builtin_popcountll(leaves->mixed & (bit - 1));
    return PURE_LEAVES[(leaves->full & bit) != 0];
}

/* Surveys a node's bits. An edge is a bit that differs from the one before it, so words[-1] is read
 * and must be 0. */
static void survey(const uint64_t *words, Survey *out) {
    Survey found = {.edges = words[NODE_WORDS - 1] >> 63};
    vec64 edges = {0};
    for (int leaf = 0; leaf < FANOUT; leaf++) {
        vec64 ones = {0};
        for (int part = 0; part < LEAF_VECTORS; part++, words += LANES64) {
            vec64 bits = *(const vec64 *)words, before = *(const vec64 *)(words - 1);
            ones += popcount_lanes(bits);
            edges += popcount_lanes(bits ^ (bits << 1 | before >> 63));
        }
        uint64_t count = sum_lanes(ones);
        found.full |= (uint64_t)(count == LEAF_ROWS) << leaf;
        found.mixed |= (uint64_t)(count % LEAF_ROWS != 0) << leaf;
        found.count += count;
    }
    found.edges += sum_lanes(edges);
    *out = found;
}

static void combine(int operation, const Leaves *a, const Leaves *b, uint64_t *words) {
    vec64 *out = (vec64 *)words;
    for (int leaf = 0; leaf < FANOUT; leaf++) {
        const vec64 *x = (const vec64 *)leaf_words(a, leaf),
                    *y = (const vec64 *)leaf_words(b, leaf);
        for (int part = 0; part < LEAF_VECTORS; part++)
            *out++ = operation == AND  ? x[part] & y[part]
                     : operation == OR ? x[part] | y[part]
                                       : x[part] ^ y[part];
    }
}

/* `count_leaves` where every leaf is mixed, so that the operands are plain bit vectors. Carry-save
 * adders let one popcount serve eight vectors. */
static int64_t count_all_mixed(const Leaves *operands, int64_t count) {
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
    if (all_mixed == UINT64_MAX) return count_all_mixed(operands, count);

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

/* The next positions of an array container. Their spare top bit is set, so that a zero can mark
 * the lanes past the array's end. */
typedef struct {
    u16x8 low, high;
    int last;
} SixteenPositions;

INLINE SixteenPositions load_sixteen(const uint16_t *list, int left) {
    static const int16_t KEEP[32] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                     -1, -1, -1, -1, -1, -1, -1, -1};
    int count = left < 16 ? left : 16;
    const u16x8 *from = (const u16x8 *)list, *keep = (const u16x8 *)(KEEP + 16 - count);
    return (SixteenPositions){(from[0] | 0x8000) & keep[0], (from[1] | 0x8000) & keep[1],
                              list[count - 1]};
}

/* Intersects two sorted arrays of positions, sixteen against sixteen. Returns the number kept. */
static int intersect_arrays(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                       uint16_t *out) {
    int kept = 0;
    SixteenPositions x = load_sixteen(a, a_count), y = load_sixteen(b, b_count);
    for (;;) {
        unsigned found = members(x.low, y.low) | members(x.low, y.high);
        found |= (members(x.high, y.low) | members(x.high, y.high)) << 8;
        for (; found; found &= found - 1) out[kept++] = a[__builtin_ctz(found)];
        if (x.last <= y.last) {
            if ((a_count -= 16) <= 0) return kept;
            x = load_sixteen(a += 16, a_count);
        } else {
            if ((b_count -= 16) <= 0) return kept;
            y = load_sixteen(b += 16, b_count);
        }
    }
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
