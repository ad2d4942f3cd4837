/* Pair sums by bit-sliced adders: root counts against 512 columns at once.
 *
 * The walked column's rows are grouped by value. For each group, vertical counters add up the
 * rows' words, which gives count(group & P_a & P_b) for every column of the tile and every pair
 * of its slices. The sums are those counts, weighted. */
#pragma once

enum {
    WORD_BYTES = BIT_TILE_COLUMNS / 8,
    WORD_VECTORS = WORD_BYTES / VECTOR_BYTES,
    ADDER_ROWS = 16,   /* rows added in one step */
    ADDER_LEVELS = 8,  /* bits in a counter, so that it unpacks to a byte */
    ADDER_STEPS = 15,  /* steps that cannot overflow it */
    MAX_TERMS = 1 + BIT_TILE_SLICES * (BIT_TILE_SLICES + 1) / 2,
};

/* The AND of two of a row's words, and what each of its ones adds to y and to y squared. */
typedef struct {
    int a, b;
    double y, yy;
} Term;

/* Presence comes first, so that term 0 counts the rows. */
static int list_terms(const BitTile *tile, Term *terms) {
    int count = 0;
    terms[count++] = (Term){0, 0, tile->shift, tile->shift * tile->shift};
    for (int a = 0; a < tile->slices; a++) {
        double weight = tile->scale * (1 << a);
        terms[count++] = (Term){a + 1, a + 1, weight, weight * (weight + 2 * tile->shift)};
        for (int b = 0; b < a && (1 << a) + (1 << b) <= tile->top_code; b++)
            terms[count++] = (Term){a + 1, b + 1, 0, 2 * weight * tile->scale * (1 << b)};
    }
    return count;
}

INLINE void add_sixteen(vec64 *level, const uint8_t *const *row, int64_t a, int64_t b, int single) {
    vec64 ones = level[0], twos = level[1], fours = level[2], eights[2];
    for (int half = 0; half < 2; half++) {
        vec64 v[8];
        for (int i = 0; i < 8; i++) {
            v[i] = *(const vec64 *)(row[8 * half + i] + a);
            if (!single) v[i] &= *(const vec64 *)(row[8 * half + i] + b);
        }
        eights[half] = add_eight(&ones, &twos, &fours, v);
    }
    level[0] = ones, level[1] = twos, level[2] = fours;
    vec64 carry = carry_save(&level[3], eights[0], eights[1]);
    for (int up = 4; up < ADDER_LEVELS; up++) {
        vec64 before = level[up];
        level[up] = before ^ carry;
        carry &= before;
    }
}

