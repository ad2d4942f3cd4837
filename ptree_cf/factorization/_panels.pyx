"""16-bit copies of the items' factors, which bound dot products from above in half the time."""

cimport cython
from libc.math cimport sqrt

from ptree_cf.native._dispatch cimport PANEL_ITEMS, kernels

import numpy as np

from ptree._util.arrays import aligned_zeros


cdef double quantize(const float* factors, int64_t width, int16_t* out) noexcept nogil:
    """Scale a vector to LENGTH and cut it to whole numbers. Return what scales it back."""
    cdef int64_t i
    cdef double norm = sqrt(kernels().dot_product(factors, factors, width))
    # The square of a shorter vector is lost in float32, so it counts as zero.
    cdef float scale = LENGTH / norm if norm > 1e-15 else 0
    for i in range(width):
        out[i] = <int16_t>(factors[i] * scale)
    return 1 / scale if scale > 0 else 0


@cython.final
cdef class ItemPanels:
    """The items' factors, with their 16-bit copies laid out for the kernel."""

    def __init__(self, const float[:, ::1] factors):
        cdef int64_t item, pair, first, width = factors.shape[1], pairs = width // 2
        cdef int64_t room = (factors.shape[0] + PANEL_ITEMS - 1) // PANEL_ITEMS * PANEL_ITEMS
        cdef int32_t[::1] row = np.empty(pairs, np.int32)
        self.factors = factors
        self.panels = aligned_zeros(room * pairs, np.int32)
        self.scales = aligned_zeros(room, np.float32)
        with nogil:
            for item in range(factors.shape[0]):
                self.scales[item] = quantize(&factors[item, 0], width, <int16_t*>&row[0])
                first = (item - item % PANEL_ITEMS) * pairs + item % PANEL_ITEMS
                for pair in range(pairs):
                    self.panels[first + pair * PANEL_ITEMS] = row[pair]

    cdef void bound(
        self, const int16_t* vectors, int count, int64_t first, int64_t stop, float* bounds,
        int64_t stride,
    ) noexcept nogil:
        """Write a row of bounds for each of `count` quantized vectors, in that vector's scale.

        They are for the items from `first`, which starts a panel, to the end of the last panel.
        """
        cdef int64_t width = self.factors.shape[1]
        # Cutting moves each vector by under √width. The rest covers float32's roundings.
        cdef float slack = 2.5 * sqrt(width) * LENGTH
        kernels().bound_products(
            &self.panels[first * (width // 2)], &self.scales[first], stop - first, width // 2,
            <const int32_t*>vectors, count, slack, bounds, stride,
        )
