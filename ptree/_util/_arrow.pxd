"""The structures of Arrow's C data interface, through which Polars and pandas share strings."""

from libc.stdint cimport int32_t, int64_t

cdef enum:
    INLINE_BYTES = 12  # A string of up to this many bytes lies in its view, from `prefix` on.


cdef struct StringView:
    int32_t size
    char prefix[4]
    int32_t buffer
    int32_t offset


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data


cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    void** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data


cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data
