"""Reducers take blocks of pair sums from the driver, on several threads at once."""

from libc.stdint cimport uint64_t

from ptree._isa cimport ALL_SUMS, N, X, XX, XY, Y, YY

import numpy as np


cdef class Reducer:
    def __cinit__(self):
        self.most_pairs = 512  # whose sums stay in the first-level cache

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        with gil:
            raise NotImplementedError()


cdef class SumTable(Reducer):
    """Keeps the sums of the column of rank r in row `slots[r]`, by rank, as 128-bit integers."""

    cdef const int32_t[::1] slots
    cdef uint64_t[:, :, ::1] low
    cdef int64_t[:, :, ::1] high

    def __init__(self, slots, rows, wanted=ALL_SUMS):
        self.wanted, self.min_count, self.slots = wanted, 1, slots
        self.low = np.zeros((ALL_SUMS, rows, len(slots)), np.uint64)
        self.high = np.zeros((ALL_SUMS, rows, len(slots)), np.int64)

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef int64_t s, j, at, partner, slot = self.slots[pairs.rank]
        cdef int128 total
        for s in range(self.wanted):
            for j in range(pairs.count):
                at, partner = s * pairs.stride + j, pairs.first + pairs.partners[j]
                total = pairs.exact[at] if pairs.exact else <int128><int64_t>pairs.sums[at]
                self.low[s, slot, partner] = <uint64_t>total
                self.high[s, slot, partner] = <int64_t>(total >> 64)
        return 0

    def sums(self):
        """n, x, y, xx, yy and xy: as int64 if they all fit, else as Python integers."""
        low, high = np.asarray(self.low), np.asarray(self.high)
        table = low.view(np.int64)
        if (high != table >> 63).any():
            table = high.astype(object) * 2**64 + low.astype(object)
        return [table[s] for s in (N, X, Y, XX, YY, XY)]


cdef class Both(Reducer):
    """Gives two reducers the pairs of one pass."""

    cdef Reducer first, second

    def __init__(self, Reducer first, Reducer second):
        self.first, self.second, self.emptiest_first = first, second, first.emptiest_first
        self.wanted = max(first.wanted, second.wanted)
        self.min_count = min(first.min_count, second.min_count)
        self.most_pairs = min(first.most_pairs, second.most_pairs)

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        self.first.take(pairs)
        return self.second.take(pairs)
