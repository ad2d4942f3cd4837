"""The tiles for full columns, in which every row takes the same space."""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from ptree.native._dispatch cimport (
    ABSENT_VALUE, ADDER_LEVELS, ADDER_ROWS, BIT_TILE_CODES, BIT_TILE_COLUMNS, INT16_TILE_COLUMNS,
    NODE_ROWS, WORD_BYTES, AdderStep, BitSums, BitLayout, Int16Sums, Int16Layout, Totals, kernels,
)
from ptree.pairwise._tiles cimport Scanned, Tile
from ptree.reducer cimport ONLY_COUNT, Reducer
from ptree.tree._forest cimport BATCH_CAPACITY, Scan, ValueTransform, scan_by_key

import numpy as np

from ptree._util.arrays import aligned_empty

# The kernels' constants, for Python.
BIT_COLUMNS = BIT_TILE_COLUMNS
BIT_CODES = BIT_TILE_CODES
INT16_COLUMNS = INT16_TILE_COLUMNS

# The partners 0, 1, 2 ...: a dense tile delivers every pair.
cdef const int32_t[::1] all_partners = np.arange(BIT_TILE_COLUMNS, dtype=np.int32)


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
        pass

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
        self.min_window_rows = 40 * codes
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

    cdef void clear(self, int64_t first_row, int64_t stop_row) noexcept nogil:
        memset(&self.memory[first_row * self.row_bytes], 0, (stop_row - first_row) * self.row_bytes)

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


@cython.final
cdef class Int16Tile(DenseTile):
    """The tile of decoded values for 16-bit multiply-add. They are smaller than 2^14 in size."""

    cdef Int16Layout layout

    def __init__(self, forest, values, by_popularity, first, width, n_sums):
        super().__init__(forest, values, by_popularity, first, width, n_sums)
        self.layout = Int16Layout(NULL, forest.size, n_sums, self.safe_rows)
        self.row_bytes, self.sums_bytes = 2 * INT16_TILE_COLUMNS, sizeof(Int16Sums)
        self.min_window_rows = 80

    def reserve(self, memory):
        memory = super().reserve(memory)
        self.layout.matrix = <const int16_t*>&self.memory[0]
        return memory

    cdef void clear(self, int64_t first_row, int64_t stop_row) noexcept nogil:
        cdef int16_t* matrix = <int16_t*>&self.memory[0]
        cdef int64_t i
        for i in range(first_row * INT16_TILE_COLUMNS, stop_row * INT16_TILE_COLUMNS):
            matrix[i] = ABSENT_VALUE

    cdef void put(self, Scan scan) noexcept nogil:
        cdef int16_t* matrix = <int16_t*>&self.memory[0] + scan.index
        cdef int64_t i
        scan.read_values(self.values)
        for i in range(scan.batch.count):
            matrix[<int64_t>scan.batch.rows[i] * INT16_TILE_COLUMNS] = scan.batch.values[i]

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        scan.read_values(self.values)
        kernels().add_products(&self.layout, &scan.batch, <Int16Sums*>current.sums)
        return 0

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        cdef Int16Sums* sums = <Int16Sums*>current.sums
        cdef Totals totals = Totals(&sums.totals[0][0], INT16_TILE_COLUMNS, self.n_sums)
        kernels().spill_products(&self.layout, sums)
        self.deliver(reducer, current.pop_index, &all_partners[0], current.partners, &totals, NULL)
        memset(totals.at, 0, 8 * self.n_sums * INT16_TILE_COLUMNS)
        return 0
