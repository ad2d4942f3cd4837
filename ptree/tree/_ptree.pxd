from libc.stdint cimport int64_t

from ptree.tree._containers cimport Tree


cdef class PTree:
    cdef Tree tree
    cdef int64_t size, ones, payload_size
    cdef object node_array, payload_array
    cdef object terms, evaluate  # while it is deferred: it is the AND of the terms
    cdef bint is_reused

    cdef PTree ready(self)


cdef PTree wrap(int64_t size, nodes, payload)
