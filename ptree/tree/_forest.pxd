from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint64_t

from ptree.native._dispatch cimport Batch
from ptree.tree._containers cimport Tree

cdef enum:
    BATCH_ROWS = 1 << 14  # a scan reads whole nodes until it has this many rows
    BATCH_CAPACITY = (1 << 14) + (1 << 15) + 64  # BATCH_ROWS + NODE_ROWS + SLACK


cdef class Forest:
    cdef readonly int64_t size, keys, bits
    cdef readonly dict arrays
    cdef const int64_t[::1] node_starts, payload_starts, entry_starts
    cdef const uint64_t[::1] nodes
    cdef const uint16_t[::1] payload
    cdef const uint8_t[::1] slices
    cdef int64_t stride  # the bytes in one slice

    cdef Tree tree_at(self, int64_t column) noexcept nogil
    cdef int64_t count_at(self, int64_t column) noexcept nogil


cdef class ValueTransform:
    cdef readonly int64_t scale, bound
    cdef const int64_t[::1] shifts, row_offsets
    cdef const int16_t[::1] narrow_offsets  # the row offsets in 16 bits, for the kernel `center`
    cdef bint has_row_offsets


# How far a scan has read in one column: its next node, and the index of that node's first entry.
cdef struct Cursor:
    Tree tree
    int64_t entry


cdef class Scan:
    # What the caller reads.
    cdef Forest forest
    cdef Batch batch
    cdef int64_t* wide
    cdef int64_t index

    # The scan's own position. `step_end` is the key at which the current span ends.
    cdef Cursor* cursors
    cdef const int32_t* columns
    cdef int64_t count, step_end, stop_key, span, bits_read

    cdef void start(
        self, const int32_t* columns, int64_t count, int64_t first_key, int64_t stop_key,
        int64_t span
    ) noexcept nogil
    cdef bint next(self) noexcept nogil
    cdef void read_codes(self) noexcept nogil
    cdef void read_values(self, ValueTransform values) noexcept nogil
    cdef void read_wide_codes(self) noexcept nogil
    cdef void read_wide_values(self, ValueTransform values) noexcept nogil


cdef Scan scan_by_key(Forest forest, const int32_t[::1] columns, slice keys)
