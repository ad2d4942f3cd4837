cimport cython
from libc.stdint cimport int32_t, int64_t

from ptree_cf.models.recommender._profile cimport Candidates

cdef struct Pair:
    float first, second


@cython.final
cdef class RowSum:
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] columns
    cdef const float[::1] values
    cdef int64_t width

    # What `choose` was given, and the number of entries in those rows.
    cdef int32_t[::1] rows
    cdef float[::1] weights
    cdef int64_t n_rows, n_terms

    cdef float[::1] sums
    cdef bint is_added  # whether `sums` has the chosen rows; if not, it is all zeros
    cdef bint is_dense  # whether so many sums are in use that it pays to scan them all
    cdef int32_t[::1] maxima
    cdef float[::1] pairs  # zeros, in which `add_with` keeps two sums side by side

    cdef void choose(self, const int32_t* rows, const float* weights, int64_t count) noexcept nogil
    cdef void add(self) noexcept nogil
    cdef void add_with(self, RowSum other, const int32_t* ranks) noexcept nogil
    cdef float look_up(self, int64_t column) noexcept nogil
    cdef int64_t nonzero(self, int32_t* columns, float* values) noexcept nogil
    cdef void propose(self, Candidates candidates, int64_t k) noexcept nogil
    cdef int32_t bound(self, Candidates candidates, int64_t k) noexcept nogil
