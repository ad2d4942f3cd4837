from libc.stdint cimport int64_t, uint64_t

from ptree.bsi._node_reader cimport NodeReader
from ptree.native._dispatch cimport Block


# The slices of one column: `bits` of a NodeReader's trees, from the `first` on.
cdef struct Span:
    int64_t first, bits


cdef int64_t count_rows(const Block* rows) noexcept nogil
cdef void count_pairs(
    NodeReader reader, const Block* rows, Block* spare, Span xs, Span ys, int64_t* out
) noexcept nogil
cdef uint64_t extreme_of(
    NodeReader reader, Block* rows, Block* spare, Span x, bint is_max
) noexcept nogil
