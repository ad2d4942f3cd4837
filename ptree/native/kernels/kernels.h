/* What Cython sees of the engine's SIMD kernels: their constants, their arguments and the table of
 * functions. Each kernel is described where it is defined. */
#pragma once
#include <stdint.h>

#include "../simd/sets.h"

enum {
    LEAF_ROWS = 512,
    LEAF_WORDS = LEAF_ROWS / 64,
    FANOUT = 64,
    NODE_ROWS = FANOUT * LEAF_ROWS,
    NODE_WORDS = NODE_ROWS / 64,
    SLACK = 64, /* elements that a kernel may read or write past the end of an array */
    MAX_MERGED = 4096, /* positions or edges in two lists that a kernel merges */

    BIT_TILE_COLUMNS = 512,
    WORD_BYTES = BIT_TILE_COLUMNS / 8, /* in a tile word, which has one bit for each column */
    BIT_TILE_SLICES = 4, /* no more, as the counters grow with the square of the codes */
    BIT_TILE_CODES = (1 << BIT_TILE_SLICES) - 1,
    ADDER_ROWS = 16,  /* rows added in one step */
    ADDER_LEVELS = 8, /* bits in a vertical counter, so that each count fits a byte */

    LINE_BYTES = 64,
    LINE_WORDS16 = LINE_BYTES / 2,
    CODES_PER_WORD = 4, /* in a packed tile */
    ABSENT_VALUE = INT16_MIN,

    /* A sparse tile labels its j-th column 2 j. A pair's counters take 16 bytes, and x86 addressing
     * can multiply an index by 8 but not by 16. */
    LABEL_STEP = 2,
};

/* The 64 leaves of a node. The masks mark those that are all ones and those that are mixed; the
 * rest are all zeros. `words` has the bits of the mixed leaves only, one leaf after another. */
typedef struct {
    uint64_t full, mixed;
    const uint64_t *words;
} Leaves;

/* The statistics from which a node's container is chosen: its leaf masks, its number of ones, and
 * its number of edges, which are the beginnings and ends of runs of ones. */
typedef struct {
    uint64_t full, mixed;
    int count, edges;
} Survey;

/* A set of rows within one node, as an uncompressed bitmap. Leaves outside the mask `live` are
 * empty, and their words are undefined. */
typedef struct {
    uint64_t words[NODE_WORDS], live, padding[LEAF_WORDS - 1];
} Block;

/* One step of a circuit, whose wires each hold a bit for the rows of a few leaves.
 *
 *   ADD_AND    adds the bits (a AND b), c and d, and gives their `sum` and `carry`
 *   ADD_NAND   does the same with NOT (a AND b)
 *   READ       copies input number c to the wire `sum`
 *   WRITE      copies (a AND b) to output number c */
typedef struct {
    int32_t kind, a, b, c, d, sum, carry;
} Gate;

enum { ADD_AND, ADD_NAND, READ, WRITE };
/* The wires of constant zeros and ones, of a result that nothing reads, and, as a gate's d, of the
 * last adder's carry, which is still in registers. */
enum { LOW, HIGH, UNUSED, HELD, FIRST_WIRE };
enum { MAX_WIRE_WORDS = 64 };

/* A circuit, and one task's memory for it: a slot and a pointer for each wire, and the words of a
 * node for each output. */
typedef struct {
    const Gate *gates;
    int64_t n_gates;
    uint64_t *slots, **wires, **outputs;
} Wiring;

enum { AND, OR, XOR };
enum { EUCLIDEAN, MANHATTAN, CHEBYSHEV, HOBBIT };
enum { GROUP_ROWS = 16 };   /* training rows in the smallest part of a k-d tree */
enum { BATCH_POINTS = 32 }; /* points that are searched for together */

/* Training rows in k-d order, in groups of GROUP_ROWS. A run of groups splits in the middle, and
 * split g lies before group g. Box 0 holds every row, and boxes 2 g and 2 g + 1 hold the halves of
 * split g. A box is the lowest value of each band, followed by the highest. */
typedef struct {
    const double *rows, *boxes, *split_values;
    const int32_t *split_bands;
    int64_t n_rows, bands;
} KdTree;

/* A training row, and a bit for each point of a batch that has it as a neighbour. */
typedef struct {
    int64_t row;
    uint64_t points;
} Neighbor;

