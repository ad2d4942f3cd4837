# Histories, as kernels take them: user u has entries[starts[u]:starts[u + 1]], by rising rank.

from libc.stdint cimport int32_t, int64_t

from ptree.native._dispatch cimport prefetch

# code << label_bits | item's rank
ctypedef fused Entry:
    int32_t
    int64_t


cdef inline int64_t longest_history(
    const int32_t[::1] users, const int64_t[::1] starts
) noexcept nogil:
    cdef int64_t q, longest = 0
    for q in range(users.shape[0]):
        longest = max(longest, starts[users[q] + 1] - starts[users[q]])
    return longest


cdef inline void prefetch_history(
    const int32_t* users, const int64_t* starts, const void* entries, int entry_bytes
) noexcept nogil:
    """Fetch the first entries of `users[1]`, and where those of `users[2]` start."""
    cdef int line
    prefetch(&starts[users[2]])
    for line in range(8):
        prefetch(<const char*>entries + entry_bytes * starts[users[1]] + 64 * line)
