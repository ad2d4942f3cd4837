"""Tiles: a strip of columns laid out by row, so that one walk down another column's rows gives
its sums with the whole strip.

While a column is walked, its sums so far lie in `sums_bytes` bytes, which are zero before and
after. Each kind of tile says how to add a batch of rows to them, and how to finish them.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from ptree.tree._forest cimport BATCH_ROOM, Forest, Scan, Values, scan_by_key
from ptree.native._dispatch cimport (
    ABSENT_CELL, ADDER_LEVELS, ADDER_ROWS, BIT_TILE_CODES, BIT_TILE_COLUMNS, CELL_TILE_COLUMNS,
    LABEL_STEP, NODE_ROWS, SLACK, WORD_BYTES, AdderStep, Batch, BitSums, BitTile, CellSums,
    CellTile, ListTile, Totals, kernels, prefetch,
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

BIT_COLUMNS, BIT_CODES, CELL_COLUMNS = BIT_TILE_COLUMNS, BIT_TILE_CODES, CELL_TILE_COLUMNS
COUNT_ONLY = ONLY_COUNT
LIST_LABELS = np.arange(0, 1 << 16, LABEL_STEP, dtype=np.int32)

cdef const int32_t[::1] in_order = np.arange(len(LIST_LABELS), dtype=np.int32)


# One column on its way down a tile.
cdef struct Walk:
    int64_t rank
    int partners  # it is paired with this many of the tile's first columns
    void* sums
    void* scratch


cdef class Tile:
    """The columns of rank `first` to `first + width`."""

    cdef Forest forest
    cdef Values values
    cdef const int32_t[::1] order
    cdef int64_t first, width
    cdef int n_sums
    cdef int64_t safe_rows  # whose products fit 31 bits
    cdef int64_t scratch_bytes
    cdef readonly int64_t sums_bytes

    def __init__(self, forest, values, order, first, width, n_sums):
        self.forest, self.values, self.order = forest, values, order
        self.first, self.width, self.n_sums = first, width, n_sums
        self.safe_rows = INT32_MAX // (1 if n_sums == ONLY_COUNT else max(values.bound, 1) ** 2)

    def walk(
        self, const int32_t[::1] ranks, slice keys, uint8_t[::1] sums, bint triangle,
        Reducer reducer
    ):
        """Walk the columns at `ranks` over `keys`. After the last key, `reducer` gets their sums.

        `sums` holds them from one range of keys to the next; for a whole walk it may be None.
        """
        cdef int64_t stride = 0 if sums is None else self.sums_bytes
        if sums is None:
            sums = aligned_zeros(self.sums_bytes, np.uint8)
        cdef const int32_t[::1] columns = np.asarray(self.order)[ranks]
        cdef uint8_t[::1] scratch = aligned_empty(self.scratch_bytes + 1, np.uint8)
        cdef Scan scan = Scan(self.forest, len(ranks))
        cdef bint more, finishes = keys.stop == self.forest.keys
        cdef Walk walk = Walk(0, self.width, NULL, &scratch[0])
        cdef int64_t i, first_key = keys.start, stop_key = keys.stop
        with nogil:
            scan.start(&columns[0], columns.shape[0], first_key, stop_key, stop_key)
            more = scan.next()
            for i in range(ranks.shape[0]):
                walk.rank, walk.sums = ranks[i], &sums[i * stride]
                if triangle:
                    walk.partners = min(self.width, walk.rank - self.first + 1)
                while more and scan.index == i:
                    self.add(scan, &walk, reducer)
                    more = scan.next()
                if finishes:
                    self.finish(&walk, reducer)

    cdef int add(self, Scan scan, const Walk* walk, Reducer reducer) except -1 nogil:
        return 0

    cdef int finish(self, const Walk* walk, Reducer reducer) except -1 nogil:
        return 0

    cdef int deliver(
        self, Reducer reducer, int64_t rank, const int32_t* partners, int count,
        const Totals* totals, const int128* exact
    ) except -1 nogil:
        cdef int at = 0
        cdef Pairs pairs
        pairs.pop_index, pairs.first, pairs.stride = rank, self.first, totals.stride
        while at < count:
            pairs.count = min(count - at, reducer.max_pairs)
            pairs.partners, pairs.sums = partners + at, totals.at + at
            pairs.exact = exact + at if exact else NULL
            reducer.take(&pairs)
            at += reducer.max_pairs
        return 0


cdef class DenseTile(Tile):
    """A tile with the same bytes for every row, and one blank row after them."""

    cdef uint8_t[::1] memory
    cdef int64_t row_bytes
    cdef readonly int64_t nbytes
    cdef readonly int64_t worth_a_visit  # rows that repay fetching a column's sums from memory

    def reserve(self, memory):
        """Use `memory`, such as the last tile's, if it is large enough. Returns what it uses."""
        self.nbytes = (self.forest.size + 1) * self.row_bytes
        if memory is None or len(memory) < self.nbytes:
            memory = aligned_empty(self.nbytes, np.uint8)
        self.memory = memory
        self.clear(self.forest.size, self.forest.size + 1)
        return memory

    def fill(self, slice keys):
        cdef int64_t key = keys.start, stop = keys.stop, size = self.forest.size
        cdef Scan scan = scan_by_key(self.forest, self.order[self.first:][:self.width], keys)
        with nogil:
            while scan.next():
                while key < scan.step_end:  # just before its use, so that it is still in cache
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
    """For the bit-sliced adders. The values have no offsets, and codes up to `top`."""

    cdef BitTile layout

    def __init__(self, forest, Values values, order, first, width, n_sums, top):
        super().__init__(forest, values, order, first, width, n_sums)
        codes = 1 if n_sums == ONLY_COUNT else top + 1
        self.layout.codes, self.layout.blank = codes, forest.size
        self.layout.scale, self.layout.shift = values.scale, values.shifts[0]
        self.row_bytes = self.layout.row_bytes = codes.bit_length() * WORD_BYTES
        self.sums_bytes = sizeof(BitSums) + codes * codes * ADDER_LEVELS * WORD_BYTES
        self.scratch_bytes = (BATCH_ROOM // ADDER_ROWS + BIT_TILE_CODES) * sizeof(AdderStep)
        self.worth_a_visit = 40 * codes
        # A cell counts in every term whose bits it has, so the weights follow by inclusion and
        # exclusion.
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

    cdef int add(self, Scan scan, const Walk* walk, Reducer reducer) except -1 nogil:
        self.read(scan)
        kernels().add_bits(
            &self.layout, &scan.batch, <AdderStep*>walk.scratch, <BitSums*>walk.sums
        )
        return 0

    cdef int finish(self, const Walk* walk, Reducer reducer) except -1 nogil:
        cdef Totals totals = Totals(<double*>walk.scratch, BIT_TILE_COLUMNS, self.n_sums)
        kernels().finish_bits(&self.layout, <BitSums*>walk.sums, &totals)
        return self.deliver(reducer, walk.rank, &in_order[0], walk.partners, &totals, NULL)


@cython.final
cdef class Int16Tile(DenseTile):
    """For 16-bit multiply-add. The values are smaller than 2^14."""

    cdef CellTile layout

    def __init__(self, forest, values, order, first, width, n_sums):
        super().__init__(forest, values, order, first, width, n_sums)
        self.layout = CellTile(NULL, forest.size, n_sums, self.safe_rows)
        self.row_bytes, self.sums_bytes = 2 * CELL_TILE_COLUMNS, sizeof(CellSums)
        self.worth_a_visit = 80

    def reserve(self, memory):
        memory = super().reserve(memory)
        self.layout.cells = <const int16_t*>&self.memory[0]
        return memory

    cdef void clear(self, int64_t first_row, int64_t stop_row) noexcept nogil:
        cdef int16_t* cells = <int16_t*>&self.memory[0]
        cdef int64_t i
        for i in range(first_row * CELL_TILE_COLUMNS, stop_row * CELL_TILE_COLUMNS):
            cells[i] = ABSENT_CELL

    cdef void put(self, Scan scan) noexcept nogil:
        cdef int16_t* cells = <int16_t*>&self.memory[0] + scan.index
        cdef int64_t i
        scan.read_values(self.values)
        for i in range(scan.batch.count):
            cells[<int64_t>scan.batch.rows[i] * CELL_TILE_COLUMNS] = scan.batch.values[i]

    cdef int add(self, Scan scan, const Walk* walk, Reducer reducer) except -1 nogil:
        scan.read_values(self.values)
        kernels().add_cells(&self.layout, &scan.batch, <CellSums*>walk.sums)
        return 0

    cdef int finish(self, const Walk* walk, Reducer reducer) except -1 nogil:
        cdef CellSums* sums = <CellSums*>walk.sums
        cdef Totals totals = Totals(&sums.totals[0][0], CELL_TILE_COLUMNS, self.n_sums)
        kernels().spill_cells(&self.layout, sums)
        self.deliver(reducer, walk.rank, &in_order[0], walk.partners, &totals, NULL)
        memset(totals.at, 0, 8 * self.n_sums * CELL_TILE_COLUMNS)
        return 0


# The kernel's counters, and after them its totals.
cdef struct ListSums:
    int64_t rows  # added since the counters were spilled
    int64_t padding[7]
    int32_t counters[0]


@cython.final
cdef class SparseTile(Tile):
    """For the scatter kernel. The column of rank r is expected to meet `hits[r]` entries."""

    cdef object lists
    cdef ListTile layout
    cdef const double[::1] hits

    def __init__(self, forest, values, order, first, width, n_sums, lists, hits):
        super().__init__(forest, values, order, first, width, n_sums)
        cdef const int64_t[::1] starts = lists.indptr
        cdef const int32_t[::1] entries = lists.packed
        cdef int64_t stride = (width + SLACK + 15) // 16 * 16
        self.layout = ListTile(&starts[0], <const uint32_t*>&entries[0], stride, width, n_sums)
        self.lists, self.hits = lists, hits
        self.sums_bytes = sizeof(ListSums) + (4 + 8) * n_sums * stride
        self.scratch_bytes = (8 * n_sums + 4) * stride

    cdef int add(self, Scan scan, const Walk* walk, Reducer reducer) except -1 nogil:
        cdef ListSums* sums = <ListSums*>walk.sums
        cdef Batch part = scan.batch
        cdef int64_t left = part.count
        if self.n_sums != ONLY_COUNT:
            scan.read_values(self.values)
        if self.hits[walk.rank] < self.width and left <= self.safe_rows:
            if reducer.min_count and left == self.forest.count_at(self.order[walk.rank]):
                return self.collect(&part, walk, reducer)
        while left:
            if sums.rows == self.safe_rows:
                self.spill(walk)
            part.count = min(left, self.safe_rows - sums.rows)
            kernels().add_lists(&self.layout, &part, walk.partners, sums.counters)
            sums.rows += part.count
            part.rows += part.count
            part.values += part.count
            left -= part.count
        return 0

    cdef int collect(self, const Batch* whole, const Walk* walk, Reducer reducer) except -1 nogil:
        """Finish at once a column that meets few others, without a pass over all of them."""
        cdef Totals totals = Totals(<double*>walk.scratch, self.layout.stride, self.n_sums)
        cdef int32_t* partners = <int32_t*>(totals.at + self.n_sums * totals.stride)
        cdef int count = kernels().collect_lists(
            &self.layout, whole, walk.partners, reducer.min_count,
            (<ListSums*>walk.sums).counters, partners, totals.at
        )
        return self.deliver(reducer, walk.rank, partners, count, &totals, NULL)

    cdef Totals spill(self, const Walk* walk) noexcept nogil:
        cdef ListSums* sums = <ListSums*>walk.sums
        cdef double* totals = <double*>&sums.counters[self.n_sums * self.layout.stride]
        kernels().spill_lists(&self.layout, walk.partners, sums.counters, totals)
        sums.rows = 0
        return Totals(totals, self.layout.stride, self.n_sums)

    cdef int finish(self, const Walk* walk, Reducer reducer) except -1 nogil:
        if (<ListSums*>walk.sums).rows == 0:
            return 0
        cdef Totals totals = self.spill(walk)
        cdef int s
        self.deliver(reducer, walk.rank, &in_order[0], walk.partners, &totals, NULL)
        for s in range(self.n_sums):
            memset(totals.at + s * totals.stride, 0, 8 * walk.partners)
        return 0


# The pairs met so far form a chain by `next`; its head is in the place before the first.
cdef struct LongSums:
    int64_t xx, yy, xy, x, y
    int32_t n, next

cdef struct LongerSums:
    int128 xx, yy, xy, x, y
    int32_t n, next

ctypedef fused WideSums:
    LongSums
    LongerSums


@cython.final
cdef class WideSparseTile(Tile):
    """The scatter in 64-bit or 128-bit sums, for values too large for the kernels' lanes."""

    cdef const int64_t[::1] starts, entries
    cdef bint fits_64

    def __init__(self, forest, values, order, first, width, n_sums, lists):
        super().__init__(forest, values, order, first, width, n_sums)
        self.starts, self.entries = lists.indptr, lists.packed
        self.fits_64 = values.bound**2 * self.forest.count_at(self.order[0]) < 2**63
        self.sums_bytes = (width + 1) * (sizeof(LongSums) if self.fits_64 else sizeof(LongerSums))
        self.scratch_bytes = width * (ALL_SUMS * (sizeof(int128) + 8) + 4)

    cdef int add(self, Scan scan, const Walk* walk, Reducer reducer) except -1 nogil:
        scan.read_wide_values(self.values)
        if self.fits_64:
            add_wide(self, scan, walk.partners, <LongSums*>walk.sums)
        else:
            add_wide(self, scan, walk.partners, <LongerSums*>walk.sums)
        return 0

    cdef int finish(self, const Walk* walk, Reducer reducer) except -1 nogil:
        if self.fits_64:
            return finish_wide(self, walk, reducer, <LongSums*>walk.sums)
        return finish_wide(self, walk, reducer, <LongerSums*>walk.sums)


cdef void add_wide(WideSparseTile tile, Scan scan, int64_t partners, WideSums* head) noexcept nogil:
    cdef const uint32_t* rows = scan.batch.rows
    cdef const int64_t* entries = &tile.entries[0]
    cdef WideSums* sums
    cdef WideSums own
    cdef int64_t i, at, column, y
    cdef int32_t last = head.next
    for i in range(scan.batch.count):
        if i + 4 < scan.batch.count:
            prefetch(entries + tile.starts[rows[i + 4]])
        own.x = scan.wide[i]
        own.xx = own.x * own.x
        for at in range(tile.starts[rows[i]], tile.starts[rows[i] + 1]):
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
    WideSparseTile tile, const Walk* walk, Reducer reducer, WideSums* head
) except -1 nogil:
    """A few pairs at a time, so that their sums are still in cache for the reducer."""
    cdef int64_t s, j, stride = min(tile.width, reducer.max_pairs)
    cdef int128* exact = <int128*>walk.scratch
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
        tile.deliver(reducer, walk.rank, partners, j, &totals, exact)
    return 0
