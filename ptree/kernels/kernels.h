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
    BIT_TILE_SLICES = 4, /* at most: the counters grow with the square of the slices */
    CELL_TILE_COLUMNS = 128,
    ABSENT_CELL = INT16_MIN,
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

enum { AND, OR, XOR };

/* The sums of a pair. A caller asks for the first 1, 4 or 6. */
enum { N, XX, YY, XY, X, Y, ALL_SUMS, ONLY_COUNT = XX, UP_TO_PRODUCTS = X };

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
    int wanted;
} Totals;

/* For each row, a 512-bit word of presence and one for each slice. A value is
 * shift + scale * code. Column 64 t + b is bit t of byte b. The row `blank` is all zeros. */
typedef struct {
    const uint8_t *words;
    uint32_t blank;
    int slices, top_code;
    double scale, shift;
} BitTile;

/* For each row, a 16-bit cell a column. The row `blank` is all ABSENT_CELL. */
typedef struct {
    const int16_t *cells;
    uint32_t blank;
} CellTile;

/* For each row, its entries in column order: the column in 16 bits, the value above it. */
typedef struct {
    const int64_t *starts;
    const uint32_t *entries;
} ListTile;

typedef struct {
    void (*survey)(const uint64_t *words, Survey *out);
    void (*combine)(int operation, const Leaves *a, const Leaves *b, uint64_t *words);
    int64_t (*count_leaves)(const Leaves *operands, int64_t count);
    int (*keep_listed)(const uint16_t *a, int a_count, const uint16_t *b, int b_count,
                       uint16_t *out);
    int (*keep_set)(const uint16_t *a, int a_count, const Leaves *b, uint16_t *out);

    int (*list_rows)(const Leaves *leaves, uint32_t first_row, uint32_t *rows);
    void (*widen_rows)(const uint16_t *positions, int count, uint32_t first_row, uint32_t *rows);
    void (*unpack_codes)(const uint8_t *slices, int64_t stride, int bits, int64_t first,
                         int64_t count, int32_t *codes);
    void (*center)(const Batch *batch, int32_t scale, int32_t shift, const int16_t *row_offsets);

    void (*add_bits)(const BitTile *tile, const Batch *batch, uint32_t *scratch, const Totals *to);
    void (*add_cells)(const CellTile *tile, const Batch *batch, int64_t safe_rows,
                      const Totals *to);
    void (*add_lists)(const ListTile *tile, const Batch *batch, int64_t safe_rows, int columns,
                      int32_t *counters, const Totals *to);
    int (*collect_lists)(const ListTile *tile, const Batch *batch, int columns, int min_count,
                         int32_t *counters, int32_t *partners, const Totals *to);
} Kernels;

DECLARE_TABLES(Kernels)
