from libc.stdint cimport int32_t, int64_t, uint8_t

cdef struct Choice:
    double score
    int64_t rank


# One user's list in the making. Items are ranks throughout.
cdef class TopNHeap:
    cdef int64_t query, user
    cdef int64_t rated  # the user's history is this many of `ranks` and `ratings`
    cdef int32_t* ranks
    cdef double* ratings
    cdef int64_t limit  # only ranks below it may be offered
    cdef double floor  # a lower score cannot enter the list
    cdef double* scores  # zeros by rank, for a scorer to use and to clear
    cdef int32_t* touched  # and room for a rank of each
    cdef int64_t* cursors  # and for a number and a row for each of the history
    cdef const float** rows

    cdef uint8_t* blocked
    cdef Choice* heap
    cdef int64_t n, held

    cdef void offer(self, int64_t rank, double score) noexcept nogil
    cdef void offer_touched(self, int64_t count) noexcept nogil
    cdef void sink(self, Choice choice) noexcept nogil


cdef class Scorer:
    cdef void score(self, TopNHeap chooser) noexcept nogil
