from libc.stdint cimport int32_t, int64_t, uint8_t

cdef struct Neighbor:
    int32_t key  # the bits of a positive float32 similarity
    int32_t item
    int32_t support

cdef struct Shelf:
    int32_t count
    uint8_t locked


cdef class TopKNeighbors:
    cdef readonly int64_t n
    cdef const int32_t[::1] slots  # by rank: which list is that item's
    cdef int64_t room
    cdef object memory
    cdef Neighbor* neighbors
    cdef Shelf* shelves
    cdef int32_t* floors  # by list: the least key that could still enter it
    cdef int64_t* bars  # the same as a precedence, which also keeps out the ties that would lose

    cdef void expect(self, int64_t slot) noexcept nogil
    cdef int add(self, int64_t slot, const Neighbor* found, int count) except -1 nogil
    cdef int prune(self, int64_t slot) except -1 nogil


cdef inline int64_t precedence(const Neighbor* neighbor) noexcept nogil:
    return (<int64_t>neighbor.key << 32) - neighbor.item
