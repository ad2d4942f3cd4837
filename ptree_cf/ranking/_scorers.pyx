"""The scorers that several models share for top-N selection.

Items are numbered by their popularity index.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from ptree_cf.native._dispatch cimport kernels
from ptree_cf.ranking._top_n cimport Scorer, TopNHeap

import numpy as np

cdef double NORM_MARGIN = 1.001  # keeps a bound on a dot product safe from float32 rounding


@cython.final
cdef class PrecomputedScorer(Scorer):
    """Offers scores that are already known: `scores[q, i]` is for query q and item `items[q, i]`.

    `items` may have a single row, which then serves every query. A negative item is padding.
    """

    cdef const double[:, ::1] scores
    cdef const int32_t[:, ::1] items

    def __init__(self, scores, items):
        self.scores, self.items = scores, items

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef int64_t i, item, q = heap.query
        for i in range(self.scores.shape[1]):
            item = self.items[q % self.items.shape[0], i]
            if 0 <= item < heap.item_limit and self.scores[q, i] >= heap.threshold:
                heap.offer(item, self.scores[q, i])


@cython.final
cdef class BiasScorer(Scorer):
    """Scores `by_item[item] + by_user[user]`, or without `by_user` the first term alone.

    Every user has the same best items, so it offers them in that order and stops early.
    """

    cdef const double[::1] by_item, by_user
    cdef const int64_t[::1] best_first
    cdef bint has_users

    def __init__(self, by_item, by_user=None):
        self.by_item, self.by_user = by_item, by_user
        self.best_first = np.argsort(-by_item, kind="stable")
        self.has_users = by_user is not None

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef double user_bias = self.by_user[heap.user] if self.has_users else 0
        cdef int64_t i, item
        for i in range(self.best_first.shape[0]):
            item = self.best_first[i]
            if user_bias + self.by_item[item] < heap.threshold:
                break
            if item < heap.item_limit:
                heap.offer(item, user_bias + self.by_item[item])


@cython.final
cdef class DotProductScorer(Scorer):
    """Scores `by_user[user] + by_item[item] + scale * user_factors[user] · item_factors[item]`.

    `item_norms` has the length of each item's factors. A dot product is at most the product of
    the two lengths, so it is skipped where even that would not lift the item into the heap.
    """

    cdef const float[:, ::1] user_factors, item_factors
    cdef const double[::1] by_user, by_item, item_norms
    cdef double scale

    def __init__(self, user_factors, item_factors, by_user, by_item, item_norms, scale):
        self.user_factors, self.item_factors = user_factors, item_factors
        self.by_user, self.by_item = by_user, by_item
        self.item_norms, self.scale = item_norms, scale

    def of(self, int64_t user, int64_t item):
        """Return the score of one user and one item."""
        return self.by_user[user] + self.by_item[item] + self.interaction(user, item)

    cdef inline double interaction(self, int64_t user, int64_t item) noexcept nogil:
        return self.scale * kernels().dot_product(
            &self.user_factors[user, 0], &self.item_factors[item, 0], self.user_factors.shape[1]
        )

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef int64_t item, width = self.user_factors.shape[1]
        cdef const float* factors = &self.user_factors[heap.user, 0]
        cdef double user_norm = sqrt(kernels().dot_product(factors, factors, width))
        cdef double bound_per_norm = NORM_MARGIN * self.scale * user_norm
        cdef double score
        for item in range(heap.item_limit):
            score = self.by_user[heap.user] + self.by_item[item]
            if score + bound_per_norm * self.item_norms[item] >= heap.threshold:
                score += self.interaction(heap.user, item)
                if score >= heap.threshold:
                    heap.offer(item, score)


@cython.final
cdef class ItemWeightScorer(Scorer):
    """Scores an item by the sum of `weights[j, item]` over the user's items j."""

    cdef const float[:, ::1] weights

    def __init__(self, weights):
        self.weights = weights

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef double* scores = heap.scores
        cdef int64_t i, item, limit = heap.item_limit
        for i in range(heap.n_rated):
            heap.rows[i] = &self.weights[heap.rated_items[i], 0]
        kernels().add_rows(heap.rows, heap.n_rated, limit, scores)
        for item in range(limit):
            if scores[item] >= heap.threshold:
                heap.offer(item, scores[item])
            scores[item] = 0
