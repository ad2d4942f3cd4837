"""The reducer that writes co-supports into a matrix."""

cimport cython
from libc.stdint cimport int64_t

from ptree.reducer cimport N, ONLY_COUNT, Pairs, Reducer


@cython.final
cdef class GramReducer(Reducer):
    """`matrix` is by rank, and starts as zeros of float32 or float64."""

    cdef float[:, ::1] singles
    cdef double[:, ::1] doubles
    cdef bint is_double

    def __init__(self, matrix):
        self.n_sums, self.min_count, self.is_double = ONLY_COUNT, 1, matrix.itemsize == 8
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
