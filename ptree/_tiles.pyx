"""Tiles: a strip of columns laid out by row, so that one walk down another column's rows gives
its sums with the whole strip.

A tile is filled by ranges of keys and then walked, both on several threads.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memset

from ptree._forest cimport BATCH_ROOM, BATCH_ROWS, Forest, Scan, Values, scan_by_key
from ptree._isa cimport (
    ABSENT_CELL, ALL_SUMS, BIT_TILE_COLUMNS, BIT_TILE_SLICES, CELL_TILE_COLUMNS, N, NODE_ROWS,
    ONLY_COUNT, SLACK, X, XX, XY, Y, YY, BitTile, CellTile, ListTile, Totals, kernels, prefetch,
)
from ptree.reducer cimport MOST_PAIRS, Pairs, Reducer, int128

import numpy as np

from ptree.arrays import aligned_empty

cdef enum:
    WORD_BYTES = BIT_TILE_COLUMNS // 8
    GROUP_BYTES = 2 << 20  # of totals, for the columns that are walked side by side

BIT_COLUMNS, BIT_SLICES, CELL_COLUMNS = BIT_TILE_COLUMNS, BIT_TILE_SLICES, CELL_TILE_COLUMNS
COUNT_ONLY = ONLY_COUNT
LIST_INDEX_BITS = 16

cdef const int32_t[::1] in_order = np.arange(1 << LIST_INDEX_BITS, dtype=np.int32)


cdef class Tile:
    """The columns of rank `first` to `first + width`."""

    cdef Forest forest
    cdef Values values
    cdef const int32_t[::1] order
    cdef readonly int64_t first, width
    cdef int wanted
    cdef int64_t safe_rows  # whose products fit 31 bits

    def __init__(self, forest, values, order, first, width, wanted):
        self.forest, self.values, self.order = forest, values, order
        self.first, self.width, self.wanted = first, width, wanted
        self.safe_rows = INT32_MAX // (1 if wanted == ONLY_COUNT else max(values.bound, 1) ** 2)

    cdef inline int partner_count(self, int64_t rank, bint triangle) noexcept nogil:
        return min(self.width, rank - self.first + 1) if triangle else self.width

    cdef int deliver(
        self, Reducer reducer, int64_t rank, const int32_t* partners, int count,
        const Totals* totals, const int128* exact
    ) except -1 nogil:
        cdef int at = 0
        cdef Pairs pairs
        pairs.rank, pairs.first, pairs.stride = rank, self.first, totals.stride
        while at < count:
            pairs.count = min(count - at, MOST_PAIRS)
            pairs.partners, pairs.sums = partners + at, totals.at + at
            pairs.exact = exact + at if exact else NULL
            reducer.take(&pairs)
            at += MOST_PAIRS
        return 0


cdef class DenseTile(Tile):
    """A tile with the same bytes for every row, and one blank row after them."""

    cdef uint8_t[::1] memory
    cdef int64_t row_bytes, room
    cdef int64_t worth_a_visit  # rows of a walked column that repay loading its totals

    def reserve(self, memory):
        """Use `memory`, which may be the last tile's, if it is large enough. Returns what it uses."""
        size = (self.forest.size + 1) * self.row_bytes
        if memory is None or len(memory) < size:
            memory = aligned_empty(size, np.uint8)
        self.memory = memory
        self.clear(self.forest.size, self.forest.size + 1)
        return memory

    def fill(self, slice keys):
        cdef int64_t key, stop = keys.stop
        cdef Scan scan = scan_by_key(self.forest, self.order[self.first:][:self.width], keys)
        key = keys.start
        with nogil:
            while scan.next():
                while key < scan.step_end:  # just before its use, so that it is still in cache
                    self.clear(key * NODE_ROWS, min((key + 1) * NODE_ROWS, self.forest.size))
                    key += 1
                self.put(scan)
            self.clear(key * NODE_ROWS, min(stop * NODE_ROWS, self.forest.size))

    def walk(self, const int32_t[::1] ranks, bint triangle, Reducer reducer):
        """Pass `reducer` the sums of the columns at `ranks` with this tile's."""
        columns_array = np.asarray(self.order)[ranks]
        cdef const int32_t[::1] columns = columns_array
        cdef int64_t i, count, at = 0, entries = 0, size = self.wanted * self.room
        for i in range(columns.shape[0]):
            entries += self.forest.count_at(columns[i])
        # Full columns go down the tile side by side, a part at a time, and share it in cache.
        cdef int64_t span = 1 + self.forest.keys * self.worth_a_visit * len(ranks) // (entries + 1)
        cdef int64_t group = 1 if span >= self.forest.keys else GROUP_BYTES // (8 * size)
        cdef double[::1] memory = aligned_empty(group * size, np.float64)
        cdef uint32_t[::1] scratch = np.empty(BATCH_ROOM << BIT_TILE_SLICES, np.uint32)
        cdef Scan scan = Scan(self.forest, group)
        cdef Totals totals = Totals(NULL, self.room, self.wanted)
        with nogil:
            while at < ranks.shape[0]:
                count = min(group, ranks.shape[0] - at)
                memset(&memory[0], 0, 8 * count * size)
                scan.start(&columns[at], count, 0, self.forest.keys, span)
                while scan.next():
                    totals.at = &memory[scan.index * size]
                    self.add(scan, &scratch[0], &totals)
                for i in range(count):
                    totals.at = &memory[i * size]
                    self.deliver(
                        reducer, ranks[at + i], &in_order[0],
                        self.partner_count(ranks[at + i], triangle), &totals, NULL
                    )
                at += count

    cdef void clear(self, int64_t first_row, int64_t stop_row) noexcept nogil:
        pass

    cdef void put(self, Scan scan) noexcept nogil:
        pass

    cdef void add(self, Scan scan, uint32_t* scratch, const Totals* totals) noexcept nogil:
        pass


