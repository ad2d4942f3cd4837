"""Tiles, which lay a block of columns out by row for the pair-sum kernels.

One scan of another column's rows then gives that column's sums with the whole block. During the
scan, the running sums lie in `sums_bytes` bytes, which are zero before and after it. Each kind of
tile defines how to `add` a batch of rows to them, and how to `finish` them for the reducer.

Columns are numbered by popularity index, except where `by_popularity` is used to read the forest.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from ptree.tree._forest cimport BATCH_CAPACITY, Forest, Scan, ValueTransform, scan_by_key
from ptree.native._dispatch cimport (
    ABSENT_VALUE, ADDER_LEVELS, ADDER_ROWS, BIT_TILE_CODES, BIT_TILE_COLUMNS, INT16_TILE_COLUMNS,
    LABEL_STEP, NODE_ROWS, SLACK, WORD_BYTES, AdderStep, Batch, BitSums, BitLayout, Int16Sums,
    Int16Layout, SparseLayout, Totals, kernels, prefetch,
)
from ptree.reducer cimport (
    ALL_SUMS, N, ONLY_COUNT, UP_TO_PRODUCTS, X, XX, XY, Y, YY, Pairs, Reducer, int128, to_double,
)

import numpy as np

from ptree._util.arrays import aligned_empty, aligned_zeros

cdef extern from "ptree/native/kernels/kernels.h":
    void check_sum_order "CHECK_SUM_ORDER"(int, int, int, int, int, int, int, int, int)

# This fails to compile if reducer.pxd and the kernels number the sums differently.
check_sum_order(N, XX, YY, XY, X, Y, ONLY_COUNT, UP_TO_PRODUCTS, ALL_SUMS)

# The kernels' constants, for Python.
BIT_COLUMNS = BIT_TILE_COLUMNS
BIT_CODES = BIT_TILE_CODES
INT16_COLUMNS = INT16_TILE_COLUMNS
COUNT_ONLY = ONLY_COUNT
SPARSE_LABELS = np.arange(0, 1 << 16, LABEL_STEP, dtype=np.int32)

# The partners 0, 1, 2 ..., for the tiles that deliver every pair.
cdef const int32_t[::1] all_partners = np.arange(len(SPARSE_LABELS), dtype=np.int32)


# The state of the column that is being scanned against a tile.
cdef struct Scanned:
    int64_t pop_index
    int partners  # it is paired with this many of the tile's first columns
    void* sums
    void* scratch


cdef class Tile:
    """The columns with popularity indices from `first` up to `first + width`."""

    cdef Forest forest
    cdef ValueTransform values
    cdef const int32_t[::1] by_popularity
    cdef int64_t first, width
    cdef int n_sums
    cdef int64_t safe_rows  # a sum of products over this many rows fits 31 bits
    cdef int64_t scratch_bytes
    cdef readonly int64_t sums_bytes

    def __init__(self, forest, values, by_popularity, first, width, n_sums):
        self.forest, self.values, self.by_popularity = forest, values, by_popularity
        self.first, self.width, self.n_sums = first, width, n_sums
        self.safe_rows = INT32_MAX // (1 if n_sums == ONLY_COUNT else max(values.bound, 1) ** 2)

    def scan_columns(
        self, const int32_t[::1] pop_indices, slice keys, uint8_t[::1] sums, bint triangle,
        Reducer reducer
    ):
        """Add up some columns' sums with the tile, over the rows under a range of node keys.

        If the range ends with the last key, `reducer` is given the sums. Until then `sums` keeps
        them between calls; it may be None if `keys` covers every row. With `triangle`, a column
        is paired only with itself and with those of lower popularity index.
        """
        cdef int64_t stride = 0 if sums is None else self.sums_bytes
        if sums is None:
            sums = aligned_zeros(self.sums_bytes, np.uint8)
        cdef const int32_t[::1] columns = np.asarray(self.by_popularity)[pop_indices]
        cdef uint8_t[::1] scratch = aligned_empty(self.scratch_bytes + 1, np.uint8)
        cdef Scan scan = Scan(self.forest, len(pop_indices))
        cdef bint more, finishes = keys.stop == self.forest.keys
        cdef Scanned current = Scanned(0, self.width, NULL, &scratch[0])
        cdef int64_t i, first_key = keys.start, stop_key = keys.stop
        with nogil:
            scan.start(&columns[0], columns.shape[0], first_key, stop_key, stop_key)
            more = scan.next()
            for i in range(pop_indices.shape[0]):
                current.pop_index, current.sums = pop_indices[i], &sums[i * stride]
                if triangle:
                    current.partners = min(self.width, current.pop_index - self.first + 1)
                while more and scan.index == i:
                    self.add(scan, &current, reducer)
                    more = scan.next()
                if finishes:
                    self.finish(&current, reducer)

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        return 0

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        return 0

    cdef int deliver(
        self, Reducer reducer, int64_t pop_index, const int32_t* partners, int count,
        const Totals* totals, const int128* exact
    ) except -1 nogil:
        """Give `reducer` a column's sums with `count` partners, `max_pairs` at a time."""
        cdef int at = 0
        cdef Pairs pairs
        pairs.pop_index = pop_index
        pairs.first = self.first
        pairs.stride = totals.stride
        while at < count:
            pairs.count = min(count - at, reducer.max_pairs)
            pairs.partners, pairs.sums = partners + at, totals.at + at
            pairs.exact = exact + at if exact else NULL
            reducer.take(&pairs)
            at += reducer.max_pairs
        return 0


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


