"""How each kind of model scores a user's candidates. Items are ranks throughout."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from ptree_cf.ranking._top_n cimport TopNHeap, Scorer
from ptree_cf.native._dispatch cimport kernels

import numpy as np


@cython.final
cdef class PrecomputedScorer(Scorer):
    """Row q of `scores` is for query q. It has the first ranks, or those in its row of `ranks`."""

    cdef const double[:, ::1] scores
    cdef const int32_t[:, ::1] ranks

    def __init__(self, scores, ranks):
        self.scores, self.ranks = scores, ranks

    cdef void score(self, TopNHeap chooser) noexcept nogil:
        cdef int64_t i, rank, q = chooser.query
        for i in range(self.scores.shape[1]):
            rank = self.ranks[q % self.ranks.shape[0], i]
            if 0 <= rank < chooser.limit and self.scores[q, i] >= chooser.floor:
                chooser.offer(rank, self.scores[q, i])


@cython.final
cdef class BiasScorer(Scorer):
    """A score is the user's own, if there are any, plus the item's."""

    cdef const double[::1] by_rank, by_user
    cdef const int64_t[::1] order
    cdef bint has_users

    def __init__(self, by_rank, by_user=None):
        self.by_rank, self.order = by_rank, np.argsort(-by_rank, kind="stable")
        self.by_user, self.has_users = by_user, by_user is not None

    cdef void score(self, TopNHeap chooser) noexcept nogil:
        cdef double own = self.by_user[chooser.user] if self.has_users else 0
        cdef int64_t i, rank
        for i in range(self.order.shape[0]):
            rank = self.order[i]
            if own + self.by_rank[rank] < chooser.floor:
                break
            if rank < chooser.limit:
                chooser.offer(rank, own + self.by_rank[rank])


@cython.final
cdef class DotProductScorer(Scorer):
    """by_user + by_rank + spread * p_u · q_i. No product is taken that could not be enough."""

    cdef const float[:, ::1] users, items
    cdef const double[::1] by_user, by_rank, lengths
    cdef double spread

    def __init__(self, users, items, by_user, by_rank, lengths, spread):
        self.users, self.items, self.lengths, self.spread = users, items, lengths, spread
        self.by_user, self.by_rank = by_user, by_rank

    def of(self, int64_t user, int64_t rank):
        return self.by_user[user] + self.by_rank[rank] + self.tastes(user, rank)

    cdef inline double tastes(self, int64_t user, int64_t rank) noexcept nogil:
        return self.spread * kernels().factor_product(
            &self.users[user, 0], &self.items[rank, 0], self.users.shape[1]
        )

    cdef void score(self, TopNHeap chooser) noexcept nogil:
        cdef int64_t rank, width = self.users.shape[1]
        cdef const float* own = &self.users[chooser.user, 0]
        cdef double reach = 1.001 * self.spread * sqrt(kernels().factor_product(own, own, width))
        cdef double score
        for rank in range(chooser.limit):
            score = self.by_user[chooser.user] + self.by_rank[rank]
            if score + reach * self.lengths[rank] >= chooser.floor:
                score += self.tastes(chooser.user, rank)
                if score >= chooser.floor:
                    chooser.offer(rank, score)


@cython.final
cdef class ItemWeightScorer(Scorer):
    """The sum of the rows of `weights` for the user's items."""

    cdef const float[:, ::1] weights

    def __init__(self, weights):
        self.weights = weights

    cdef void score(self, TopNHeap chooser) noexcept nogil:
        cdef double* scores = chooser.scores
        cdef int64_t i, rank, limit = chooser.limit
        for i in range(chooser.rated):
            chooser.rows[i] = &self.weights[chooser.ranks[i], 0]
        kernels().add_rows(chooser.rows, chooser.rated, limit, scores)
        for rank in range(limit):
            if scores[rank] >= chooser.floor:
                chooser.offer(rank, scores[rank])
            scores[rank] = 0
