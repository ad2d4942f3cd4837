"""Ranks one item's similarities, where a few NumPy calls would take several times as long."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy

from ptree_cf.native._dispatch cimport KEY_SLACK, kernels

import numpy as np

cdef struct Ranked:
    float similarity
    int32_t item


def nearest_in_row(const float[::1] similarities, int64_t n, const int32_t[::1] items=None):
    """Return the items with the `n` largest similarities above 0, and those similarities.

    `items` has the item of each similarity, which by default is its position. Ties go to the lower.
    """
    cdef int64_t at, count = similarities.shape[0], room = count + KEY_SLACK
    cdef int32_t* keys = <int32_t*>malloc(room * (2 * sizeof(int32_t) + sizeof(Ranked)))
    if not keys:
        raise MemoryError()
    cdef int32_t* selected = keys + room
    cdef Ranked* ranked = <Ranked*>(selected + room)
    cdef int32_t[::1] nearest
    cdef float[::1] largest
    try:
        memcpy(keys, &similarities[0], count * sizeof(float))  # See kernels/top_k.h.
        count = kernels().select_largest(keys, count, n, selected)
        for at in range(count):
            ranked[at].similarity = similarities[selected[at]]
            ranked[at].item = selected[at] if items is None else items[selected[at]]
        qsort(ranked, count, sizeof(Ranked), compare)
        found = np.empty(min(n, count), np.int32), np.empty(min(n, count), np.float32)
        nearest, largest = found
        for at in range(min(n, count)):
            nearest[at], largest[at] = ranked[at].item, ranked[at].similarity
        return found
    finally:
        free(keys)


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Ranked* a = <const Ranked*>left
    cdef const Ranked* b = <const Ranked*>right
    if a.similarity != b.similarity:
        return -1 if a.similarity > b.similarity else 1
    return a.item - b.item
