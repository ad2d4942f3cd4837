/* The engine's kernels as Cython sees them: their data, their constants and the function table. */
#pragma once
#include <stdint.h>

#include "../simd/sets.h"

enum {
    LEAF_ROWS = 512,
    LEAF_WORDS = LEAF_ROWS / 64,
    FANOUT = 64,
    NODE_ROWS = FANOUT * LEAF_ROWS,
    NODE_WORDS = NODE_ROWS / 64,
    SLACK = 64, /* elements that a kernel may read or write past the end of a list */

    BIT_TILE_COLUMNS = 512,
    WORD_BYTES = BIT_TILE_COLUMNS / 8,
    BIT_TILE_SLICES = 4, /* at most: the counters grow with the square of the codes */
    BIT_TILE_CODES = (1 << BIT_TILE_SLICES) - 1,
    ADDER_ROWS = 16,  /* rows added in one step */
    ADDER_LEVELS = 8, /* bits in a vertical counter, so that it unpacks to a byte */

    CELL_TILE_COLUMNS = 128,
    ABSENT_CELL = INT16_MIN,

    LABEL_STEP = 2, /* a label is twice a column, which an address can scale to 16 bytes */
};

/* The 64 children of a node. Those in neither mask are pure-0; the mixed ones are packed. */
typedef struct {
    uint64_t full, mixed;
    const uint64_t *words;
} Leaves;

/* What decides the form in which a node is stored. */
typedef struct {
    uint64_t full, mixed;
    int count, edges;
} Survey;

/* Rows of one node. Only the `live` leaves may have any, and only their words are set. */
typedef struct {
    uint64_t words[NODE_WORDS], live, padding[LEAF_WORDS - 1];
} Block;

/* The rows that may lie in a range of codes, and those of them that agree with its low and its high
 * end in the slices so far. Only the leaves `tied` have any of those, and only theirs are set. */
typedef struct {
    Block *kept;
    uint64_t *at_low, *at_high;
    uint64_t tied;
    int is_first; /* every kept row agrees with both ends, and neither is set */
} Ties;

enum { STEP_SLICES = 4 };

enum { AND, OR, XOR };
enum { EUCLIDEAN, MANHATTAN, CHEBYSHEV, HOBBIT };
enum { GROUP_ROWS = 8 }; /* whose distances are found at once */

/* The sums of a pair. A caller asks for the first 1, 4 or 6. */
enum { N, XX, YY, XY, X, Y, ALL_SUMS, ONLY_COUNT = XX, UP_TO_PRODUCTS = X };

/* ptree/reducer.pxd repeats those numbers, so that an outside reducer needs no header. */
#define CHECK_SUM_ORDER(n, xx, yy, xy, x, y, only_count, up_to_products, all_sums)              \
    do {                                                                                        \
        _Static_assert(+n == N && +xx == XX && +yy == YY && +xy == XY && +x == X && +y == Y &&  \
                           +only_count == ONLY_COUNT && +up_to_products == UP_TO_PRODUCTS &&    \
                           +all_sums == ALL_SUMS,                                               \
                       "ptree/reducer.pxd and kernels.h number the sums differently");          \
    } while (0)

/* Rows of one column, with its values there. Both lists have SLACK to spare. */
typedef struct {
    uint32_t *rows;
    int32_t *values;
    int64_t count;
} Batch;

/* Where kernels add: sum s of the pair with the tile's j-th column is at[s * stride + j]. */
typedef struct {
    double *at;
    int64_t stride;
    int n_sums;
} Totals;

/* For each row, a 512-bit word for each slice of code + 1, which is 0 where a column is absent.
 * Column 64 t + b is bit t of byte b. The row `blank` is all zeros. A value is
 * shift + scale * code, and weights[m - 1] is what a count of term m adds to n, y and yy. */
typedef struct {
    const uint8_t *words;
    int64_t row_bytes;
    uint32_t blank;
    int codes;
    double scale, shift;
    uint16_t weights[BIT_TILE_CODES][3];
} BitTile;

/* Rows in which the walked column has one code. */
typedef struct {
    const uint8_t *rows[ADDER_ROWS];
    int code;
} AdderStep;