/* A search for the neighbours of BATCH_POINTS points, which are laid out band by band. `smallest`
 * has room for k distances for each point, and `found` for every training row. */
typedef struct {
    double *points, *smallest;
    Neighbor *found;
    int64_t k;
    int metric;
} BatchSearch;

/* The sums of a pair of columns. A caller asks for the first 1, 4 or 6 of them. */
enum { N, XX, YY, XY, X, Y, ALL_SUMS, ONLY_COUNT = XX, UP_TO_PRODUCTS = X };

/* ptree/reducer.pxd repeats those numbers, so that an outside reducer needs no header. */
#define CHECK_SUM_ORDER(n, xx, yy, xy, x, y, only_count, up_to_products, all_sums)              \
    do {                                                                                        \
        _Static_assert(+n == N && +xx == XX && +yy == YY && +xy == XY && +x == X && +y == Y &&  \
                           +only_count == ONLY_COUNT && +up_to_products == UP_TO_PRODUCTS &&    \
                           +all_sums == ALL_SUMS,                                               \
                       "ptree/reducer.pxd and kernels.h number the sums differently");          \
    } while (0)

/* Some rows of one column, and its values in them. Both arrays have SLACK elements to spare. */
typedef struct {
    uint32_t *rows;
    int32_t *values;
    int64_t count;
} Batch;

/* The output of a kernel. Sum s of the pair with the tile's j-th column is at[s * stride + j]. */
typedef struct {
    double *at;
    int64_t stride;
    int n_sums;
} Totals;

/* A bit-sliced tile. It stores code + 1, so that 0 can mean that a column has no value in a row.
 * Each row has one 512-bit word for each bit of that number, in which column 64 t + b is bit t of
 * byte b. The row `blank` is all zeros. A code stands for the value shift + scale * code.
 * weights[m - 1] is what each row counted in term m adds to n, y and yy: see adders.h. */
typedef struct {
    const uint8_t *words;
    int64_t row_bytes;
    uint32_t blank;
    int codes;
    double scale, shift;
    uint16_t weights[BIT_TILE_CODES][3];
} BitLayout;

/* The tile rows that one step adds up. The scanned column has the same code in all of them. */
typedef struct {
    const uint8_t *rows[ADDER_ROWS];
    int code;
} AdderStep;

/* A scanned column's running sums with a bit-sliced tile, which must be zeroed before first use.
 * `counters` has a vertical counter of ADDER_LEVELS words for each code and term. */
typedef struct {
    uint32_t of_codes[ALL_SUMS][BIT_TILE_COLUMNS];
    uint32_t waiting[BIT_TILE_CODES][ADDER_ROWS]; /* rows that do not yet fill a step */
    uint8_t held[WORD_BYTES / 2];                 /* for each code, their number */
    uint8_t steps[WORD_BYTES / 2];                /* and the steps since its last unpacking */
    uint8_t counters[];
} BitSums;

/* A tile for multiply-add, whose rows are whole cache lines of 16-bit words. A word has one value,
 * or ABSENT_VALUE. With `is_packed` it has four codes + 1, or zeros, and a cell c of column j
 * stands for scale * c + shifts[j] - row_offsets[row], modulo 2^16.
 *
 * Of the columns in a line, number 32 k + 16 h + 4 q + r is cell k of word 8 q + 4 h + r, so that
 * interleaving two rows puts the columns in order. The row `blank` has no values. A sum of products
 * over `safe_rows` rows, which is at least 8, fits in 31 bits. */
typedef struct {
    const uint8_t *cells;
    int64_t row_bytes, safe_rows;
    uint32_t blank;
    int n_sums, is_packed;
    int width; /* the columns that a row has room for */
    uint16_t scale;
    const int16_t (*shifts)[2]; /* each twice, for a pair of rows */
    const int16_t *row_offsets; /* with one for the blank row; or NULL */
} ProductLayout;

/* A scanned column's running sums with such a tile, which must be zeroed before first use. There
 * are `n_sums * width` counters, and then as many totals in doubles, with a stride of `width`. */
typedef struct {
    int64_t rows, padding[7];
    int32_t counters[];
} ProductSums;

/* A sparse tile, in CSR form. A row's entries are in column order. Each has its column's label in
 * the low 16 bits, and its value in the high 16. */
