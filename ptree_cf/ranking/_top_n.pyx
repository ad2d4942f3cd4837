"""Each user's n best items. A scorer offers candidates, and popular items fill what is left.

Ties go to the more popular item. The order is total, so a short list is a prefix of a long one.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy

from ptree_cf.data._user_rows cimport UserRowReader

cdef enum:
    DENIED = 1
    SEEN = 2
    CHOSEN = 4


cdef class Scorer:
    """Offers nothing. Subclasses are shared by threads, and keep their work in the chooser."""

    cdef void score(self, TopNHeap chooser) noexcept nogil:
        pass


cdef inline bint is_worse(Choice a, Choice b) noexcept nogil:
    return a.score < b.score or (a.score == b.score and a.rank > b.rank)


@cython.final
cdef class TopNHeap:
    def __cinit__(self, int64_t items, int64_t n, int64_t limit):
        self.n, self.limit = n, limit
        self.scores = <double*>calloc(items, sizeof(double))
        self.blocked = <uint8_t*>calloc(items, 1)
        self.heap = <Choice*>malloc(n * sizeof(Choice) + (items + 1) * (3 * 8 + 2 * 4))
        if not (self.scores and self.blocked and self.heap):
            raise MemoryError()
        self.ratings = <double*>(self.heap + n)
        self.cursors = <int64_t*>(self.ratings + items + 1)
        self.rows = <const float**>(self.cursors + items + 1)
        self.ranks = <int32_t*>(self.rows + items + 1)
        self.touched = self.ranks + items + 1

    def __dealloc__(self):
        free(self.scores)
        free(self.blocked)
        free(self.heap)

    cdef void offer(self, int64_t rank, double score) noexcept nogil:
        """Each rank at most once. The heap has the worst on top."""
        cdef Choice choice = Choice(score, rank)
        cdef int64_t at = self.held
        if self.blocked[rank]:
            return
        if at < self.n:
            while at > 0 and is_worse(choice, self.heap[(at - 1) // 2]):
                self.heap[at], at = self.heap[(at - 1) // 2], (at - 1) // 2
            self.heap[at] = choice
            self.held += 1
        elif is_worse(self.heap[0], choice):
            self.sink(choice)
        if self.held == self.n:
            self.floor = self.heap[0].score

    cdef void offer_touched(self, int64_t count) noexcept nogil:
        """Offer and clear the `scores` of the first of `touched`."""
        cdef int64_t i, rank
        for i in range(count):
            rank = self.touched[i]
            if self.scores[rank] >= self.floor:
                self.offer(rank, self.scores[rank])
            self.scores[rank] = 0

    cdef void sink(self, Choice choice) noexcept nogil:
        """Put `choice` in place of the worst."""
        cdef int64_t at = 0, child = 1
        while child < self.held:
            child += child + 1 < self.held and is_worse(self.heap[child + 1], self.heap[child])
            if not is_worse(self.heap[child], choice):
                break
            self.heap[at], at, child = self.heap[child], child, 2 * child + 1
        self.heap[at] = choice


def select_top_n(
    Scorer scorer, UserRowReader user_rows, const int32_t[::1] users, int64_t first, int64_t stop,
    int64_t items, int64_t limit, const uint8_t[::1] denied, bint include_seen,
    int32_t[:, ::1] ranks, double[:, ::1] scores, int32_t[:, ::1] counts,
):
    """Write the lists of `users[first:stop]`, in which a negative user has no history.

    A row of `counts` says how many of a list were scored, and how many it has in all.
    """
    cdef int64_t q, i, rank, count, n = ranks.shape[1]
    cdef TopNHeap chooser = TopNHeap.__new__(TopNHeap, items, n, limit)
    cdef uint8_t* blocked = chooser.blocked
    cdef double least
    if denied is not None:
        memcpy(blocked, &denied[0], items)
    with nogil:
        for q in range(first, stop):
            chooser.query, chooser.user, chooser.floor = q, users[q], -INFINITY
            chooser.rated = chooser.held = 0
            if users[q] >= 0:
                chooser.rated = user_rows.read(users[q], chooser.ranks, chooser.ratings)
                for i in range(0 if include_seen else chooser.rated):
                    blocked[chooser.ranks[i]] |= SEEN
                scorer.score(chooser)

            count = counts[q, 0] = chooser.held
            for i in reversed(range(count)):
                ranks[q, i], scores[q, i] = chooser.heap[0].rank, chooser.heap[0].score
                blocked[ranks[q, i]] |= CHOSEN
                chooser.held = i
                chooser.sink(chooser.heap[i])
            least, rank = min(0, scores[q, count - 1]) if count else 0, 0
            while count < n and rank < items:
                ranks[q, count], scores[q, count] = rank, least
                count += not blocked[rank]
                rank += 1
            counts[q, 1] = count

            for i in range(chooser.rated):
                blocked[chooser.ranks[i]] &= DENIED
            for i in range(counts[q, 0]):
                blocked[ranks[q, i]] &= DENIED