/* A walked column's sums with a BitTile so far. It starts as zeros, and ends with a counter of
 * ADDER_LEVELS words for each code and term. */
typedef struct {
    uint32_t of_codes[ALL_SUMS][BIT_TILE_COLUMNS];
    const uint8_t *waiting[BIT_TILE_CODES][ADDER_ROWS]; /* rows that do not yet fill a step */
    uint64_t held;                                      /* how many: four bits for each code */
    uint8_t steps[WORD_BYTES - 8]; /* for each code, since it was last unpacked */
    uint8_t counters[];
} BitSums;

/* For each row, a 16-bit cell a column. The row `blank` is all ABSENT_CELL. The products of
 * `safe_rows` rows, which is at least 8, fit in 31 bits. */
typedef struct {
    const int16_t *cells;
    uint32_t blank;
    int n_sums;
    int64_t safe_rows;
} CellTile;

/* A walked column's sums with a CellTile so far. It starts as zeros. */
typedef struct {
    int64_t rows, padding[7];
    uint32_t counters[ALL_SUMS * CELL_TILE_COLUMNS];
    double totals[ALL_SUMS][CELL_TILE_COLUMNS];
} CellSums;

/* For each row, its entries in column order: a label in 16 bits, and the value above it. */
typedef struct {
    const int64_t *starts;
    const uint32_t *entries;
    int64_t stride; /* of counters and totals: the width, with SLACK */
    int width, n_sums;
} ListTile;

typedef struct {
    void (*survey)(const uint64_t *words, Survey *out);
    void (*combine)(int operation, const Leaves *a, const Leaves *b, uint64_t *words);
    int64_t (*count_leaves)(const Leaves *operands, int64_t count);
    int (*keep_listed)(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                       uint16_t *out);
    int (*keep_set)(const uint16_t *a, int a_count, const Leaves *b, uint16_t *out);

    void (*split)(const Block *rows, const Leaves *by, Block *zeros, Block *ones);
    void (*narrow)(Ties *ties, const Leaves *slices, unsigned low, unsigned high);
    void (*keep_above)(Block *rows, const Leaves *xs, const Leaves *ys, int bits, uint64_t ties);
    void (*fetch)(const Leaves *of, uint64_t live);
    void (*unite)(Block *into, const Block *more);
    int64_t (*count_within)(const Block *rows, const Leaves *of);
    void (*pack_slice)(const uint32_t *codes, int bit, uint64_t *words);
    void (*turn)(const Leaves *slices, int width, uint64_t live, void *codes);
    int64_t (*count_packed)(const uint64_t *leaves, const int32_t *places, int64_t count,
                            const uint64_t *vector);
    int64_t (*keep_packed)(const uint64_t *leaves, const int32_t *places, int64_t count,
                           const uint64_t *vector, uint64_t *out, int32_t *out_places);
    uint64_t (*measure)(const double *word, uint64_t rows, const double *point, int64_t bands,
                        int metric, double bound, double *out);

    int (*list_rows)(const Leaves *leaves, uint32_t first_row, uint32_t *rows);
    void (*widen_rows)(const uint16_t *positions, int count, uint32_t first_row, uint32_t *rows);
    void (*unpack_codes)(const uint8_t *slices, int64_t stride, int bits, int64_t first,
                         int64_t count, int32_t *codes);
    void (*center)(const Batch *batch, int32_t scale, int32_t shift, const int16_t *row_offsets);

    void (*add_bits)(const BitTile *tile, const Batch *batch, AdderStep *steps, BitSums *sums);
    void (*finish_bits)(const BitTile *tile, BitSums *sums, const Totals *to);
    void (*add_cells)(const CellTile *tile, const Batch *batch, CellSums *sums);
    void (*spill_cells)(const CellTile *tile, CellSums *sums);
    void (*add_lists)(const ListTile *tile, const Batch *batch, int columns, int32_t *counters);
    void (*spill_lists)(const ListTile *tile, int columns, int32_t *counters, double *totals);
    int (*collect_lists)(const ListTile *tile, const Batch *batch, int columns, int min_count,
                         int32_t *counters, int32_t *partners, double *totals);
} Kernels;

DECLARE_TABLES(Kernels)
