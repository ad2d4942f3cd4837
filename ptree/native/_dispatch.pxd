# The engine's SIMD kernels, as declared and described in kernels/kernels.h. Call them through
# `kernels()`, which gives the table for the instruction set in use.

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef extern from *:
    """
    /* GCC deletes a function or loop that only prefetches, unless it is told that it does more. */
    #define PREFETCH(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
    """
    int popcount "__builtin_popcountll"(uint64_t) nogil
    int lowest_bit "__builtin_ctzll"(uint64_t) nogil
    void prefetch "PREFETCH"(const void*) nogil

cdef extern from "ptree/native/kernels/kernels.h" nogil:
    enum:
        LEAF_ROWS, LEAF_WORDS, FANOUT, NODE_ROWS, NODE_WORDS, SLACK, MAX_MERGED
        BIT_TILE_COLUMNS, WORD_BYTES, BIT_TILE_CODES, ADDER_ROWS, ADDER_LEVELS
        LINE_WORDS16, CODES_PER_WORD, ABSENT_VALUE, LABEL_STEP
        AND, OR, XOR
        ADD_AND, ADD_NAND, READ, WRITE, LOW, HIGH, UNUSED, HELD, FIRST_WIRE
        MAX_WIRE_WORDS
        EUCLIDEAN, MANHATTAN, CHEBYSHEV, HOBBIT, GROUP_ROWS, BATCH_POINTS

    ctypedef struct Leaves:
        uint64_t full, mixed
        const uint64_t* words

    ctypedef struct Block:
        uint64_t words[NODE_WORDS]
        uint64_t live

    ctypedef struct Gate:
        int32_t kind, a, b, c, d, sum, carry

    ctypedef struct Wiring:
        const Gate* gates
        int64_t n_gates
        uint64_t* slots
        uint64_t** wires
        uint64_t** outputs

    ctypedef struct Survey:
        uint64_t full, mixed
        int count, edges

    ctypedef struct KdTree:
        const double* rows
        const double* boxes
        const double* split_values
        const int32_t* split_bands
        int64_t n_rows, bands

    ctypedef struct Neighbor:
        int64_t row
        uint64_t points

    ctypedef struct BatchSearch:
        double* points
        double* smallest
        Neighbor* found
        int64_t k
        int metric

    ctypedef struct Batch:
        uint32_t* rows
        int32_t* values
        int64_t count

    ctypedef struct Totals:
        double* at
        int64_t stride
        int n_sums

    ctypedef struct BitLayout:
        const uint8_t* words
        int64_t row_bytes
        uint32_t blank
        int codes
        double scale, shift
        uint16_t weights[BIT_TILE_CODES][3]

    ctypedef struct AdderStep:
        pass

    ctypedef struct BitSums:
        pass

    ctypedef struct ProductLayout:
        const uint8_t* cells
        int64_t row_bytes, safe_rows
        uint32_t blank
        int n_sums, is_packed, width
        uint16_t scale
        const int16_t (*shifts)[2]
        const int16_t* row_offsets

    ctypedef struct ProductSums:
        int32_t* counters

    ctypedef struct SparseLayout:
        const int64_t* indptr
        const uint32_t* entries
        int64_t stride
        int width, n_sums

    ctypedef struct Kernels:
        void combine_leaves(int, const Leaves*, const Leaves*, uint64_t*, Survey*) nogil
        void spread_leaves(const Leaves*, uint64_t*) nogil
        void list_sparse(const Leaves*, bint, uint16_t*) nogil
        void set_positions(const uint16_t*, int, uint64_t*) nogil
        int64_t count_leaves(const Leaves*, int64_t) nogil
        int64_t count_bits(const uint8_t*, int64_t, int64_t) nogil
        int intersect_arrays(const uint16_t*, int, const uint16_t*, int, uint16_t*) nogil
        int intersect_array_bitset(const uint16_t*, int, const Leaves*, uint16_t*) nogil
        void survey_array(const uint16_t*, int, int*, int*) nogil
        int merge_arrays(int, const uint16_t*, int, const uint16_t*, int, uint16_t*) nogil
        int count_xor_runs(const uint16_t*, int, const uint16_t*, int) nogil
        int combine_runs(int, const uint16_t*, int, const uint16_t*, int, uint16_t*) nogil

        void split(const Block*, const Leaves*, Block*, Block*) nogil
        void keep_between(Block*, const Leaves*, int, uint64_t, uint64_t) nogil
        void keep_above(Block*, const Leaves*, const Leaves*, int, uint64_t) nogil
        void run_circuit(const Wiring*, const Leaves*, uint64_t) nogil
        void prefetch_leaves(const Leaves*, uint64_t) nogil
        void unite(Block*, const Block*) nogil
        int64_t count_within(const Block*, const Leaves*) nogil
        void count_slices(const Block*, const Leaves*, int, int64_t*) nogil
        void pack_slices(const void*, int, int, int, uint64_t**) nogil
        double sum_floats(const Block*, const Leaves*, int) nogil
        void decode_slices(const Leaves*, int, uint64_t, void*) nogil
        int64_t count_packed(const uint64_t*, const int32_t*, int64_t, const uint64_t*) nogil
        int64_t keep_packed(
            const uint64_t*, const int32_t*, int64_t, const uint64_t*, uint64_t*, int32_t*
        ) nogil
        int64_t find_neighbors(const KdTree*, const BatchSearch*) nogil
        double measure(const KdTree*, const BatchSearch*, int, int64_t) nogil

        int list_positions(const Leaves*, uint16_t*) nogil
        int list_rows(const Leaves*, uint32_t, uint32_t*) nogil
        void widen_rows(const uint16_t*, int, uint32_t, uint32_t*) nogil
        void unpack_codes(const uint8_t*, int64_t, int, int64_t, int64_t, int32_t*) nogil
        void center(const Batch*, int32_t, int32_t, const int16_t*) nogil

        void add_bits(const BitLayout*, const Batch*, AdderStep*, BitSums*) nogil
        void finish_bits(const BitLayout*, BitSums*, const Totals*) nogil
        void add_products(const ProductLayout*, const Batch*, int, int, ProductSums*) nogil
        void spill_products(const ProductLayout*, int, ProductSums*) nogil
        void add_sparse(const SparseLayout*, const Batch*, int, int32_t*) nogil
        void spill_sparse(const SparseLayout*, int, int32_t*, double*) nogil
        int collect_sparse(
            const SparseLayout*, const Batch*, int, int, int32_t*, int32_t*, double*
        ) nogil

cdef int active_set() noexcept nogil
cdef const Kernels* kernels() noexcept nogil
