"""Reducers take blocks of pair sums from the driver, on several threads at once."""

cimport cython
from libc.stdint cimport uint64_t

import numpy as np

cdef enum:
    FED = 512  # pairs at a time

SUMS = ALL_SUMS


cdef class Reducer:
    def __cinit__(self):
        self.max_pairs = 512  # whose sums stay in the first-level cache

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        with gil:
            raise NotImplementedError()


@cython.final
cdef class SumTable(Reducer):
    """Adds up the first `n_sums` sums of each pair, in 64 bits or if `is_wide` in 128."""

    cdef const int32_t[::1] row_of, column_of
    cdef int64_t[:, :, ::1] low, high
    cdef bint is_wide

    def __init__(self, rows, columns, n_sums, is_wide):
        self.n_sums, self.min_count, self.is_wide = n_sums, 1, is_wide
        self.low = np.zeros((rows, columns, n_sums), np.int64)
        self.high = np.zeros((rows if is_wide else 0, columns, n_sums), np.int64)

    def aim(self, row_of, column_of):
        """From now on, the ranks r and q go to the cell at `row_of[r]` and `column_of[q]`."""
        self.row_of, self.column_of = row_of, column_of

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef int64_t s, j, at, column, row = self.row_of[pairs.pop_index]
        cdef int128 total
        for j in range(pairs.count):
            column = self.column_of[pairs.first + pairs.partners[j]]
            for s in range(self.n_sums):
                at = s * pairs.stride + j
                total = pairs.exact[at] if pairs.exact else <int128><int64_t>pairs.sums[at]
                total += self.total(row, column, s)
                self.low[row, column, s] = <int64_t>total
                if self.is_wide:
                    self.high[row, column, s] = <int64_t>(total >> 64)
        return 0

    cdef inline int128 total(self, int64_t row, int64_t column, int64_t s) noexcept nogil:
        if not self.is_wide:
            return self.low[row, column, s]
        cdef int128 high = self.high[row, column, s]
        return high * (<int128>1 << 64) + <uint64_t>self.low[row, column, s]

    def feed(self, Reducer reducer, const int32_t[::1] ranks):
        """Pass on the pairs that share a row. Row i is of `ranks[i]`, and a column is its rank."""
        cdef int32_t partners[FED]
        cdef double sums[ALL_SUMS * FED]
        cdef int128 exact[ALL_SUMS * FED]
        cdef Pairs pairs = Pairs(0, 0, &partners[0], 0, &sums[0], &exact[0], FED)
        cdef int64_t row, column, s, at, columns = self.low.shape[1]
        with nogil:
            for row in range(ranks.shape[0]):
                pairs.pop_index = ranks[row]
                for column in range(columns):
                    if self.low[row, column, N]:
                        for s in range(self.n_sums):
                            at = s * FED + pairs.count
                            exact[at] = self.total(row, column, s)
                            sums[at] = to_double(exact[at])
                        partners[pairs.count] = column
                        pairs.count += 1
                    if pairs.count == FED or (pairs.count and column == columns - 1):
                        reducer.take(&pairs)
                        pairs.count = 0

    def sums(self):
        """n, x, y, xx, yy and xy: as int64 if they all fit, else as Python integers."""
        table, high = np.asarray(self.low), np.asarray(self.high)
        if self.is_wide and (high != table >> 63).any():
            table = high.astype(object) * 2**64 + table.view(np.uint64).astype(object)
        return [table[:, :, s] if s < self.n_sums else None for s in (N, X, Y, XX, YY, XY)]


cdef class Both(Reducer):
    """Gives two reducers the pairs of one pass."""

    cdef Reducer first, second

    def __init__(self, Reducer first, Reducer second):
        self.first, self.second, self.emptiest_first = first, second, first.emptiest_first
        self.n_sums = max(first.n_sums, second.n_sums)
        self.min_count = min(first.min_count, second.min_count)
        self.max_pairs = min(first.max_pairs, second.max_pairs)

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        self.first.take(pairs)
        return self.second.take(pairs)