@cython.final
cdef class Bits(DenseTile):
    """For the bit-sliced adders. The values have no offsets, and codes up to `top`."""

    cdef BitTile layout

    def __init__(self, forest, Values values, order, first, width, wanted, top):
        super().__init__(forest, values, order, first, width, wanted)
        self.layout.top_code = 0 if wanted == ONLY_COUNT else top
        self.layout.slices = int(self.layout.top_code).bit_length()
        self.layout.blank = forest.size
        self.layout.scale, self.layout.shift = values.scale, values.shifts[0]
        self.row_bytes, self.room = (self.layout.slices + 1) * WORD_BYTES, BIT_TILE_COLUMNS
        self.worth_a_visit = 600 * (self.layout.top_code + 1)

    cdef void clear(self, int64_t first_row, int64_t stop_row) noexcept nogil:
        if first_row < stop_row:
            memset(&self.memory[first_row * self.row_bytes], 0, (stop_row - first_row) * self.row_bytes)

    cdef void put(self, Scan scan) noexcept nogil:
        cdef uint8_t* first = &self.memory[scan.index % WORD_BYTES]
        cdef uint8_t* byte
        cdef const uint32_t* rows = scan.batch.rows
        cdef const int32_t* codes = scan.batch.values
        cdef int64_t i, row_bytes = self.row_bytes
        cdef int word, code, bit = scan.index // WORD_BYTES, slices = self.layout.slices
        if slices:
            scan.read_codes()
        for i in range(scan.batch.count):
            byte = first + rows[i] * row_bytes
            byte[0] |= 1 << bit
            code = codes[i] if slices else 0
            for word in range(slices):
                byte[(word + 1) * WORD_BYTES] |= (code >> word & 1) << bit

    cdef void add(self, Scan scan, uint32_t* scratch, const Totals* totals) noexcept nogil:
        cdef BitTile layout = self.layout
        layout.words = &self.memory[0]
        if layout.slices:
            scan.read_codes()
        kernels().add_bits(&layout, &scan.batch, scratch, totals)


@cython.final
cdef class Cells(DenseTile):
    """For 16-bit multiply-add. The values are smaller than 2^14."""

    def __init__(self, forest, values, order, first, width, wanted):
        super().__init__(forest, values, order, first, width, wanted)
        self.row_bytes, self.room = 2 * CELL_TILE_COLUMNS, CELL_TILE_COLUMNS
        self.worth_a_visit = 200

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

    cdef void add(self, Scan scan, uint32_t* scratch, const Totals* totals) noexcept nogil:
        cdef CellTile layout = CellTile(<const int16_t*>&self.memory[0], self.forest.size)
        scan.read_values(self.values)
        kernels().add_cells(&layout, &scan.batch, self.safe_rows, totals)


