from libc.stdint cimport int64_t

from ptree.tree._containers cimport Tree, Writer

cdef enum:
    FEW_TREES = 16  # up to this many trees are counted without allocating memory


cdef inline int64_t root_count(Tree tree) noexcept nogil:
    cdef int64_t ones = 0
    while tree.node < tree.end:
        ones += tree.node.count
        tree.node += 1
    return ones


cdef int combine(int operation, Tree a, Tree b, Writer out) except -1 nogil
cdef int64_t count_shared(Tree* trees, int64_t count) except -1 nogil
