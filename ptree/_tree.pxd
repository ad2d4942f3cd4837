from libc.stdint cimport int64_t

from ptree._nodes cimport Tree


cdef class PTree:
    cdef Tree tree
    cdef int64_t size, ones, payload_size
    cdef readonly object nodes, payload


cdef PTree wrap(int64_t size, nodes, payload)
