from libc.stdint cimport int64_t, uint64_t

from ptree.native._dispatch cimport Block, Leaves
from ptree.tree._containers cimport Tree


# Some trees, read together a key at a time.
cdef class Reader:
    cdef object owners, memory
    cdef int64_t count, key
    cdef Tree* trees
    cdef Leaves* leaves
    cdef int64_t* read_at  # the key that each of `leaves` is for
    cdef uint64_t* scratch
    cdef Block* blocks  # for the caller to work in

    cdef void rewind(self, int64_t key) noexcept nogil
    cdef const Leaves* at(self, int64_t tree) noexcept nogil
    cdef bint load(self, int64_t tree, Block* block) noexcept nogil
    cdef void expect(self, int64_t tree, uint64_t live) noexcept nogil
