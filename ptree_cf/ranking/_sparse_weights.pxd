# Finds one entry of `SparseWeights` from native code.

from libc.stdint cimport int32_t, int64_t

cdef enum:
    LOOK_UP_COST = 64  # `weight_of` takes about as long as adding this many entries of a row.


cdef inline float weight_of(
    const int64_t* indptr, const int32_t* targets, const float* values,
    int64_t source, int64_t target,
) noexcept nogil:
    """Return the weight of a pair, or 0 if it has none."""
    cdef int64_t half, at = indptr[source], left = indptr[source + 1] - at
    while left > 1:  # No branch depends on the data, so the CPU overlaps one search with the next.
        half = left >> 1
        at += half * (targets[at + half] <= target)
        left -= half
    return values[at] if left and targets[at] == target else 0
