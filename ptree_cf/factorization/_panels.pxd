cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t

cdef enum:
    LENGTH = 32766  # of each 16-bit vector, so that no dot product overflows 32 bits


cdef double quantize(const float* factors, int64_t width, int16_t* out) noexcept nogil


@cython.final
cdef class ItemPanels:
    cdef const float[:, ::1] factors
    cdef int32_t[::1] panels
    cdef float[::1] scales  # What multiplies each item's bounds. It is padded to whole panels.

    cdef void bound(
        self, const int16_t* vectors, int count, int64_t first, int64_t stop, float* bounds,
        int64_t stride,
    ) noexcept nogil
