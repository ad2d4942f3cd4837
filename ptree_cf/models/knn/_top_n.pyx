"""ItemKNN's scorer: the summed similarities of a candidate's nearest items that the user liked.

Each item has a chain of links to the candidates that count it among their nearest, most popular
first. The chains of the user's items are followed together, a doubling window of candidates at a
time, until all that they could still add is too little for any later candidate.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t

from ptree_cf.data._user_rows cimport UserRowReader
from ptree_cf.ranking._top_n cimport TopNHeap, Scorer
from ptree_cf.native._dispatch cimport kernels

import numpy as np

from ptree._util.arrays import indptr_of

cdef enum:
    FIRST_WINDOW = 256
    HEAD = 4096  # candidates that are looked at one and all, and whose crowded links become rows
    CROWDED = 8  # a chain is, in a window, if it links to one candidate in this many

cdef double ROUNDING = 1 + 1e-9

cdef struct Link:
    int32_t candidate
    float similarity  # or if negative, -1 less the number of the row that has this window's links
    float most  # of its similarity and all after it


@cython.final
cdef class ItemKNNScorer(Scorer):
    """A like is a rating of `liked` or more."""

    cdef int32_t[::1] memory
    cdef Link* links
    cdef int64_t[::1] firsts  # by rank: where its chain starts
    cdef double[::1] ceilings  # by rank: the highest score that it or a later rank could have
    cdef float[::1] cells
    cdef int64_t[:, ::1] rows  # each one's first cell, and the link after those that it has
    cdef double liked

    def __init__(self, lists, const int32_t[::1] order, const int32_t[::1] ranks, liked):
        cdef const int64_t[::1] starts = lists.starts
        cdef const int32_t[::1] neighbors = lists.items
        cdef const float[::1] similarities = lists.similarities
        cdef int64_t rank, at, count = order.shape[0]
        firsts = indptr_of(1 + np.bincount(lists.items, minlength=count)[np.asarray(order)])
        cdef int64_t[::1] ends = firsts[1:] - 1
        cdef Link* link
        cdef double total
        self.memory, self.firsts = np.empty(3 * firsts[count], np.int32), firsts
        self.links, self.ceilings, self.liked = <Link*>&self.memory[0], np.zeros(count + 1), liked
        with nogil:
            for rank in range(count):
                self.links[ends[rank]] = Link(INT32_MAX, 0, 0)
            for rank in reversed(range(count)):
                total = 0
                for at in range(starts[order[rank]], starts[order[rank] + 1]):
                    ends[ranks[neighbors[at]]] -= 1
                    link = &self.links[ends[ranks[neighbors[at]]]]
                    link[0] = Link(rank, similarities[at], max(similarities[at], link[1].most))
                    total += similarities[at]
                self.ceilings[rank] = max(ROUNDING * total, self.ceilings[rank + 1])
        self.spread_crowded(count, np.diff(lists.starts)[np.asarray(order)[:HEAD]].sum())

    cdef spread_crowded(self, int64_t count, int64_t head_links):
        self.cells = np.zeros(CROWDED * head_links + 1, np.float32)
        self.rows = np.empty((CROWDED * head_links // FIRST_WINDOW + 1, 2), np.int64)
        cdef int64_t rank, first, stop, start, end, at, cell = 0, row = 0
        cdef Link link
        for rank in range(count):
            first, stop, end = 0, FIRST_WINDOW, self.firsts[rank]
            while stop <= HEAD:
                start = end
                while self.links[end].candidate < stop:
                    end += 1
                if CROWDED * (end - start) >= stop - first:
                    for at in range(start, end):
                        link = self.links[at]
                        self.cells[cell + link.candidate - first] = link.similarity
                    self.rows[row, 0], self.rows[row, 1] = cell, end
                    self.links[start].similarity = -1 - row
                    cell, row = cell + stop - first, row + 1
                first, stop = stop, 2 * stop

    cdef void score(self, TopNHeap chooser) noexcept nogil:
        cdef int64_t i, chains = 0, first = 0, stop = FIRST_WINDOW
        cdef double bound
        for i in range(chooser.rated):
            chooser.cursors[chains] = self.firsts[chooser.ranks[i]]
            chains += chooser.ratings[i] >= self.liked
        while chains and first < chooser.limit and self.ceilings[first] > chooser.floor:
            if stop <= HEAD:
                self.follow_in_head(chooser, chains, first, min(stop, chooser.limit))
            else:
                self.follow_in_tail(chooser, chains, min(stop, chooser.limit))
            chains = self.drop_ended(chooser, chains, &bound)
            if ROUNDING * bound <= chooser.floor:
                break
            first, stop = stop, 2 * stop

    cdef void follow_in_head(
        self, TopNHeap chooser, int64_t chains, int64_t first, int64_t stop
    ) noexcept nogil:
        cdef double* scores = chooser.scores
        cdef int64_t i, row, rank, rows = 0
        cdef const Link* link
        for i in range(chains):
            link = self.links + chooser.cursors[i]
            if link.similarity < 0 and link.candidate < stop:
                row = <int64_t>-link.similarity - 1
                chooser.rows[rows] = &self.cells[self.rows[row, 0]]
                chooser.cursors[i], rows = self.rows[row, 1], rows + 1
                continue
            while link.candidate < stop:
                scores[link.candidate] += link.similarity
                link += 1
            chooser.cursors[i] = link - self.links
        kernels().add_rows(chooser.rows, rows, stop - first, scores + first)
        for rank in range(first, stop):
            if (scores[rank] >= chooser.floor) & (scores[rank] > 0):
                chooser.offer(rank, scores[rank])
            scores[rank] = 0

    cdef void follow_in_tail(self, TopNHeap chooser, int64_t chains, int64_t stop) noexcept nogil:
        cdef double* scores = chooser.scores
        cdef int32_t* touched = chooser.touched
        cdef int64_t i, count = 0
        cdef const Link* link
        for i in range(chains):
            link = self.links + chooser.cursors[i]
            while link.candidate < stop:
                touched[count] = link.candidate
                count += scores[link.candidate] == 0
                scores[link.candidate] += link.similarity
                link += 1
            chooser.cursors[i] = link - self.links
        chooser.offer_touched(count)

    cdef int64_t drop_ended(self, TopNHeap chooser, int64_t chains, double* bound) noexcept nogil:
        """Returns the chains that go on. No later candidate can score above `bound`."""
        cdef int64_t i, going = 0
        cdef double total = 0
        for i in range(chains):
            total += self.links[chooser.cursors[i]].most
            chooser.cursors[going] = chooser.cursors[i]
            going += self.links[chooser.cursors[i]].candidate < chooser.limit
        bound[0] = total
        return going


@cython.final
cdef class UserKNNScorer(Scorer):
    """The summed similarities of the query's nearest users who rated an item `liked` or more."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] neighbors
    cdef const float[::1] similarities
    cdef UserRowReader user_rows
    cdef double liked

    def __init__(self, lists, user_rows, liked):
        self.starts, self.neighbors, self.similarities, _ = lists
        self.user_rows, self.liked = user_rows, liked

    cdef void score(self, TopNHeap chooser) noexcept nogil:
        cdef int32_t* ranks = <int32_t*>chooser.cursors
        cdef int64_t at, i, count = 0
        cdef bint is_liked
        for at in range(self.starts[chooser.query], self.starts[chooser.query + 1]):
            for i in range(self.user_rows.read(self.neighbors[at], ranks, chooser.ratings)):
                if ranks[i] >= chooser.limit:
                    break
                chooser.touched[count], is_liked = ranks[i], chooser.ratings[i] >= self.liked
                count += (chooser.scores[ranks[i]] == 0) & is_liked
                chooser.scores[ranks[i]] += self.similarities[at] * is_liked
        chooser.offer_touched(count)
