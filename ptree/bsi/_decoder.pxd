from libc.stdint cimport int64_t, uint16_t, uint64_t

from ptree.bsi._node_reader cimport NodeReader


cdef class Decoder:
    cdef NodeReader reader
    cdef void* node  # the codes of a whole node, whole or as a plane for each byte
    cdef uint64_t* codes  # what `read` decoded last
    cdef uint16_t* positions  # the mask's rows within the node
    cdef uint64_t live
    cdef int64_t count

    cdef int64_t select(self) noexcept nogil
    cdef uint64_t* read(self, int64_t first, int64_t bits) noexcept nogil
    cdef void write(
        self, int64_t first, int64_t bits, uint64_t origin, uint64_t* out
    ) noexcept nogil
    cdef void transpose(self, int64_t first, int64_t bits, int width, void* out) noexcept nogil