/* Transposes 8 x 8 bits in every byte, after which level t holds the counts of bit t's columns. */
INLINE void unpack_counter(const vec64 *level, uint8_t *counts) {
    static const uint64_t MASKS[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    vec64 v[ADDER_LEVELS];
    for (int t = 0; t < ADDER_LEVELS; t++) v[t] = level[t];
#pragma GCC unroll 3
    for (int round = 0; round < 3; round++)
#pragma GCC unroll 8
        for (int t = 0; t < ADDER_LEVELS; t++) {
            int gap = 1 << round;
            if (t & gap) continue;
            vec64 differ = ((v[t] >> gap) ^ v[t + gap]) & MASKS[round];
            v[t + gap] ^= differ;
            v[t] ^= differ << gap;
        }
    for (int t = 0; t < ADDER_LEVELS; t++) *(vec64 *)(counts + t * WORD_BYTES) = v[t];
}

/* `rows` is padded with blanks to whole steps, and readable two steps further. */
static void count_terms(const BitTile *tile, const Term *terms, int term_count,
                        const uint32_t *rows, int64_t count,
                        uint16_t counts[][BIT_TILE_COLUMNS]) {
    const int words = tile->slices + 1;
    const int64_t stride = words * WORD_BYTES;
    memset(counts, 0, term_count * sizeof *counts);
    for (int64_t at = 0; at < count;) {
        vec64 levels[MAX_TERMS][WORD_VECTORS][ADDER_LEVELS] __attribute__((aligned(64)));
        memset(levels, 0, term_count * sizeof *levels);
        for (int step = 0; step < ADDER_STEPS && at < count; step++, at += ADDER_ROWS) {
            const uint8_t *row[ADDER_ROWS], *ahead[ADDER_ROWS];
            for (int i = 0; i < ADDER_ROWS; i++) {
                row[i] = tile->words + rows[at + i] * stride;
                ahead[i] = tile->words + rows[at + 2 * ADDER_ROWS + i] * stride;
            }
            for (int term = 0; term < term_count; term++) {
                if (term < words)
                    for (int i = 0; i < ADDER_ROWS; i++)
                        __builtin_prefetch(ahead[i] + term * WORD_BYTES);
                int64_t a = terms[term].a * WORD_BYTES, b = terms[term].b * WORD_BYTES;
                for (int part = 0; part < WORD_VECTORS; part++) {
                    int64_t in = part * VECTOR_BYTES;
                    if (a == b) add_sixteen(levels[term][part], row, a + in, 0, 1);
                    else add_sixteen(levels[term][part], row, a + in, b + in, 0);
                }
            }
        }
        for (int term = 0; term < term_count; term++) {
            uint8_t bytes[BIT_TILE_COLUMNS];
            for (int part = 0; part < WORD_VECTORS; part++)
                unpack_counter(levels[term][part], bytes + part * VECTOR_BYTES);
            for (int j = 0; j < BIT_TILE_COLUMNS; j++) counts[term][j] += bytes[j];
        }
    }
}

INLINE void add_scaled(double *restrict to, double weight, const double *restrict from) {
    for (int j = 0; j < BIT_TILE_COLUMNS; j++) to[j] += weight * from[j];
}

/* Adds the sums of a group of rows in which the walked column is x. */
static void weigh_terms(const Term *terms, int term_count, uint16_t counts[][BIT_TILE_COLUMNS],
                        double x, const Totals *to) {
    double n[BIT_TILE_COLUMNS], y[BIT_TILE_COLUMNS], *restrict yy = to->at + YY * to->stride;
    for (int j = 0; j < BIT_TILE_COLUMNS; j++) n[j] = counts[0][j];
    add_scaled(to->at + N * to->stride, 1, n);
    if (to->wanted == ONLY_COUNT) return;

    memset(y, 0, sizeof y);
    for (int term = 0; term < term_count; term++) {
        double y_weight = terms[term].y, yy_weight = terms[term].yy;
        for (int j = 0; j < BIT_TILE_COLUMNS; j++) {
            y[j] += y_weight * counts[term][j];
            yy[j] += yy_weight * counts[term][j];
        }
    }
    add_scaled(to->at + XX * to->stride, x * x, n);
    add_scaled(to->at + XY * to->stride, x, y);
    if (to->wanted == UP_TO_PRODUCTS) return;
    add_scaled(to->at + X * to->stride, x, n);
    add_scaled(to->at + Y * to->stride, 1, y);
}

/* The batch holds codes, fewer than 65,536. `scratch` has room for all of it for each code. */
static void add_bits(const BitTile *tile, const Batch *batch, uint32_t *scratch, const Totals *to) {
    Term terms[MAX_TERMS];
    int term_count = list_terms(tile, terms);

    uint32_t *group[1 << BIT_TILE_SLICES], *end[1 << BIT_TILE_SLICES];
    int64_t count = batch->count;
    if (tile->slices == 0) {
        group[0] = batch->rows, end[0] = batch->rows + count;
    } else {
        for (int code = 0; code <= tile->top_code; code++)
            group[code] = end[code] = scratch + code * (count + SLACK);
        const uint32_t *rows = batch->rows;
        const int32_t *codes = batch->values;
        for (int64_t i = 0; i < count; i++) *end[codes[i]]++ = rows[i];
    }

    for (int code = 0; code <= tile->top_code; code++) {
        if (end[code] == group[code]) continue;
        for (int i = 0; i < 3 * ADDER_ROWS; i++) end[code][i] = tile->blank;
        uint16_t counts[MAX_TERMS][BIT_TILE_COLUMNS];
        count_terms(tile, terms, term_count, group[code], end[code] - group[code], counts);
        weigh_terms(terms, term_count, counts, tile->shift + tile->scale * code, to);
    }
}
