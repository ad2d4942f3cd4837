"""The list scores of given pairs, for the models that add something up over a user's items.

Items are numbered by their popularity index, except inside `NeighborLists`.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from ptree_cf.data._user_rows cimport UserRowReader
from ptree_cf.ranking._sparse_weights cimport LOOK_UP_COST, weight_of

import numpy as np

from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run

TASK_PAIRS = 1 << 13


cdef class RowSum:
    """Scores pairs from the items that their user rated `min_rating` or more.

    A run of pairs with one user reads that user's row once.
    """

    cdef double min_rating
    cdef int64_t n_items

    cdef double pair(
        self, int64_t item, const int32_t* liked, int64_t n_liked, const uint8_t* is_liked
    ) noexcept nogil:
        return 0

    cdef bint all_at_once(
        self, const int32_t* items, int64_t count, const int32_t* liked, int64_t n_liked,
        double* zeros, double* scores,
    ) noexcept nogil:
        """Score a run of pairs, if that is quicker than one by one. `zeros` must be left so."""
        return False

    def of_pairs(self, user_rows, users, items, threads):
        """Return the score of each pair of a user and an item, none of which may be unknown."""
        users, items = np.ascontiguousarray(users, np.int32), np.ascontiguousarray(items, np.int32)
        scores, reader = np.empty(len(users)), UserRowReader(user_rows)
        progress = Progress("scoring", len(users))

        def score(task):
            self.write_pairs(reader, users[task], items[task], scores[task])
            return task.stop - task.start

        for done in run(score, chunks(len(users), TASK_PAIRS), threads):
            progress.advance(done)
        return scores

    cdef write_pairs(
        self, UserRowReader reader, const int32_t[::1] users, const int32_t[::1] items,
        double[::1] scores,
    ):
        cdef int32_t[::1] liked = np.empty(self.n_items, np.int32)
        cdef double[::1] ratings = np.empty(self.n_items)
        cdef uint8_t[::1] is_liked = np.zeros(self.n_items, np.uint8)
        cdef double[::1] zeros = np.zeros(self.n_items if users.shape[0] > 1 else 0)
        cdef int64_t at, i, n_rated, n_liked, first = 0, stop = 0
        with nogil:
            while first < users.shape[0]:
                while stop < users.shape[0] and users[stop] == users[first]:
                    stop += 1
                n_rated, n_liked = reader.read(users[first], &liked[0], &ratings[0]), 0
                for i in range(n_rated):
                    is_liked[liked[i]] = ratings[i] >= self.min_rating
                    liked[n_liked] = liked[i]
                    n_liked += ratings[i] >= self.min_rating
                if stop - first == 1 or not self.all_at_once(
                    &items[first], stop - first, &liked[0], n_liked, &zeros[0], &scores[first]
                ):
                    for at in range(first, stop):
                        scores[at] = self.pair(items[at], &liked[0], n_liked, &is_liked[0])
                for i in range(n_liked):
                    is_liked[liked[i]] = False
                first = stop


@cython.final
cdef class SummedWeights(RowSum):
    """What `ItemWeightScorer` gives for a pair."""

    cdef const float[:, ::1] weights

    def __init__(self, weights, min_rating):
        self.weights, self.min_rating, self.n_items = weights, min_rating, len(weights)

    cdef double pair(
        self, int64_t item, const int32_t* liked, int64_t n_liked, const uint8_t* is_liked
    ) noexcept nogil:
        cdef double total = 0
        cdef int64_t i
        for i in range(n_liked):
            total += self.weights[liked[i], item]
        return total


@cython.final
cdef class SummedSparseWeights(RowSum):
    """What `SparseWeightScorer` gives for a pair."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] targets
    cdef const float[::1] values

    def __init__(self, weights, min_rating):
        self.indptr, self.targets, self.values = weights.indptr, weights.targets, weights.values
        self.min_rating, self.n_items = min_rating, len(weights.indptr) - 1

    cdef double pair(
        self, int64_t item, const int32_t* liked, int64_t n_liked, const uint8_t* is_liked
    ) noexcept nogil:
        cdef double total = 0
        cdef int64_t i
        for i in range(n_liked):
            total += weight_of(&self.indptr[0], &self.targets[0], &self.values[0], liked[i], item)
        return total

    cdef bint all_at_once(
        self, const int32_t* items, int64_t count, const int32_t* liked, int64_t n_liked,
        double* zeros, double* scores,
    ) noexcept nogil:
        cdef int64_t i, at, n_terms = 0
        for i in range(n_liked):
            n_terms += self.indptr[liked[i] + 1] - self.indptr[liked[i]]
        if LOOK_UP_COST * count * n_liked < 2 * n_terms:  # Each term is added, and then cleared.
            return False
        for i in range(n_liked):
            for at in range(self.indptr[liked[i]], self.indptr[liked[i] + 1]):
                zeros[self.targets[at]] += self.values[at]
        for i in range(count):
            scores[i] = zeros[items[i]]
        for i in range(n_liked):
            for at in range(self.indptr[liked[i]], self.indptr[liked[i] + 1]):
                zeros[self.targets[at]] = 0
        return True


@cython.final
cdef class SummedSimilarities(RowSum):
    """What `ItemKNNScorer` gives for a pair. It takes the same arguments."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] neighbors, by_popularity, popularity_index
    cdef const float[::1] similarities

    def __init__(self, lists, by_popularity, popularity_index, like_threshold):
        self.indptr, self.neighbors, self.similarities, _ = lists
        self.by_popularity, self.popularity_index = by_popularity, popularity_index
        self.min_rating, self.n_items = like_threshold, len(by_popularity)

    cdef double pair(
        self, int64_t item, const int32_t* liked, int64_t n_liked, const uint8_t* is_liked
    ) noexcept nogil:
        cdef double total = 0
        cdef int64_t at, index = self.by_popularity[item]
        for at in range(self.indptr[index], self.indptr[index + 1]):
            total += self.similarities[at] * is_liked[self.popularity_index[self.neighbors[at]]]
        return total
