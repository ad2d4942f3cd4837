# `UserRows`, as native code reads it. User u has `packed[indptr[u]:indptr[u + 1]]`, sorted by the
# items' popularity index. Here and in the modules that use this one, that index is the "item".

from libc.stdint cimport int32_t, int64_t

from ptree.native._dispatch cimport prefetch

# One rating: `code << label_bits | item`, where the code stands for `lowest + step * code`.
ctypedef fused Entry:
    int32_t
    int64_t

cdef enum:
    CACHE_LINE_BYTES = 64
    PREFETCHED_LINES = 8


cdef class UserRowReader:
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] narrow  # the packed entries are in this array or in `wide`
    cdef const int64_t[::1] wide
    cdef bint is_wide
    cdef int label_bits
    cdef double lowest, step

    cdef int64_t read(self, int64_t user, int32_t* items, double* ratings) noexcept nogil


cdef inline int64_t longest_history(
    const int32_t[::1] users, const int64_t[::1] indptr
) noexcept nogil:
    cdef int64_t q, longest = 0
    for q in range(users.shape[0]):
        longest = max(longest, indptr[users[q] + 1] - indptr[users[q]])
    return longest


cdef inline void prefetch_history(
    const int32_t* users, const int64_t* indptr, const void* packed, int entry_bytes
) noexcept nogil:
    """Prefetch the first entries of `users[1]`, and the offset of the row of `users[2]`."""
    cdef int line
    prefetch(&indptr[users[2]])
    for line in range(PREFETCHED_LINES):
        prefetch(<const char*>packed + entry_bytes * indptr[users[1]] + CACHE_LINE_BYTES * line)
