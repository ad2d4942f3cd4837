"""Scores, look-ups and checks on the arrays of `SparseWeights`."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from ptree.native._dispatch cimport prefetch
from ptree_cf.ranking._top_n cimport Scorer, TopNHeap

import numpy as np


@cython.final
cdef class SparseWeightScorer(Scorer):
    """Gives the lists that `ItemWeightScorer` would give for the same matrix held densely.

    The time grows with the lengths of the user's rows, and not with the catalogue. With
    `leaves_room`, a narrow filter's list gets only the scores above 0, and related items follow.
    """

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] targets
    cdef const float[::1] values
    cdef double min_rating
    cdef bint leaves_room

    def __init__(self, indptr, targets, values, min_rating, leaves_room=False):
        self.indptr, self.targets, self.values = indptr, targets, values
        self.min_rating, self.leaves_room = min_rating, leaves_room

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef const int64_t* indptr = &self.indptr[0]
        cdef const int32_t* targets = &self.targets[0]
        cdef const float* values = &self.values[0]
        cdef double* scores = heap.scores
        cdef int32_t* sources = heap.touched
        cdef int64_t i, at, item, n_sources = 0, n_terms = 0, n_items = self.indptr.shape[0] - 1
        for i in range(heap.n_rated):
            sources[n_sources] = heap.rated_items[i]
            n_sources += heap.ratings[i] >= self.min_rating
        if n_sources == 0:
            return
        for i in range(n_sources):
            if i + 1 < n_sources:
                prefetch(targets + indptr[sources[i + 1]])
                prefetch(values + indptr[sources[i + 1]])
            n_terms += indptr[sources[i] + 1] - indptr[sources[i]]
            for at in range(indptr[sources[i]], indptr[sources[i] + 1]):
                scores[targets[at]] += values[at]

        if self.leaves_room:
            heap.threshold = DBL_MIN
        cdef bint is_dense = 2 * n_terms > n_items
        if is_dense or (heap.allowed and heap.n_allowed < 2 * n_terms):
            for i in range(heap.n_allowed if heap.allowed else heap.item_limit):
                item = heap.allowed[i] if heap.allowed else i
                if scores[item] >= heap.threshold:
                    heap.offer(item, scores[item])
            if is_dense:
                memset(scores, 0, n_items * sizeof(double))
            for i in range(0 if is_dense else n_sources):
                for at in range(indptr[sources[i]], indptr[sources[i] + 1]):
                    scores[targets[at]] = 0
            return
        if not self.leaves_room:
            offer_first_zeros(heap)
        for i in range(n_sources):
            for at in range(indptr[sources[i]], indptr[sources[i] + 1]):
                item = targets[at]
                # An item that several rows have is 0 from its second visit on.
                if scores[item] >= heap.threshold and scores[item] != 0 and item < heap.item_limit:
                    heap.offer(item, scores[item])
                scores[item] = 0


cdef void offer_first_zeros(TopNHeap heap) noexcept nogil:
    """Fill the heap with items that score 0. Ties go to the more popular, so no others can win."""
    cdef int64_t item = 0
    while heap.size < heap.capacity and item < heap.item_limit:
        if not heap.blocked[item] and heap.scores[item] == 0:
            heap.offer(item, 0)
        item += 1


def look_up(
    const int64_t[::1] indptr, const int32_t[::1] targets, const float[::1] values,
    const int64_t[::1] sources, const int64_t[::1] wanted,
):
    """Return the weight of each pair of `sources` and `wanted` targets, or 0 if it has none."""
    cdef float[::1] found = np.zeros(sources.shape[0], np.float32)
    cdef int64_t i
    with nogil:
        for i in range(sources.shape[0]):
            found[i] = weight_of(&indptr[0], &targets[0], &values[0], sources[i], wanted[i])
    return np.asarray(found)


def rows_are_valid(const int64_t[::1] indptr, const int32_t[::1] targets, const float[::1] values):
    """Return whether each row has finite values, and targets that are in range and ascend."""
    cdef int64_t source, at, previous, n_items = indptr.shape[0] - 1
    cdef bint is_valid = True
    with nogil:
        for source in range(n_items):
            previous = -1
            for at in range(indptr[source], indptr[source + 1]):
                is_valid &= (previous < targets[at]) & (isfinite(values[at]) != 0)
                previous = targets[at]
            is_valid &= previous < n_items
    return is_valid
