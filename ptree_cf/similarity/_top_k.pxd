# What a reducer needs to add to lists of nearest neighbours. A "slot" is the number of a list.

from libc.stdint cimport int32_t, int64_t, uint8_t

cdef enum:
    ANY_KEY = 1  # the least key of a similarity above 0

cdef struct Neighbor:
    int32_t key  # the bits of a positive float32 similarity, whose integer order is its order
    int32_t item  # an item index, not a popularity index
    int32_t support

cdef struct ListHeader:
    int32_t count
    uint8_t locked


cdef class TopKNeighbors:
    cdef readonly int64_t k
    cdef const int32_t[::1] slots  # for each popularity index, the slot of that item's list
    cdef int64_t capacity  # of the largest list
    cdef const int64_t[::1] starts  # of each list's room in `neighbors`, and then its end
    cdef bint in_bulk
    cdef object memory  # owns the four arrays below
    cdef Neighbor* neighbors
    cdef ListHeader* headers
    # Each list's bounds, which only rise and may be read without its lock.
    cdef int32_t* min_keys  # the least key that could still enter
    cdef int64_t* cutoffs  # the priority to beat, which also keeps out the ties that would lose

    cdef void prefetch_end(self, int64_t slot) noexcept nogil
    cdef void prefetch_list(self, int64_t slot) noexcept nogil
    cdef int add(self, int64_t slot, const Neighbor* found, int count) except -1 nogil
    cdef int32_t entry_bound(self, int64_t slot) except -1 nogil
    cdef int prune(self, int64_t slot, const Neighbor* more, int64_t n_more) except -1 nogil


cdef inline int64_t priority(const Neighbor* neighbor) noexcept nogil:
    """One number that orders neighbours: higher for a higher similarity, then for a lower item."""
    return (<int64_t>neighbor.key << 32) - neighbor.item
