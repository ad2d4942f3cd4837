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
    STEP_LOOKAHEAD = 4,
    GROUPED_ROWS = 2048, /* rows grouped by code at a time, so that they stay in cache */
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
static void unpack_group(const BitLayout *tile, BitSums *sums, uint16_t x) {
    uint8_t counts[BIT_TILE_CODES][BIT_TILE_COLUMNS];
    for (int term = 0; term < tile->codes; term++)
        for (int part = 0; part < WORD_VECTORS; part++)
            take_counts(counters_of(tile, sums, x)[term][part], counts[term] + part * VECTOR_BYTES);
    sums->steps[x] = 0;
    uint32_t (*to)[BIT_TILE_COLUMNS] = sums->of_codes;
    if (tile->codes == 1) {
        for (int j = 0; j < BIT_TILE_COLUMNS; j++) to[N][j] += counts[0][j];
        return;
    }
    uint16_t n[BIT_TILE_COLUMNS], y[BIT_TILE_COLUMNS], yy[BIT_TILE_COLUMNS];
    for (int j = 0; j < BIT_TILE_COLUMNS; j += LANES16) {
        unsigned16 power[3] = {0};
        for (int term = 0; term < tile->codes; term++)
            for (int p = 0; p < 3; p++)
                power[p] += tile->weights[term][p] * widen_bytes(counts[term] + j);
        *(unsigned16 *)(n + j) = power[0], *(unsigned16 *)(y + j) = power[1];
        *(unsigned16 *)(yy + j) = power[2];
    }
    for (int j = 0; j < BIT_TILE_COLUMNS; j++) {
        to[N][j] += n[j], to[X][j] += (uint16_t)(x * n[j]), to[XX][j] += (uint16_t)(x * x * n[j]);
        to[Y][j] += y[j], to[YY][j] += yy[j], to[XY][j] += (uint16_t)(x * y[j]);
    }
}

INLINE void prefetch_rows(const AdderStep *step, int first, int stop, int slices) {
    for (int i = first; i < stop; i++)
        for (int slice = 0; slice < BIT_TILE_SLICES; slice++)
            if (slice < slices) __builtin_prefetch(step->rows[i] + slice * WORD_BYTES);
}

static void run_steps(const BitLayout *tile, BitSums *sums, const AdderStep *step, int64_t count) {
    const int slices = tile->row_bytes / WORD_BYTES;
    const int share = (ADDER_ROWS - 1) / tile->codes + 1; /* rows to prefetch with each term */
    for (int ahead = 0; ahead < STEP_LOOKAHEAD && ahead < count; ahead++)
        prefetch_rows(step + ahead, 0, ADDER_ROWS, slices);
    for (; count > 0; count--, step++) {
        Counter *counter = counters_of(tile, sums, step->code);
        for (int term = 1; term <= tile->codes; term++, counter++) {
            const int first = (term - 1) * share, stop = first + share;
            if (count > STEP_LOOKAHEAD)
                prefetch_rows(step + STEP_LOOKAHEAD, first, stop < ADDER_ROWS ? stop : ADDER_ROWS,
                              slices);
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

INLINE void make_step(const BitLayout *tile, const uint32_t *rows, int code, AdderStep *step) {
    const uint8_t *words = tile->words;
    const uint32_t row_bytes = tile->row_bytes;
    for (int i = 0; i < ADDER_ROWS; i++) step->rows[i] = words + (uint64_t)rows[i] * row_bytes;
    step->code = code;
}

/* Adds a batch of rows, whose `values` are codes. `steps` is scratch space for all of those rows,
 * and for one more step for each code. */
static void add_bits(const BitLayout *tile, const Batch *batch, AdderStep *steps, BitSums *sums) {
    const uint32_t *rows = batch->rows;
    int32_t *codes = batch->values;
    const int64_t count = batch->count;
    *(signed32 *)(codes + count) = (signed32){0} - 1; /* no group takes the rows past the end */
    AdderStep *step = steps;
    for (int64_t first = 0; first < count; first += GROUPED_ROWS)
        for (int code = 0; code < tile->codes; code++) {
            const int64_t stop = first + GROUPED_ROWS < count ? first + GROUPED_ROWS : count;
            uint32_t group[GROUPED_ROWS + 2 * ADDER_ROWS], *next = group;
            memcpy(group, sums->waiting[code], sizeof *sums->waiting);
            uint32_t *end = group + sums->held[code];
            for (int64_t at = first; at < stop; at += LANES32)
                end += store_equal(end, *(const vec32 *)(rows + at), codes + at, code);
            for (; end - next >= ADDER_ROWS; next += ADDER_ROWS)
                make_step(tile, next, code, step++);
            memcpy(sums->waiting[code], next, sizeof *sums->waiting);
            sums->held[code] = end - next;
        }
    run_steps(tile, sums, steps, step - steps);
}

/* Adds the rows that are still waiting, and turns the sums of codes into sums of values. The totals
 * have a stride of BIT_TILE_COLUMNS. `sums` is left ready for another column. */
static void finish_bits(const BitLayout *tile, BitSums *sums, const Totals *to) {
    AdderStep steps[BIT_TILE_CODES], *step = steps;
    for (int code = 0; code < tile->codes; code++) {
        if (sums->held[code] == 0) continue;
        for (int i = sums->held[code]; i < ADDER_ROWS; i++) sums->waiting[code][i] = tile->blank;
        make_step(tile, sums->waiting[code], code, step++);
        sums->held[code] = 0;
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
}
