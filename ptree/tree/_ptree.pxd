from libc.stdint cimport int64_t

from ptree.tree._containers cimport Tree


cdef class PTree:
    cdef Tree tree
    cdef int64_t size, ones, payload_size
    cdef object owner  # a closed Writer, if that holds the tree's memory
    cdef object node_array, payload_array  # with an owner, these are made on demand
    cdef readonly object row_order  # see the module of that name
    # These are set only while the tree is deferred: it then stands for the AND of the terms.
    cdef object terms, evaluate
    cdef bint is_reused  # whether its terms have been asked for before

    cdef PTree ready(self)


cdef PTree wrap(int64_t size, nodes, payload)
