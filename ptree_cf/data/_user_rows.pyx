"""Unpacks one user's ratings at a time, for native code that runs without the GIL."""

cimport cython


@cython.final
cdef class UserRowReader:
    """Reads `UserRows`, whether its packed entries have 32 bits or 64."""

    def __init__(self, user_rows):
        self.indptr, packed, self.label_bits, self.lowest, self.step = user_rows
        self.is_wide = packed.itemsize == sizeof(int64_t)
        if self.is_wide:
            self.wide = packed
        else:
            self.narrow = packed

    cdef int64_t read(self, int64_t user, int32_t* items, double* ratings) noexcept nogil:
        """Write the user's items and ratings, and return how many there are."""
        cdef int64_t first = self.indptr[user], count = self.indptr[user + 1] - first
        if self.is_wide:
            unpack(self, &self.wide[first], count, items, ratings)
        else:
            unpack(self, &self.narrow[first], count, items, ratings)
        return count


cdef inline void unpack(
    UserRowReader reader, const Entry* packed, int64_t count, int32_t* items, double* ratings
) noexcept nogil:
    cdef int label_bits = reader.label_bits
    cdef double lowest = reader.lowest, step = reader.step
    cdef int64_t i
    for i in range(count):
        items[i] = packed[i] & ((<Entry>1 << label_bits) - 1)
        ratings[i] = lowest + step * (packed[i] >> label_bits)
