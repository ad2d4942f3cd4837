"""The tiles for full columns, in which every row takes the same space."""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from ptree.native._dispatch cimport (
    ABSENT_VALUE, ADDER_LEVELS, ADDER_ROWS, BIT_TILE_CODES, BIT_TILE_COLUMNS, CODES_PER_WORD,
    LINE_WORDS16, NODE_ROWS, WORD_BYTES, AdderStep, BitSums, BitLayout, ProductLayout, ProductSums,
    Totals, kernels,
)
from ptree.pairwise._tiles cimport Scanned, Tile
from ptree.reducer cimport ONLY_COUNT, Reducer
from ptree.tree._forest cimport BATCH_CAPACITY, Scan, ValueTransform, scan_by_key

import numpy as np

from ptree._util.arrays import aligned_empty, aligned_zeros

# The kernels' constants, for Python.
BIT_COLUMNS = BIT_TILE_COLUMNS
BIT_CODES = BIT_TILE_CODES
INT16_COLUMNS = 4 * LINE_WORDS16
PACKED_COLUMNS = CODES_PER_WORD * INT16_COLUMNS
PACKED_CODES = (1 << 16 // CODES_PER_WORD) - 1

# The partners 0, 1, 2 ...: a dense tile delivers every pair.
cdef const int32_t[::1] all_partners = np.arange(max(BIT_COLUMNS, PACKED_COLUMNS), dtype=np.int32)


cdef class DenseTile(Tile):
    """A tile whose rows all have one size. A blank row follows them, to pad a kernel's steps."""

    cdef uint8_t[::1] memory
    cdef int64_t row_bytes
    cdef readonly int64_t nbytes
    # A column needs this many rows in a window to repay fetching its running sums from memory.
    cdef readonly int64_t min_window_rows

    def reserve(self, memory):
        """Reuse `memory` if it is large enough, or else allocate. Returns the memory in use."""
        self.nbytes = (self.forest.size + 1) * self.row_bytes
        if memory is None or len(memory) < self.nbytes:
            memory = aligned_empty(self.nbytes, np.uint8)
        self.memory = memory
        self.clear(self.forest.size, self.forest.size + 1)
        return memory

    def fill(self, slice keys):
        """Decode the tile's columns into the rows under a range of node keys."""
        cdef int64_t key = keys.start, stop = keys.stop, size = self.forest.size
        cdef const int32_t[::1] members = self.by_popularity[self.first:][:self.width]
        cdef Scan scan = scan_by_key(self.forest, members, keys)
        with nogil:
            while scan.next():
                while key < scan.step_end:  # cleared just before use, so as to stay in cache
                    self.clear(key * NODE_ROWS, min((key + 1) * NODE_ROWS, size))
                    key += 1
                self.put(scan)
            self.clear(min(key * NODE_ROWS, size), min(stop * NODE_ROWS, size))

    cdef void clear(self, int64_t first_row, int64_t stop_row) noexcept nogil:
        memset(&self.memory[first_row * self.row_bytes], 0, (stop_row - first_row) * self.row_bytes)

    cdef void put(self, Scan scan) noexcept nogil:
        pass


@cython.final
cdef class BitSlicedTile(DenseTile):
    """The tile for the bit-sliced adders. Its values have no offsets, and codes up to `top`."""

    cdef BitLayout layout

    def __init__(self, forest, ValueTransform values, by_popularity, first, width, n_sums, top):
        super().__init__(forest, values, by_popularity, first, width, n_sums)
        codes = 1 if n_sums == ONLY_COUNT else top + 1
        self.layout.codes, self.layout.blank = codes, forest.size
        self.layout.scale, self.layout.shift = values.scale, values.shifts[0]
        self.row_bytes = self.layout.row_bytes = codes.bit_length() * WORD_BYTES
        self.sums_bytes = sizeof(BitSums) + codes * codes * ADDER_LEVELS * WORD_BYTES
        self.scratch_bytes = (BATCH_CAPACITY // ADDER_ROWS + BIT_TILE_CODES) * sizeof(AdderStep)
        self.min_window_rows = 320 * codes
        # An entry is counted in every term whose bits are all set in its code + 1, so the weights
        # follow by inclusion and exclusion. Powers 0, 1 and 2 of the code give n, y and yy.
        for term in range(1, codes + 1):
            for power in range(3):
                self.layout.weights[term - 1][power] = 0xffff & sum(
                    [
                        (-1) ** (term ^ part).bit_count() * (part - 1) ** power
                        for part in range(1, term + 1)
                        if part & term == part
                    ]
                )

    def reserve(self, memory):
        memory = super().reserve(memory)
        self.layout.words = &self.memory[0]
        return memory

    cdef void read(self, Scan scan) noexcept nogil:
        if self.layout.codes > 1:
            scan.read_codes()
        else:
            memset(scan.batch.values, 0, 4 * scan.batch.count)

    cdef void put(self, Scan scan) noexcept nogil:
        cdef uint8_t* first = &self.memory[scan.index % WORD_BYTES]
        cdef uint8_t* byte
        cdef const uint32_t* rows = scan.batch.rows
        cdef const int32_t* codes = scan.batch.values
        cdef int64_t i, word, row_bytes = self.row_bytes
        cdef int stored, bit = 1 << scan.index // WORD_BYTES
        self.read(scan)
        for i in range(scan.batch.count):
            byte, stored = first + rows[i] * row_bytes, (codes[i] + 1) * bit
            for word in range(row_bytes // WORD_BYTES):
                byte[word * WORD_BYTES] |= stored >> word & bit

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        self.read(scan)
        kernels().add_bits(
            &self.layout, &scan.batch, <AdderStep*>current.scratch, <BitSums*>current.sums
        )
        return 0

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        cdef Totals totals = Totals(<double*>current.scratch, BIT_TILE_COLUMNS, self.n_sums)
        kernels().finish_bits(&self.layout, <BitSums*>current.sums, &totals)
        return self.deliver(
            reducer, current.pop_index, &all_partners[0], current.partners, &totals, NULL
        )


cdef class ProductTile(DenseTile):
    """A tile for 16-bit multiply-add. Its values are smaller than 2^14 in size."""

    cdef ProductLayout layout
    cdef int line_columns

    def __init__(self, forest, ValueTransform values, by_popularity, first, width, n_sums, cells):
        """Each 16-bit word of a row has `cells` columns."""
        super().__init__(forest, values, by_popularity, first, width, n_sums)
        self.line_columns = cells * LINE_WORDS16
        room = (width + self.line_columns - 1) // self.line_columns * self.line_columns
        self.row_bytes = 2 * room // cells
        self.sums_bytes = sizeof(ProductSums) + (sizeof(int32_t) + sizeof(double)) * n_sums * room
        self.min_window_rows = 80 if cells == 1 else 4000  # multiplying packed rows hides the wait
        self.layout.row_bytes, self.layout.width = self.row_bytes, room
        self.layout.safe_rows, self.layout.blank = self.safe_rows, forest.size
        self.layout.n_sums, self.layout.is_packed = n_sums, cells > 1
        self.layout.scale = <uint16_t>values.scale
        if values.has_row_offsets:
            self.layout.row_offsets = &values.narrow_offsets[0]

    def reserve(self, memory):
        memory = super().reserve(memory)
        self.layout.cells = &self.memory[0]
        return memory

    cdef uint16_t* word_of(self, int column) noexcept nogil:
        """The word of row 0 that has a column, in the order that kernels.h describes."""
        cdef int word = 8 * (column // 4 % 4) + 4 * (column // 16 % 2) + column % 4
        return <uint16_t*>&self.memory[0] + column // self.line_columns * LINE_WORDS16 + word

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        cdef int16_t shift = <int16_t>self.values.shifts[self.by_popularity[current.pop_index]]
        scan.read_codes()
        kernels().add_products(
            &self.layout, &scan.batch, shift, current.partners, <ProductSums*>current.sums
        )
        return 0

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        cdef ProductSums* sums = <ProductSums*>current.sums
        cdef int count = self.n_sums * self.layout.width
        cdef Totals totals = Totals(<double*>&sums.counters[count], self.layout.width, self.n_sums)
        kernels().spill_products(&self.layout, current.partners, sums)
        self.deliver(reducer, current.pop_index, &all_partners[0], current.partners, &totals, NULL)
        memset(totals.at, 0, sizeof(double) * count)
        return 0


@cython.final
cdef class Int16Tile(ProductTile):
    """The tile of decoded values."""

    def __init__(self, forest, values, by_popularity, first, width, n_sums):
        super().__init__(forest, values, by_popularity, first, width, n_sums, 1)

    cdef void clear(self, int64_t first_row, int64_t stop_row) noexcept nogil:
        cdef int16_t* words = <int16_t*>&self.memory[first_row * self.row_bytes]
        cdef int64_t i
        for i in range((stop_row - first_row) * self.layout.width):
            words[i] = ABSENT_VALUE

    cdef void put(self, Scan scan) noexcept nogil:
        cdef uint16_t* words = self.word_of(scan.index)
        cdef int64_t i, row_words = self.layout.width
        scan.read_values(self.values)
        for i in range(scan.batch.count):
            words[scan.batch.rows[i] * row_words] = scan.batch.values[i]


@cython.final
cdef class PackedTile(ProductTile):
    """The tile of four-bit codes, for columns that have at most `PACKED_CODES` of them."""

    cdef int16_t[:, ::1] shifts

    def __init__(self, forest, ValueTransform values, by_popularity, first, width, n_sums):
        super().__init__(forest, values, by_popularity, first, width, n_sums, CODES_PER_WORD)
        members = by_popularity[first : first + width]
        shifts = aligned_zeros(2 * self.layout.width, np.int16).reshape(-1, 2)
        # A cell is the code + 1.
        shifts[:width] = np.asarray(values.shifts)[members, None] - values.scale
        self.shifts = shifts
        self.layout.shifts = <const int16_t (*)[2]>&self.shifts[0, 0]

    cdef void put(self, Scan scan) noexcept nogil:
        cdef uint16_t* words = self.word_of(scan.index)
        cdef int64_t i, row_words = self.row_bytes // 2
        cdef int bit = 4 * (scan.index // LINE_WORDS16 % CODES_PER_WORD)
        scan.read_codes()
        for i in range(scan.batch.count):
            words[scan.batch.rows[i] * row_words] |= scan.batch.values[i] + 1 << bit
