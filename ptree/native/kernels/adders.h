/* Pair sums by bit-sliced adders: root counts against 512 columns at once.
 *
 * The scanned column's rows are grouped by their code. For each group, the tile's words in those
 * rows are added into vertical counters, which keep bit k of all 512 counts in their k-th word.
 * That gives count(group & P_a & P_b ...) for every column of the tile, where P_a, P_b ... are its
 * slices. Term m is the AND of the slices whose bits are set in m, and each pair sum is a weighted
 * total of the terms' counts. */
#pragma once

enum {
    WORD_VECTORS = WORD_BYTES / VECTOR_BYTES,
    MAX_STEPS = 255 / ADDER_ROWS, /* between unpackings, so that a count fits a byte */
    STEP_LOOKAHEAD = 2,
};

typedef vec64 Counter[WORD_VECTORS][ADDER_LEVELS];

INLINE Counter *counters_of(const BitLayout *tile, BitSums *sums, int code) {
    return (Counter *)sums->counters + code * tile->codes;
}

/* Adds one term of ADDER_ROWS rows to its counter. `slices` is the number of bits set in `term`. */
INLINE void add_term(Counter counter, const uint8_t *const *row, int term, int slices) {
    int64_t at[BIT_TILE_SLICES];
    for (int s = 0; s < slices; s++, term &= term - 1) at[s] = __builtin_ctz(term) * WORD_BYTES;
#pragma GCC unroll 1
    for (int part = 0; part < WORD_VECTORS; part++) {
        vec64 *level = counter[part], ones = level[0], twos = level[1], fours = level[2], eights[2];
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            vec64 v[8];
            for (int i = 0; i < 8; i++) {
                v[i] = *(const vec64 *)(row[8 * half + i] + at[0]);
                for (int s = 1; s < slices; s++)
                    v[i] &= *(const vec64 *)(row[8 * half + i] + at[s]);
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
        for (int s = 0; s < slices; s++) at[s] += VECTOR_BYTES;
    }
}

/* Empties a vertical counter into one byte a column. It transposes 8 x 8 bits in every byte, after
 * which level t holds the counts of the columns that were at bit t. */
INLINE void take_counts(vec64 *level, uint8_t *counts) {
    static const uint64_t MASKS[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    vec64 v[ADDER_LEVELS];
    for (int t = 0; t < ADDER_LEVELS; t++) v[t] = level[t], level[t] = (vec64){0};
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

/* Empties the counters of the group in which the scanned column's code is `x` into `of_codes`. */
static void unpack_group(const BitLayout *tile, BitSums *sums, uint32_t x) {
    uint16_t n[BIT_TILE_COLUMNS] = {0}, y[BIT_TILE_COLUMNS] = {0}, yy[BIT_TILE_COLUMNS] = {0};
    for (int term = 0; term < tile->codes; term++) {
        uint8_t counts[BIT_TILE_COLUMNS];
        for (int part = 0; part < WORD_VECTORS; part++)
            take_counts(counters_of(tile, sums, x)[term][part], counts + part * VECTOR_BYTES);
        const uint16_t *weight = tile->weights[term];
        for (int j = 0; j < BIT_TILE_COLUMNS; j++) {
            n[j] += weight[0] * counts[j];
            y[j] += weight[1] * counts[j];
            yy[j] += weight[2] * counts[j];
        }
    }
    sums->steps[x] = 0;
    uint32_t (*to)[BIT_TILE_COLUMNS] = sums->of_codes;
    for (int j = 0; j < BIT_TILE_COLUMNS; j++) to[N][j] += n[j];
    if (tile->codes == 1) return;
    for (int j = 0; j < BIT_TILE_COLUMNS; j++) {
        to[X][j] += (uint16_t)(x * n[j]), to[XX][j] += (uint16_t)(x * x * n[j]);
        to[Y][j] += y[j], to[YY][j] += yy[j], to[XY][j] += (uint16_t)(x * y[j]);
    }
}

INLINE void prefetch_slice(const AdderStep *step, int64_t slice) {
    for (int i = 0; i < ADDER_ROWS; i++) __builtin_prefetch(step->rows[i] + slice * WORD_BYTES);
}

static void run_steps(const BitLayout *tile, BitSums *sums, const AdderStep *step, int64_t count) {
    const int slices = tile->row_bytes / WORD_BYTES;
    for (int ahead = 0; ahead < STEP_LOOKAHEAD && ahead < count; ahead++)
        for (int slice = 0; slice < slices; slice++) prefetch_slice(step + ahead, slice);
    for (; count > 0; count--, step++) {
        Counter *counter = counters_of(tile, sums, step->code);
        for (int term = 1; term <= tile->codes; term++, counter++) {
            if (term <= slices && count > STEP_LOOKAHEAD)
                prefetch_slice(step + STEP_LOOKAHEAD, term - 1);
            switch (__builtin_popcount(term)) {
                case 1: add_term(*counter, step->rows, term, 1); break;
                case 2: add_term(*counter, step->rows, term, 2); break;
                case 3: add_term(*counter, step->rows, term, 3); break;
                default: add_term(*counter, step->rows, term, 4);
            }
        }
        if (++sums->steps[step->code] == MAX_STEPS) unpack_group(tile, sums, step->code);
    }
}

/* Adds a batch of rows, whose `values` are codes. `steps` is scratch space for all of those rows,
 * and for one more step for each code. */
static void add_bits(const BitLayout *tile, const Batch *batch, AdderStep *steps, BitSums *sums) {
    const uint32_t *rows = batch->rows;
    const int32_t *codes = batch->values;
    const uint8_t *words = tile->words;
    const int64_t count = batch->count, row_bytes = tile->row_bytes;
    uint64_t held = sums->held;
    AdderStep *step = steps;
    for (int64_t i = 0; i < count; i++) {
        int64_t code = codes[i], slot = held >> 4 * code & 15;
        sums->waiting[code][slot] = words + rows[i] * row_bytes;
        held += 1ull << 4 * code;
        if (slot == ADDER_ROWS - 1) {
            held -= 16ull << 4 * code;
            memcpy(step->rows, sums->waiting[code], sizeof step->rows);
            step++->code = code;
        }
    }
    sums->held = held;
    run_steps(tile, sums, steps, step - steps);
}

/* Adds the rows that are still waiting, and turns the sums of codes into sums of values. The totals
 * have a stride of BIT_TILE_COLUMNS. `sums` is left ready for another column. */
static void finish_bits(const BitLayout *tile, BitSums *sums, const Totals *to) {
    const uint8_t *blank = tile->words + tile->blank * tile->row_bytes;
    AdderStep steps[BIT_TILE_CODES], *step = steps;
    for (int code = 0; code < tile->codes; code++) {
        int held = sums->held >> 4 * code & 15;
        if (held == 0) continue;
        for (int i = 0; i < ADDER_ROWS; i++)
            step->rows[i] = i < held ? sums->waiting[code][i] : blank;
        step++->code = code;
    }
    run_steps(tile, sums, steps, step - steps);
    for (int code = 0; code < tile->codes; code++)
        if (sums->steps[code]) unpack_group(tile, sums, code);

    const int32_t (*of)[BIT_TILE_COLUMNS] = (const void *)sums->of_codes;
    double (*restrict total)[BIT_TILE_COLUMNS] = (void *)to->at;
    for (int j = 0; j < BIT_TILE_COLUMNS; j++) total[N][j] = of[N][j];
    const double scale = tile->scale, shift = tile->shift;
    for (int j = 0; to->n_sums != ONLY_COUNT && j < BIT_TILE_COLUMNS; j++) {
        double shifts = shift * of[N][j], x = scale * of[X][j], y = scale * of[Y][j];
        total[X][j] = x + shifts, total[Y][j] = y + shifts;
        total[XX][j] = scale * scale * of[XX][j] + shift * (x + x + shifts);
        total[YY][j] = scale * scale * of[YY][j] + shift * (y + y + shifts);
        total[XY][j] = scale * scale * of[XY][j] + shift * (x + y + shifts);
    }
    memset(sums->of_codes, 0, (tile->codes == 1 ? 1 : ALL_SUMS) * sizeof *sums->of_codes);
    sums->held = 0;
}
