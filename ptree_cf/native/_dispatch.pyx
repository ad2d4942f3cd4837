"""The filtering kernels for the instruction set that ptree uses."""

from libc.stdint cimport INT32_MAX

from ptree.native._dispatch cimport active_set

cdef extern from "ptree_cf/native/kernels/kernels.h" nogil:
    const FilterKernels* FilterKernels_of_set(int)


cdef const FilterKernels* kernels() noexcept nogil:
    return FilterKernels_of_set(active_set())


cdef int64_t break_ties(
    int32_t* keys, const int32_t* ids, int64_t count, int64_t k, int32_t* chosen
) noexcept nogil:
    """Of a closed neighbourhood, list the places of exactly k: lower ids win. Spoils `keys`."""
    cdef int32_t least = INT32_MAX
    cdef int64_t i
    for i in range(count):
        least = min(least, keys[i])
    for i in range(count):
        keys[i] = INT32_MAX if keys[i] > least else INT32_MAX - 1 - ids[i]
    return kernels().choose_largest(keys, count, k, chosen)