# A column's running sums with a sparse tile: the kernel's 32-bit counters, then totals in doubles.
cdef struct SparseSums:
    int64_t rows  # added since the counters were spilled
    int64_t padding[7]
    int32_t counters[0]


@cython.final
cdef class SparseTile(Tile):
    """The CSR tile for scatter-add. Scanning column c is expected to touch `hits[c]` entries."""

    cdef object row_index  # keeps alive the arrays that `layout` points into
    cdef SparseLayout layout
    cdef const double[::1] hits

    def __init__(self, forest, values, by_popularity, first, width, n_sums, row_index, hits):
        super().__init__(forest, values, by_popularity, first, width, n_sums)
        cdef const int64_t[::1] indptr = row_index.indptr
        cdef const int32_t[::1] entries = row_index.packed
        cdef int64_t stride = (width + SLACK + 15) // 16 * 16
        self.layout = SparseLayout(&indptr[0], <const uint32_t*>&entries[0], stride, width, n_sums)
        self.row_index, self.hits = row_index, hits
        self.sums_bytes = sizeof(SparseSums) + (sizeof(int32_t) + sizeof(double)) * n_sums * stride
        self.scratch_bytes = (sizeof(double) * n_sums + sizeof(int32_t)) * stride

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        cdef SparseSums* sums = <SparseSums*>current.sums
        cdef Batch part = scan.batch
        cdef int64_t column, left = part.count
        if self.n_sums != ONLY_COUNT:
            scan.read_values(self.values)
        if self.hits[current.pop_index] < self.width and left <= self.safe_rows:
            column = self.by_popularity[current.pop_index]
            if reducer.min_count and left == self.forest.count_at(column):
                return self.collect(&part, current, reducer)
        while left:
            if sums.rows == self.safe_rows:
                self.spill(current)
            part.count = min(left, self.safe_rows - sums.rows)
            kernels().add_sparse(&self.layout, &part, current.partners, sums.counters)
            sums.rows += part.count
            part.rows += part.count
            part.values += part.count
            left -= part.count
        return 0

    cdef int collect(
        self, const Batch* whole, const Scanned* current, Reducer reducer
    ) except -1 nogil:
        """Sum and deliver a whole column that has few partners, without visiting the others."""
        cdef Totals totals = Totals(<double*>current.scratch, self.layout.stride, self.n_sums)
        cdef int32_t* partners = <int32_t*>(totals.at + self.n_sums * totals.stride)
        cdef int count = kernels().collect_sparse(
            &self.layout, whole, current.partners, reducer.min_count,
            (<SparseSums*>current.sums).counters, partners, totals.at
        )
        return self.deliver(reducer, current.pop_index, partners, count, &totals, NULL)

    cdef Totals spill(self, const Scanned* current) noexcept nogil:
        cdef SparseSums* sums = <SparseSums*>current.sums
        cdef double* totals = <double*>&sums.counters[self.n_sums * self.layout.stride]
        kernels().spill_sparse(&self.layout, current.partners, sums.counters, totals)
        sums.rows = 0
        return Totals(totals, self.layout.stride, self.n_sums)

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        if (<SparseSums*>current.sums).rows == 0:
            return 0
        cdef Totals totals = self.spill(current)
        cdef int s
        self.deliver(reducer, current.pop_index, &all_partners[0], current.partners, &totals, NULL)
        for s in range(self.n_sums):
            memset(totals.at + s * totals.stride, 0, 8 * current.partners)
        return 0


