"""Adds up the rows of a sparse matrix for one user, which is most of the work of a list."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memset

from ptree.native._dispatch cimport prefetch
from ptree_cf.native._dispatch cimport KEY_GROUPS, KEY_SLACK, kernels
from ptree_cf.ranking._sparse_weights cimport weight_of

import numpy as np

cdef enum:
    SCAN_SPEEDUP = 16  # A scan passes over this many sums in the time that it takes to visit one.
    ROWS_AHEAD = 2  # While one row of links is added, the one this much later is prefetched.
    LINE = 16  # the links in a cache line

ctypedef fused Sum:
    float
    Pair


cdef inline void add_to(Sum* total, Sum weight, float value) noexcept nogil:
    if Sum is float:
        total[0] += weight * value
    else:
        total[0] = Pair(total.first + weight.first * value, total.second + weight.second * value)


cdef inline void add_row(
    RowSum matrix, int64_t row, int64_t later_row, Sum weight, Sum* sums
) noexcept nogil:
    cdef const int32_t* columns = &matrix.columns[0]
    cdef const float* values = &matrix.values[0]
    cdef int64_t step, at = matrix.indptr[row], stop = matrix.indptr[row + 1]
    cdef int64_t ahead = matrix.indptr[later_row] - at
    while at + LINE <= stop:
        prefetch(columns + at + ahead)
        prefetch(values + at + ahead)
        for step in range(LINE):
            add_to(&sums[columns[at + step]], weight, values[at + step])
        at += LINE
    for step in range(at, stop):
        add_to(&sums[columns[step]], weight, values[step])


@cython.final
cdef class RowSum:
    """A weighted sum of some rows of a CSR matrix, held densely. _row_sum.pxd has its fields."""

    def __init__(self, indptr, columns, values, width):
        self.indptr, self.columns, self.values, self.width = indptr, columns, values, width
        self.sums = np.zeros(width + KEY_SLACK, np.float32)
        self.pairs = np.zeros(2 * width + 1, np.float32)
        self.rows, self.weights = np.empty(len(indptr), np.int32), np.empty(len(indptr), np.float32)
        self.maxima = np.empty(KEY_GROUPS + KEY_SLACK, np.int32)

    cdef void choose(self, const int32_t* rows, const float* weights, int64_t count) noexcept nogil:
        """Clear the sums, and set the rows that are to be added up."""
        cdef const int64_t* indptr = &self.indptr[0]
        cdef const int32_t* columns = &self.columns[0]
        cdef float* sums = &self.sums[0]
        cdef int64_t i, at, n_terms = 0
        if self.is_added and self.is_dense:
            memset(sums, 0, self.width * sizeof(float))
        elif self.is_added:
            for i in range(self.n_rows):
                for at in range(indptr[self.rows[i]], indptr[self.rows[i] + 1]):
                    sums[columns[at]] = 0
        for i in range(count):  # This loop also brings the start of every row into the cache.
            self.rows[i], self.weights[i] = rows[i], weights[i]
            n_terms += indptr[rows[i] + 1] - indptr[rows[i]]
            prefetch(columns + indptr[rows[i]])
            prefetch(&self.values[indptr[rows[i]]])
        self.n_rows, self.n_terms = count, n_terms
        self.is_added, self.is_dense = False, SCAN_SPEEDUP * n_terms > self.width

    cdef void add(self) noexcept nogil:
        """Fill `sums`, unless that is done."""
        cdef int64_t i, later
        for i in range(0 if self.is_added else self.n_rows):
            later = self.rows[min(i + ROWS_AHEAD, self.n_rows - 1)]
            add_row[float](self, self.rows[i], later, self.weights[i], &self.sums[0])
        self.is_added = True

    cdef void add_with(self, RowSum other, const int32_t* ranks) noexcept nogil:
        """Fill two sums of one matrix together, as a pair costs the CPU no more than one float.

        The rows of each must ascend by `ranks`.
        """
        cdef Pair* pairs = <Pair*>&self.pairs[0]
        cdef float* firsts = &self.sums[0]
        cdef float* seconds = &other.sums[0]
        cdef int64_t at, row, later, rank, other_rank, i = 0, j = 0
        cdef Pair weight
        while i < self.n_rows or j < other.n_rows:
            rank = ranks[self.rows[i]] if i < self.n_rows else INT32_MAX
            other_rank = ranks[other.rows[j]] if j < other.n_rows else INT32_MAX
            row, weight = self.rows[i] if rank <= other_rank else other.rows[j], Pair(0, 0)
            later = self.rows[i + ROWS_AHEAD] if i + ROWS_AHEAD < self.n_rows else row
            if rank <= other_rank:
                weight.first, i = self.weights[i], i + 1
            if other_rank <= rank:
                weight.second, j = other.weights[j], j + 1
            add_row[Pair](self, row, later, weight, pairs)
        for at in range(self.width):
            firsts[at], seconds[at] = pairs[at].first, pairs[at].second
        memset(pairs, 0, self.width * sizeof(Pair))
        self.is_added = other.is_added = True

    cdef float look_up(self, int64_t column) noexcept nogil:
        """Return one sum without adding the rows, whose columns must ascend. The bits are equal."""
        cdef float total = 0
        cdef int64_t i
        for i in range(self.n_rows):
            total += self.weights[i] * weight_of(
                &self.indptr[0], &self.columns[0], &self.values[0], self.rows[i], column
            )
        return total

    cdef int64_t nonzero(self, int32_t* columns, float* values) noexcept nogil:
        """Write the columns whose sums are not 0, and those sums. Return their number."""
        cdef float* sums = &self.sums[0]
        cdef int64_t i, at, count = 0
        for i in range(self.n_rows):
            for at in range(self.indptr[self.rows[i]], self.indptr[self.rows[i] + 1]):
                columns[count], values[count] = self.columns[at], sums[self.columns[at]]
                count += sums[self.columns[at]] != 0
                sums[self.columns[at]] = 0  # Another row may have this column too.
        for i in range(count):
            sums[columns[i]] = values[i]
        return count

    cdef void propose(self, Candidates candidates, int64_t k) noexcept nogil:
        """Add the k columns with the largest positive sums, of those that are not blocked."""
        cdef int32_t* keys = &candidates.keys[0]
        cdef int32_t* ids = &candidates.ids[0]
        cdef const int32_t* sums = <int32_t*>&self.sums[0]  # As keys. See kernels/top_k.h.
        cdef int64_t at, found, count = 0
        if self.is_dense:
            found = kernels().select_above(sums, self.width, self.bound(candidates, k), ids)
        else:
            found = self.nonzero(ids, <float*>keys)
        for at in range(found):
            ids[count], keys[count] = ids[at], sums[ids[at]]
            count += not candidates.blocked[ids[at]]
        candidates.add_best(count, k)

    cdef int32_t bound(self, Candidates candidates, int64_t k) noexcept nogil:
        """Return a key that the k best sums are all above: the k-th best of the groups' bests."""
        cdef int32_t* maxima = &self.maxima[0]
        cdef int32_t* selected = &candidates.selected[0]
        cdef int32_t least = INT32_MAX
        cdef int64_t at, count = min(self.width, KEY_GROUPS)
        kernels().group_maxima(<int32_t*>&self.sums[0], candidates.blocked, self.width, maxima)
        count = kernels().select_largest(maxima, count, k, selected)
        for at in range(count):
            least = min(least, maxima[selected[at]])
        return least - 1 if count >= k else 0
