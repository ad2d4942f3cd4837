"""Builds EASE's Gram matrix, whose entries are the co-supports of the pairs of items."""

cimport cython
from libc.stdint cimport int64_t

from ptree.reducer cimport N, ONLY_COUNT, Pairs, Reducer


@cython.final
cdef class GramReducer(Reducer):
    """Writes co-supports to `matrix`: zeros of float32 or float64, in order of popularity."""

    cdef float[:, ::1] singles
    cdef double[:, ::1] doubles
    cdef bint is_double

    def __init__(self, matrix):
        self.n_sums, self.min_count = ONLY_COUNT, 1
        self.is_double = matrix.itemsize == sizeof(double)
        if self.is_double:
            self.doubles = matrix
        else:
            self.singles = matrix

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef const double* n = pairs.sums + N * pairs.stride
        cdef int64_t j
        for j in range(pairs.count):
            if self.is_double:
                self.doubles[pairs.pop_index, pairs.first + pairs.partners[j]] = n[j]
            else:
                self.singles[pairs.pop_index, pairs.first + pairs.partners[j]] = n[j]
        return 0
