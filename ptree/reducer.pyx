"""Reducers, which take the sums of many pairs of columns from `PairSums.reduce`.

reducer.pxd declares the base class, and describes what a reducer is given.
"""

cimport cython
from libc.stdint cimport uint64_t

import numpy as np

cdef enum:
    BLOCK_PAIRS = 512  # the sums of this many pairs stay in the first-level cache

SUMS = ALL_SUMS


cdef class Reducer:
    """The base class. A subclass sets `n_sums` and `min_count`, and overrides `take`."""

    def __cinit__(self):
        self.max_pairs = BLOCK_PAIRS

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        with gil:
            raise NotImplementedError()


@cython.final
cdef class SumTable(Reducer):
    """A dense table that adds up the first `n_sums` sums of each pair.

    The totals take 64 bits, or 128 if `is_wide`. Call `map_columns` before it is given any pairs.
    """

    cdef const int32_t[::1] row_of, column_of
    cdef int64_t[:, :, ::1] low, high
    cdef bint is_wide

    def __init__(self, rows, columns, n_sums, is_wide):
        self.n_sums, self.min_count, self.is_wide = n_sums, 1, is_wide
        self.low = np.zeros((rows, columns, n_sums), np.int64)
        self.high = np.zeros((rows if is_wide else 0, columns, n_sums), np.int64)

    def map_columns(self, row_of, column_of):
        """Add the pair with popularity indices p and q at `[row_of[p], column_of[q]]`."""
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

    def sums(self):
        """The matrices n, x, y, xx, yy and xy, with None for a sum that was not asked for.

        They hold int64 if every total fits, and otherwise Python integers.
        """
        table, high = np.asarray(self.low), np.asarray(self.high)
        if self.is_wide and (high != table >> 63).any():
            table = high.astype(object) * 2**64 + table.view(np.uint64).astype(object)
        return [table[:, :, s] if s < self.n_sums else None for s in (N, X, Y, XX, YY, XY)]


cdef class Both(Reducer):
    """Passes every pair to two reducers, so that one pass serves both."""

    cdef Reducer first, second

    def __init__(self, Reducer first, Reducer second):
        self.first, self.second = first, second
        self.emptiest_first = first.emptiest_first
        self.n_sums = max(first.n_sums, second.n_sums)
        self.min_count = min(first.min_count, second.min_count)
        self.max_pairs = min(first.max_pairs, second.max_pairs)

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        self.first.take(pairs)
        return self.second.take(pairs)
