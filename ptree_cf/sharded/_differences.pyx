"""Lists the pairs of items that share a rater, so that the pairs that share none cost nothing."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from ptree.reducer cimport ALL_SUMS, N, X, Y, Pairs, Reducer

import numpy as np


@cython.final
cdef class DifferenceLister(Reducer):
    """Notes each pair's co-support and its Σ(x - y) in steps of the scale. It takes one thread."""

    cdef int32_t[:, ::1] words
    cdef double[::1] differences
    cdef int64_t step, count

    def __init__(self, int64_t most_pairs, int64_t step):
        self.n_sums, self.min_count, self.step = ALL_SUMS, 1, step
        self.words, self.differences = np.empty((3, most_pairs), np.int32), np.empty(most_pairs)

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef int64_t j, partner, x = X * pairs.stride, y = Y * pairs.stride
        for j in range(pairs.count):
            partner = pairs.first + pairs.partners[j]
            if partner == pairs.pop_index or not pairs.sums[N * pairs.stride + j]:
                continue
            if self.count == self.differences.shape[0]:
                with gil:
                    raise IndexError("there are more pairs than there is room for")
            self.words[0, self.count], self.words[1, self.count] = pairs.pop_index, partner
            self.words[2, self.count] = <int32_t>pairs.sums[N * pairs.stride + j]
            self.differences[self.count] = (pairs.sums[x + j] - pairs.sums[y + j]) / self.step
            self.count += 1
        return 0

    def finish(self):
        """Return the pairs' two popularity indices, their co-supports and their differences."""
        return *np.asarray(self.words)[:, :self.count], np.asarray(self.differences)[:self.count]
