"""Top-N scoring by dot products alone, for large catalogues.

A first pass over 16-bit copies of the factors bounds every score from above, for several users at
once. Only an item whose bound could enter the list is then scored from its float32 factors. So a
list is exactly what scoring every item would give, whoever else is asked.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t

from ptree_cf.factorization._panels cimport ItemPanels, quantize
from ptree_cf.native._dispatch cimport kernels
from ptree_cf.ranking._top_n cimport Scorer, TopNHeap

import numpy as np

cdef enum:
    BLOCK_USERS = 12  # who share one pass over the items
    FEW = 16  # Scoring one item in this many is quicker than bounding them all.


@cython.final
cdef class BoundedDotScorer(Scorer):
    """Scores `user_factors[user] · item`, and offers nothing to a user whose factors are zero.

    It looks ahead in `users`, which must be those of the selection. Threads cannot share one.
    """

    cdef ItemPanels items
    cdef const float[:, ::1] user_factors
    cdef const int32_t[::1] users
    # The block of queries whose bounds are at hand.
    cdef int64_t first, stop
    cdef int16_t[:, ::1] quantized
    cdef double scales[BLOCK_USERS]
    cdef float[:, ::1] bounds

    def __init__(self, ItemPanels items not None, user_factors, users):
        self.items, self.user_factors, self.users = items, user_factors, users
        rows = min(BLOCK_USERS, len(users))
        self.quantized = np.zeros((rows, items.factors.shape[1]), np.int16)
        self.bounds = np.empty((rows, items.scales.shape[0]), np.float32)

    cdef void bound_block(self, int64_t first, int64_t item_limit) noexcept nogil:
        cdef int64_t row, user, width = self.quantized.shape[1]
        self.first, self.stop = first, min(first + BLOCK_USERS, self.users.shape[0])
        for row in range(self.stop - first):
            user = self.users[first + row]
            if user >= 0:
                self.scales[row] = quantize(
                    &self.user_factors[user, 0], width, &self.quantized[row, 0]
                )
        self.items.bound(
            &self.quantized[0, 0], self.stop - first, 0, item_limit, &self.bounds[0, 0],
            self.bounds.shape[1],
        )

    cdef void score(self, TopNHeap heap) noexcept nogil:
        if heap.allowed and FEW * heap.n_allowed < heap.item_limit:
            self.score_allowed(heap)
            return
        if not self.first <= heap.query < self.stop:
            self.bound_block(heap.query, heap.item_limit)
        cdef int64_t item = -1, row = heap.query - self.first, width = self.quantized.shape[1]
        cdef const float* own = &self.user_factors[heap.user, 0]
        cdef double score, scale = self.scales[row]
        while scale > 0:
            item = kernels().next_at_least(
                &self.bounds[row, 0], item + 1, heap.item_limit, heap.threshold / scale
            )
            if item >= heap.item_limit:
                break
            if not heap.blocked[item]:
                score = kernels().dot_product(own, &self.items.factors[item, 0], width)
                if score >= heap.threshold:
                    heap.offer(item, score)

    cdef void score_allowed(self, TopNHeap heap) noexcept nogil:
        cdef int64_t at, width = self.quantized.shape[1]
        cdef const float* own = &self.user_factors[heap.user, 0]
        cdef double score
        if quantize(own, width, &self.quantized[0, 0]) == 0:
            return
        for at in range(heap.n_allowed):
            score = kernels().dot_product(own, &self.items.factors[heap.allowed[at], 0], width)
            if score >= heap.threshold:
                heap.offer(heap.allowed[at], score)
