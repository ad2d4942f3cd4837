"""Factor vectors, as rows of float32 that are padded with zeros to a multiple of STEP."""

from libc.stdint cimport int32_t, int64_t

from ptree.native._dispatch cimport prefetch
from ptree_cf.native._dispatch cimport FACTOR_STEP, kernels

import numpy as np

STEP = FACTOR_STEP


def products(
    const float[:, ::1] a, const int32_t[::1] a_rows,
    const float[:, ::1] b, const int32_t[::1] b_rows,
):
    """The dot product of each pair of rows."""
    cdef int64_t q, at, count = a_rows.shape[0], width = a.shape[1]
    results = np.empty(count)
    cdef double[::1] out = results
    with nogil:
        for q in range(count):
            if q + 4 < count:
                for at in range(width // FACTOR_STEP):
                    prefetch(&a[a_rows[q + 4], at * FACTOR_STEP])
                    prefetch(&b[b_rows[q + 4], at * FACTOR_STEP])
            out[q] = kernels().factor_product(&a[a_rows[q], 0], &b[b_rows[q], 0], width)
    return results
