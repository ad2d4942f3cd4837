/* AND, OR, XOR and popcount within one node. */
#pragma once

enum { LEAF_VECTORS = LEAF_WORDS / LANES64, NODE_VECTORS = NODE_WORDS / LANES64 };

INLINE const uint64_t *leaf_words(const Leaves *leaves, int leaf) {
    static const uint64_t PURE[2][LEAF_WORDS] = {{0}, {-1, -1, -1, -1, -1, -1, -1, -1}};
    uint64_t bit = 1ull << leaf;
    if (leaves->mixed & bit)
        return leaves->words + LEAF_WORDS * __builtin_popcountll(leaves->mixed & (bit - 1));
    return PURE[(leaves->full & bit) != 0];
}

/* words[-1] must be 0: an edge is a bit that differs from the one before it. */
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
        const vec64 *x = (const vec64 *)leaf_words(a, leaf), *y = (const vec64 *)leaf_words(b, leaf);
        for (int part = 0; part < LEAF_VECTORS; part++)
            *out++ = operation == AND  ? x[part] & y[part]
                     : operation == OR ? x[part] | y[part]
                                       : x[part] ^ y[part];
    }
}

/* Every leaf is mixed, so the operands are plain bit vectors. Carry-save adders fold eight
 * vectors into one popcount. */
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
            const vec64 *leaf = (const vec64 *)leaf_words(operands + operand, __builtin_ctzll(left));
            for (int part = 0; part < LEAF_VECTORS; part++) v[part] &= leaf[part];
        }
        for (int part = 0; part < LEAF_VECTORS; part++) ones += popcount_lanes(v[part]);
    }
    return LEAF_ROWS * __builtin_popcountll(all_full) + sum_lanes(ones);
}

/* Eight positions with their spare top bit set, and zeros for those past the list's end. */
INLINE u16x8 load_positions(const uint16_t *list, int left) {
    const VECTOR_OF(int16_t, 16) lane = {0, 1, 2, 3, 4, 5, 6, 7};
    return (*(const u16x8 *)list | 0x8000) & (u16x8)(lane < (int16_t)left);
}

/* The positions of `a` that are in `b`, compared sixteen against sixteen. */
static int keep_listed(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                       uint16_t *out) {
    int kept = 0;
    while (a_count > 0 && b_count > 0) {
        u16x8 a0 = load_positions(a, a_count), a1 = load_positions(a + 8, a_count - 8);
        u16x8 b0 = load_positions(b, b_count), b1 = load_positions(b + 8, b_count - 8);
        unsigned found = members(a0, b0) | members(a0, b1);
        found |= (members(a1, b0) | members(a1, b1)) << 8;
        for (; found; found &= found - 1) out[kept++] = a[__builtin_ctz(found)];

        int a_last = a[(a_count < 16 ? a_count : 16) - 1];
        int b_last = b[(b_count < 16 ? b_count : 16) - 1];
        int a_step = 16 * (a_last <= b_last), b_step = 16 * (b_last <= a_last);
        a += a_step, a_count -= a_step;
        b += b_step, b_count -= b_step;
    }
    return kept;
}

/* The positions of `a` whose bit is set in `b`. */
static int keep_set(const uint16_t *a, int a_count, const Leaves *b, uint16_t *out) {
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
