"""The scorers that several models share for top-N selection.

Items are numbered by their popularity index.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from ptree_cf.native._dispatch cimport kernels
from ptree_cf.ranking._top_n cimport Scorer, TopNHeap

import numpy as np

from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all

TASK_PAIRS = 1 << 15

cdef double NORM_MARGIN = 1.001  # keeps a bound on a dot product safe from float32 rounding
cdef double LOWEST_WEIGHT = 0.5  # of a prediction at the bottom of the scale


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


cdef class PairScorer(Scorer):
    """A scorer that can also score any single pair."""

    cdef double pair(self, int64_t user, int64_t item) noexcept nogil:
        return 0

    def of(self, int64_t user, int64_t item):
        """Return the score of one user and one item."""
        return self.pair(user, item)

    def of_pairs(self, users, items, threads):
        """Return the score of each pair of a user and an item, none of which may be unknown."""
        users, items = np.ascontiguousarray(users, np.int32), np.ascontiguousarray(items, np.int32)
        scores = np.empty(len(users))
        run_all(
            lambda task: self.write_pairs(users[task], items[task], scores[task]),
            chunks(len(users), TASK_PAIRS),
            threads,
        )
        return scores

    cdef write_pairs(self, const int32_t[::1] users, const int32_t[::1] items, double[::1] scores):
        cdef int64_t at
        with nogil:
            for at in range(users.shape[0]):
                scores[at] = self.pair(users[at], items[at])


cdef inline double rating_weight(double rating, double lowest, double highest) noexcept nogil:
    if rating >= highest:
        return 1
    if rating <= lowest:
        return LOWEST_WEIGHT
    return LOWEST_WEIGHT + (1 - LOWEST_WEIGHT) * (rating - lowest) / (highest - lowest)


def rating_weights(const double[:] ratings, double lowest, double highest):
    """Return a weight for each rating, which rises to 1 from the bottom of the scale to its top."""
    cdef double[::1] weights = np.empty(ratings.shape[0])
    cdef int64_t i
    for i in range(ratings.shape[0]):
        weights[i] = rating_weight(ratings[i], lowest, highest)
    return np.asarray(weights)


@cython.final
cdef class WeightedScorer(Scorer):
    """Multiplies the positive scores of `candidates` by the `rating_weights` of `predictions`."""

    cdef Scorer candidates
    cdef PairScorer predictions
    cdef double lowest, highest

    def __init__(self, Scorer candidates not None, PairScorer predictions not None, scale):
        self.candidates, self.predictions = candidates, predictions
        self.lowest, self.highest = scale

    cdef void score(self, TopNHeap heap) noexcept nogil:
        self.candidates.score(heap)

    cdef double weight(self, int64_t user, int64_t item) noexcept nogil:
        return rating_weight(self.predictions.pair(user, item), self.lowest, self.highest)


@cython.final
cdef class BiasScorer(PairScorer):
    """Scores `by_item[item] + by_user[user]`, or without `by_user` the first term alone.

    Every user has the same best items, so it offers them in that order and stops early.
    """

    cdef const double[::1] by_item, by_user
    cdef const int64_t[::1] best_first
    cdef bint has_users

    def __init__(self, by_item, by_user=None, best_first=None):
        self.by_item, self.by_user = by_item, by_user
        self.best_first = np.argsort(-by_item, kind="stable") if best_first is None else best_first
        self.has_users = by_user is not None

    def for_users(self, by_user):
        """Return a scorer of the same items for other users, without sorting the items again."""
        return BiasScorer(self.by_item, by_user, self.best_first)

    cdef double pair(self, int64_t user, int64_t item) noexcept nogil:
        return (self.by_user[user] if self.has_users else 0) + self.by_item[item]

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef double user_bias = self.by_user[heap.user] if self.has_users else 0
        cdef int64_t i, item
        # Going down from the best passes about capacity / n_allowed of all the items.
        if heap.allowed and heap.n_allowed * heap.n_allowed < heap.capacity * heap.n_items:
            for i in range(heap.n_allowed):
                if user_bias + self.by_item[heap.allowed[i]] >= heap.threshold:
                    heap.offer(heap.allowed[i], user_bias + self.by_item[heap.allowed[i]])
            return
        for i in range(self.best_first.shape[0]):
            item = self.best_first[i]
            if user_bias + self.by_item[item] < heap.threshold:
                break
            if not self.has_users and self.by_item[item] == heap.threshold:
                break  # Later ties are less popular. With a bias, rounding could make other ties.
            if item < heap.item_limit:
                heap.offer(item, user_bias + self.by_item[item])


@cython.final
cdef class OwnItemScorer(PairScorer):
    """Scores only the entries of a CSR matrix, which has a sorted row for each user."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] items
    cdef const double[::1] values

    def __init__(self, indptr, items, values):
        self.indptr, self.items, self.values = indptr, items, values

    cdef double pair(self, int64_t user, int64_t item) noexcept nogil:
        cdef int64_t middle, low = self.indptr[user], high = self.indptr[user + 1]
        while low < high:
            middle = (low + high) // 2
            if self.items[middle] == item:
                return self.values[middle]
            if self.items[middle] < item:
                low = middle + 1
            else:
                high = middle
        return 0

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef int64_t at
        for at in range(self.indptr[heap.user], self.indptr[heap.user + 1]):
            heap.offer(self.items[at], self.values[at])


@cython.final
cdef class DotProductScorer(PairScorer):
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

    cdef double pair(self, int64_t user, int64_t item) noexcept nogil:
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
            if heap.blocked[item]:
                continue
            score = self.by_user[heap.user] + self.by_item[item]
            if score + bound_per_norm * self.item_norms[item] >= heap.threshold:
                score += self.interaction(heap.user, item)
                if score >= heap.threshold:
                    heap.offer(item, score)


@cython.final
cdef class ItemWeightScorer(Scorer):
    """Scores an item by the sum of `weights[j, item]` over the user's items j.

    An item j counts only if the user rated it `min_rating` or more.
    """

    cdef const float[:, ::1] weights
    cdef double min_rating

    def __init__(self, weights, min_rating):
        self.weights, self.min_rating = weights, min_rating

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef double* scores = heap.scores
        cdef int64_t i, item, n_rows = 0, limit = heap.item_limit
        for i in range(heap.n_rated):
            heap.rows[n_rows] = &self.weights[heap.rated_items[i], 0]
            n_rows += heap.ratings[i] >= self.min_rating
        if n_rows == 0:
            return
        kernels().add_rows(heap.rows, n_rows, limit, scores)
        for item in range(limit):
            if scores[item] >= heap.threshold:
                heap.offer(item, scores[item])
            scores[item] = 0
