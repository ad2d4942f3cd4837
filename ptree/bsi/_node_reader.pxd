from libc.stdint cimport int64_t, uint64_t

from ptree.native._dispatch cimport Block, Leaves
from ptree.tree._containers cimport Tree


cdef class NodeReader:
    cdef object owners  # this keeps the memory behind the pointers alive
    cdef int64_t count, key
    cdef Tree* trees  # a cursor for each tree, followed by a copy of each at its first node
    cdef Leaves* leaves
    cdef int64_t* read_at  # for each tree, the key of the node that `leaves` holds
    cdef uint64_t* scratch
    cdef Block* blocks  # working space for the caller

    cdef void rewind(self, int64_t key) noexcept nogil
    cdef const Leaves* at(self, int64_t tree) noexcept nogil
    cdef const Leaves* span(self, int64_t first, int64_t count) noexcept nogil
    cdef bint load(self, int64_t tree, Block* block) noexcept nogil
    cdef void expect(self, int64_t tree, uint64_t live) noexcept nogil


cdef void* allocate(int64_t size) except NULL
