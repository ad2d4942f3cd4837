"""One pass of a counting sort. It releases the GIL."""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def counting_sort(const int32_t[:] keys, int64_t span, const int32_t[::1] rows=None):
    """Return `rows`, or all the rows, sorted stably by their keys, and each key's count.

    The keys must be from 0 to below `span`, and `rows` must list every row once.
    """
    order, counts = np.empty(keys.shape[0], np.int32), np.zeros(span, np.int32)
    cdef int32_t[::1] out = order, count = counts, starts = np.empty(span, np.int32)
    cdef int64_t i, row, key, total = 0
    cdef bint has_rows = rows is not None
    with nogil:
        for i in range(keys.shape[0]):
            count[keys[i]] += 1
        for key in range(span):
            starts[key] = total
            total += count[key]
        for i in range(keys.shape[0]):
            row = rows[i] if has_rows else i
            key = keys[row]
            out[starts[key]] = row
            starts[key] += 1
    return order, counts