typedef struct {
    const int64_t *indptr;
    const uint32_t *entries;
    int64_t stride; /* between two sums in the counters and totals: the width, plus SLACK */
    int width, n_sums;
} SparseLayout;

typedef struct {
    void (*combine_leaves)(int operation, const Leaves *a, const Leaves *b, uint64_t *words,
                           Survey *out);
    void (*spread_leaves)(const Leaves *leaves, uint64_t *words);
    void (*list_sparse)(const Leaves *leaves, int as_edges, uint16_t *out);
    void (*set_positions)(const uint16_t *positions, int count, uint64_t *words);
    int64_t (*count_leaves)(const Leaves *operands, int64_t count);
    int64_t (*count_bits)(const uint8_t *bits, int64_t first, int64_t stop);
    int (*intersect_arrays)(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                       uint16_t *out);
    int (*intersect_array_bitset)(const uint16_t *a, int a_count, const Leaves *b, uint16_t *out);
    void (*survey_array)(const uint16_t *positions, int count, int *runs, int *leaves);
    int (*merge_arrays)(int operation, const uint16_t *a, int a_count, const uint16_t *b,
                        int b_count, uint16_t *out);
    int (*count_xor_runs)(const uint16_t *a, int a_count, const uint16_t *b, int b_count);
    int (*combine_runs)(int operation, const uint16_t *a, int a_count, const uint16_t *b,
                        int b_count, uint16_t *out);

    void (*split)(const Block *rows, const Leaves *by, Block *zeros, Block *ones);
    void (*keep_between)(Block *rows, const Leaves *slices, int bits, uint64_t low, uint64_t high);
    void (*keep_above)(Block *rows, const Leaves *xs, const Leaves *ys, int bits, uint64_t ties);
    void (*run_circuit)(const Wiring *wiring, const Leaves *inputs, uint64_t live);
    void (*prefetch_leaves)(const Leaves *of, uint64_t live);
    void (*unite)(Block *into, const Block *more);
    int64_t (*count_within)(const Block *rows, const Leaves *of);
    void (*count_slices)(const Block *rows, const Leaves *slices, int bits, int64_t *ones);
    void (*pack_slices)(const void *codes, int width, int leaves, int bits,
                        uint64_t *const *slices);
    double (*sum_floats)(const Block *rows, const Leaves *slices, int width);
    void (*decode_slices)(const Leaves *slices, int width, uint64_t live, void *codes);
    int64_t (*count_packed)(const uint64_t *leaves, const int32_t *indices, int64_t count,
                            const uint64_t *vector);
    int64_t (*keep_packed)(const uint64_t *leaves, const int32_t *indices, int64_t count,
                           const uint64_t *vector, uint64_t *out, int32_t *out_indices);
    int64_t (*find_neighbors)(const KdTree *tree, const BatchSearch *search);
    double (*measure)(const KdTree *tree, const BatchSearch *search, int point, int64_t row);

    int (*list_positions)(const Leaves *leaves, uint16_t *positions);
    int (*list_rows)(const Leaves *leaves, uint32_t first_row, uint32_t *rows);
    void (*widen_rows)(const uint16_t *positions, int count, uint32_t first_row, uint32_t *rows);
    void (*unpack_codes)(const uint8_t *slices, int64_t stride, int bits, int64_t first,
                         int64_t count, int32_t *codes);
    void (*center)(const Batch *batch, int32_t scale, int32_t shift, const int16_t *row_offsets);

    void (*add_bits)(const BitLayout *tile, const Batch *batch, AdderStep *steps, BitSums *sums);
    void (*finish_bits)(const BitLayout *tile, BitSums *sums, const Totals *to);
    void (*add_products)(const ProductLayout *tile, const Batch *batch, int shift, int columns,
                         ProductSums *sums);
    void (*spill_products)(const ProductLayout *tile, int columns, ProductSums *sums);
    void (*add_sparse)(const SparseLayout *tile, const Batch *batch, int columns,
                       int32_t *counters);
    void (*spill_sparse)(const SparseLayout *tile, int columns, int32_t *counters, double *totals);
    int (*collect_sparse)(const SparseLayout *tile, const Batch *batch, int columns, int min_count,
                          int32_t *counters, int32_t *partners, double *totals);
} Kernels;

DECLARE_TABLES(Kernels)
