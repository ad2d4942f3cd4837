"""Tiles, which lay a block of columns out by row for the pair-sum kernels.

One scan of another column's rows then gives that column's sums with the whole block. During the
scan, the running sums lie in `sums_bytes` bytes, which are zero before and after it. Each kind of
tile defines how to `add` a batch of rows to them, and how to `finish` them for the reducer.

Columns are numbered by popularity index, except where `by_popularity` is used to read the forest.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

from ptree.native._dispatch cimport Totals
from ptree.reducer cimport (
    ALL_SUMS, N, ONLY_COUNT, UP_TO_PRODUCTS, X, XX, XY, Y, YY, Pairs, Reducer, int128,
)
from ptree.tree._forest cimport Scan

import numpy as np

from ptree._util.arrays import aligned_empty, aligned_zeros

cdef extern from "ptree/native/kernels/kernels.h":
    void check_sum_order "CHECK_SUM_ORDER"(int, int, int, int, int, int, int, int, int)

# This fails to compile if reducer.pxd and the kernels number the sums differently.
check_sum_order(N, XX, YY, XY, X, Y, ONLY_COUNT, UP_TO_PRODUCTS, ALL_SUMS)

COUNT_ONLY = ONLY_COUNT  # for Python


cdef class Tile:
    """The columns with popularity indices from `first` up to `first + width`."""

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
