from libc.stdint cimport int64_t, uint8_t

from ptree.tree._containers cimport Tree, Writer


cdef Writer write_bytes(const uint8_t[::1] packed)
cdef Writer write_indices(indices, int64_t size)
cdef Writer write_full(int64_t size)
cdef to_bytes(Tree tree, int64_t size)
cdef first_rows(Tree tree, int64_t count)
cdef read_only_view(owner, const void* start, int64_t n_bytes, dtype)