@cython.final
cdef class Lists(Tile):
    """For the scatter kernel. A walked row is expected to meet `hits` entries."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] entries
    cdef double hits

    def __init__(self, forest, values, order, first, width, wanted, lists, hits):
        super().__init__(forest, values, order, first, width, wanted)
        self.starts, self.entries, self.hits = lists.starts, lists.entries, hits

    def walk(self, const int32_t[::1] ranks, bint triangle, Reducer reducer):
        cdef int64_t at, rank, rows, stride = self.width + SLACK
        cdef int32_t[::1] counters = aligned_empty(8 * self.width, np.int32)
        cdef int32_t[::1] partners = np.empty(stride, np.int32)
        cdef double[::1] memory = np.empty(self.wanted * stride)
        cdef Totals totals = Totals(&memory[0], stride, self.wanted)
        cdef ListTile layout = ListTile(&self.starts[0], <const uint32_t*>&self.entries[0])
        cdef Scan scan = Scan(self.forest, 1)
        cdef int count
        cdef bint meets_few
        counters[:] = 0
        with nogil:
            for at in range(ranks.shape[0]):
                rank = ranks[at]
                rows = self.forest.count_at(self.order[rank])
                count = self.partner_count(rank, triangle)
                meets_few = rows <= min(self.safe_rows, BATCH_ROWS) and rows * self.hits < self.width
                if not meets_few:
                    memset(totals.at, 0, 8 * self.wanted * stride)
                scan.start(&self.order[rank], 1, 0, self.forest.keys, self.forest.keys)
                while scan.next():
                    if self.wanted != ONLY_COUNT:
                        scan.read_values(self.values)
                    if meets_few:
                        count = kernels().collect_lists(
                            &layout, &scan.batch, count, reducer.min_count, &counters[0],
                            &partners[0], &totals
                        )
                        self.deliver(reducer, rank, &partners[0], count, &totals, NULL)
                    else:
                        kernels().add_lists(
                            &layout, &scan.batch, self.safe_rows, count, &counters[0], &totals
                        )
                if not meets_few:
                    self.deliver(reducer, rank, &in_order[0], count, &totals, NULL)


cdef struct WideSums:
    int128 xx, yy, xy, x, y
    int64_t n


@cython.final
cdef class WideLists(Tile):
    """The scatter in 128-bit sums, for values too large for the kernels' lanes."""

    cdef const int64_t[::1] starts, entries

    def __init__(self, forest, values, order, first, width, wanted, lists):
        super().__init__(forest, values, order, first, width, wanted)
        self.starts, self.entries = lists.starts, lists.entries

    def walk(self, const int32_t[::1] ranks, bint triangle, Reducer reducer):
        cdef int64_t at, j, s, found, stride = self.width + 1
        cdef uint8_t[::1] counter_bytes = aligned_empty(stride * sizeof(WideSums), np.uint8)
        cdef uint8_t[::1] exact_bytes = aligned_empty(ALL_SUMS * stride * sizeof(int128), np.uint8)
        cdef WideSums* counters = <WideSums*>&counter_bytes[0]
        cdef int128* exact = <int128*>&exact_bytes[0]
        cdef int32_t[::1] partners = np.empty(stride, np.int32)
        cdef double[::1] memory = np.empty(ALL_SUMS * stride)
        cdef Totals totals = Totals(&memory[0], stride, ALL_SUMS)
        cdef Scan scan = Scan(self.forest, 1)
        cdef WideSums* sums
        counter_bytes[:] = 0
        with nogil:
            for at in range(ranks.shape[0]):
                found = 0
                scan.start(&self.order[ranks[at]], 1, 0, self.forest.keys, self.forest.keys)
                while scan.next():
                    found = self.scatter(
                        scan, self.partner_count(ranks[at], triangle), counters, &partners[0], found
                    )
                for j in range(found):
                    sums = &counters[partners[j]]
                    exact[N * stride + j], exact[XY * stride + j] = sums.n, sums.xy
                    exact[X * stride + j], exact[XX * stride + j] = sums.x, sums.xx
                    exact[Y * stride + j], exact[YY * stride + j] = sums.y, sums.yy
                    memset(sums, 0, sizeof(WideSums))
                    for s in range(self.wanted):
                        memory[s * stride + j] = to_double(exact[s * stride + j])
                self.deliver(reducer, ranks[at], &partners[0], found, &totals, exact)

    cdef int64_t scatter(
        self, Scan scan, int columns, WideSums* counters, int32_t* partners, int64_t found
    ) noexcept nogil:
        cdef const uint32_t* rows = scan.batch.rows
        cdef int64_t i, at, column, x, y
        cdef WideSums* sums
        scan.read_wide_values(self.values)
        for i in range(scan.batch.count):
            if i + 4 < scan.batch.count:
                prefetch(&self.entries[self.starts[rows[i + 4]]])
            x = scan.wide[i]
            for at in range(self.starts[rows[i]], self.starts[rows[i] + 1]):
                column, y = self.entries[at] & 0xffff, self.entries[at] >> 16
                if column >= columns:
                    break
                sums = &counters[column]
                partners[found] = column
                found += sums.n == 0
                sums.n += 1
                sums.x += x
                sums.y += y
                sums.xx += <int128>x * x
                sums.yy += <int128>y * y
                sums.xy += <int128>x * y
        return found


cdef inline double to_double(int128 value) noexcept nogil:
    """The 128-bit conversion is a slow library call, and rarely needed."""
    return <double><int64_t>value if value == <int64_t>value else <double>value