# The running sums of one pair. Those of the tile's j-th column are element 1 + j of an array. The
# pairs that share a row so far form a linked list through `next`, and element 0 is its head.
cdef struct Sums64:
    int64_t xx, yy, xy, x, y
    int32_t n, next

cdef struct Sums128:
    int128 xx, yy, xy, x, y
    int32_t n, next

ctypedef fused WideSums:
    Sums64
    Sums128


@cython.final
cdef class WideSparseTile(Tile):
    """Scatter-add into 64-bit or 128-bit sums, for values too large for the SIMD kernels."""

    cdef const int64_t[::1] indptr, entries
    cdef bint fits_64

    def __init__(self, forest, values, by_popularity, first, width, n_sums, row_index):
        super().__init__(forest, values, by_popularity, first, width, n_sums)
        self.indptr, self.entries = row_index.indptr, row_index.packed
        self.fits_64 = values.bound**2 * self.forest.count_at(self.by_popularity[0]) < 2**63
        self.sums_bytes = (width + 1) * (sizeof(Sums64) if self.fits_64 else sizeof(Sums128))
        pair_bytes = ALL_SUMS * (sizeof(int128) + sizeof(double)) + sizeof(int32_t)
        self.scratch_bytes = width * pair_bytes

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil:
        scan.read_wide_values(self.values)
        if self.fits_64:
            add_wide(self, scan, current.partners, <Sums64*>current.sums)
        else:
            add_wide(self, scan, current.partners, <Sums128*>current.sums)
        return 0

    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil:
        if self.fits_64:
            return finish_wide(self, current, reducer, <Sums64*>current.sums)
        return finish_wide(self, current, reducer, <Sums128*>current.sums)


cdef void add_wide(WideSparseTile tile, Scan scan, int64_t partners, WideSums* head) noexcept nogil:
    cdef const uint32_t* rows = scan.batch.rows
    cdef const int64_t* entries = &tile.entries[0]
    cdef WideSums* sums
    cdef WideSums own  # its fields have the width in which products must be taken
    cdef int64_t i, at, column, y
    cdef int32_t last = head.next
    for i in range(scan.batch.count):
        if i + 4 < scan.batch.count:
            prefetch(entries + tile.indptr[rows[i + 4]])
        own.x = scan.wide[i]
        own.xx = own.x * own.x
        for at in range(tile.indptr[rows[i]], tile.indptr[rows[i] + 1]):
            column, y = (entries[at] & 0xffff) // LABEL_STEP, entries[at] >> 16
            if column >= partners:
                break
            sums, own.y = head + 1 + column, y
            if sums.n == 0:
                sums.next, last = last, 1 + column
            sums.n += 1
            sums.x += own.x
            sums.y += y
            sums.xx += own.xx
            sums.yy += own.y * y
            sums.xy += own.x * y
    head.next = last


cdef int finish_wide(
    WideSparseTile tile, const Scanned* current, Reducer reducer, WideSums* head
) except -1 nogil:
    """Deliver the pairs a few at a time, so that their sums are still in cache for the reducer."""
    cdef int64_t s, j, stride = min(tile.width, reducer.max_pairs)
    cdef int128* exact = <int128*>current.scratch
    cdef Totals totals = Totals(<double*>(exact + ALL_SUMS * stride), stride, tile.n_sums)
    cdef int32_t* partners = <int32_t*>(totals.at + ALL_SUMS * stride)
    cdef WideSums* sums
    while head.next:
        j = 0
        while head.next and j < stride:
            sums = head + head.next
            partners[j], head.next = head.next - 1, sums.next
            exact[N * stride + j], exact[XY * stride + j] = sums.n, sums.xy
            exact[X * stride + j], exact[XX * stride + j] = sums.x, sums.xx
            exact[Y * stride + j], exact[YY * stride + j] = sums.y, sums.yy
            memset(sums, 0, sizeof(WideSums))
            for s in range(tile.n_sums):
                totals.at[s * stride + j] = to_double(exact[s * stride + j])
            j += 1
        tile.deliver(reducer, current.pop_index, partners, j, &totals, exact)
    return 0
