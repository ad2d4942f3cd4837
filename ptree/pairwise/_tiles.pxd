from libc.stdint cimport int32_t, int64_t

from ptree.native._dispatch cimport Totals
from ptree.reducer cimport Reducer, int128
from ptree.tree._forest cimport Forest, Scan, ValueTransform


# The state of the column that is being scanned against a tile.
cdef struct Scanned:
    int64_t pop_index
    int partners  # it is paired with this many of the tile's first columns
    void* sums
    void* scratch


cdef class Tile:
    cdef Forest forest
    cdef ValueTransform values
    cdef const int32_t[::1] by_popularity
    cdef int64_t first, width
    cdef int n_sums
    cdef int64_t safe_rows  # a sum of products over this many rows fits 31 bits
    cdef int64_t scratch_bytes
    cdef readonly int64_t sums_bytes

    cdef int add(self, Scan scan, const Scanned* current, Reducer reducer) except -1 nogil
    cdef int finish(self, const Scanned* current, Reducer reducer) except -1 nogil
    cdef int deliver(
        self, Reducer reducer, int64_t pop_index, const int32_t* partners, int count,
        const Totals* totals, const int128* exact
    ) except -1 nogil
