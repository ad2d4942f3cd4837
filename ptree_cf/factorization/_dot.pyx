"""Dot products of latent factors.

Factors are rows of float32, padded with zeros to a multiple of `WIDTH_MULTIPLE`.
"""

from libc.stdint cimport int32_t, int64_t

from ptree.native._dispatch cimport prefetch
from ptree_cf.native._dispatch cimport FACTOR_STEP, kernels

import numpy as np

WIDTH_MULTIPLE = FACTOR_STEP

cdef enum:
    LOOKAHEAD = 4  # how many pairs ahead the rows are prefetched


def row_dot_products(
    const float[:, ::1] a, const int32_t[::1] a_rows,
    const float[:, ::1] b, const int32_t[::1] b_rows,
):
    """Return the dot product of `a[a_rows[q]]` and `b[b_rows[q]]` for each q."""
    cdef int64_t q, part, count = a_rows.shape[0], width = a.shape[1]
    results = np.empty(count)
    cdef double[::1] out = results
    with nogil:
        for q in range(count):
            if q + LOOKAHEAD < count:
                for part in range(width // FACTOR_STEP):
                    prefetch(&a[a_rows[q + LOOKAHEAD], part * FACTOR_STEP])
                    prefetch(&b[b_rows[q + LOOKAHEAD], part * FACTOR_STEP])
            out[q] = kernels().dot_product(&a[a_rows[q], 0], &b[b_rows[q], 0], width)
    return results
