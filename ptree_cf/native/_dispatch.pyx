"""Selects the recommenders' kernels for the instruction set that ptree is using."""

from libc.stdint cimport INT32_MAX

from ptree.native._dispatch cimport active_set

cdef extern from "ptree_cf/native/kernels/kernels.h" nogil:
    const RecommenderKernels* RecommenderKernels_of_set(int)


cdef const RecommenderKernels* kernels() noexcept nogil:
    return RecommenderKernels_of_set(active_set())


cdef int64_t break_ties(
    int32_t* keys, const int32_t* ids, int64_t count, int64_t k, int32_t* selected
) noexcept nogil:
    """Cut the k largest keys and their ties, as `select_largest` finds them, down to exactly k.

    Among the keys that tie for last, those with the lower `ids` win. The winners' indices go to
    `selected`, and their number is returned. `keys` is overwritten.
    """
    cdef int32_t least = INT32_MAX
    cdef int64_t i
    for i in range(count):
        least = min(least, keys[i])
    for i in range(count):
        keys[i] = INT32_MAX if keys[i] > least else INT32_MAX - 1 - ids[i]
    return kernels().select_largest(keys, count, k, selected)
