"""Selects each user's n best items.

A model's `Scorer` offers candidates to a heap. If fewer than n are offered, the most popular of the
remaining items fill the list, and after them any that the user dislikes. Ties go to the more
popular item. That makes the order total, so a short list is always a prefix of a longer one.

Items are numbered by their popularity index.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memset

from ptree_cf.data._user_rows cimport UserRowReader

cdef enum:  # the flags in `TopNHeap.blocked`
    DENIED = 1  # for every user
    SEEN = 2
    SELECTED = 4
    UNSEEN = 8  # where only the user's own items may be listed
    DISLIKED = 16  # while a list is filled


cdef class Scorer:
    """The base of the models' scorers. It offers nothing, which leaves the most popular items.

    Threads share a scorer, so `score` must keep its working data in the heap's scratch space,
    unless each task is lent a scorer of its own.
    """

    cdef void score(self, TopNHeap heap) noexcept nogil:
        """Offer the candidates of `heap.user` to `heap`, each at most once."""

    cdef double weight(self, int64_t user, int64_t item) noexcept nogil:
        """Return what to multiply an offered score by. Above 1, a scorer's bounds would fail."""
        return 1


cdef inline bint is_worse(Candidate a, Candidate b) noexcept nogil:
    return a.score < b.score or (a.score == b.score and a.item > b.item)


@cython.final
cdef class TopNHeap:
    """Keeps the best `capacity` candidates. _top_n.pxd describes its fields."""

    def __cinit__(self, int64_t n_items):
        self.n_items, self.is_weighted = n_items, True
        self.scores = <double*>calloc(n_items, sizeof(double))
        self.blocked = <uint8_t*>calloc(n_items, 1)
        # The arrays that need no zeros share one allocation, with the widest types first.
        cdef int64_t length = n_items + 1
        cdef int64_t item_bytes = (
            sizeof(double) + sizeof(int64_t) + sizeof(float*) + 2 * sizeof(int32_t)
        )
        self.ratings = <double*>malloc(length * item_bytes)
        if not (self.scores and self.blocked and self.ratings):
            raise MemoryError()
        self.cursors = <int64_t*>(self.ratings + length)
        self.rows = <const float**>(self.cursors + length)
        self.rated_items = <int32_t*>(self.rows + length)
        self.touched = self.rated_items + length

    def __dealloc__(self):
        free(self.scores)
        free(self.blocked)
        free(self.ratings)
        free(self.candidates)

    cdef prepare(self, int64_t capacity, denied, bint only_seen):
        """Make room for a call's lists, and take its filters unless they are the last call's."""
        cdef void* candidates = realloc(self.candidates, capacity * sizeof(Candidate))
        if not candidates:
            raise MemoryError()
        self.candidates, self.capacity = <Candidate*>candidates, capacity
        if denied is self.denied and only_seen == self.only_seen:
            return
        cdef const uint8_t[::1] flags = denied
        cdef uint8_t* blocked = self.blocked
        cdef int64_t item, n_items = self.n_items
        if denied is None:
            memset(blocked, 0, n_items)
        elif flags.shape[0] == n_items:
            memcpy(blocked, &flags[0], n_items)
        else:
            raise ValueError("denied must have a flag for each listed item")
        if only_seen:
            for item in range(n_items):
                blocked[item] |= UNSEEN
        self.denied, self.only_seen = denied, only_seen

    cdef void offer(self, int64_t item, double score) noexcept nogil:
        """Keep `item` if it is not blocked and is among the best so far."""
        if self.blocked[item]:
            return
        if self.is_weighted:
            score *= self.scorer.weight(self.user, item)
        cdef Candidate candidate = Candidate(score, item)
        cdef int64_t at = self.size
        if at < self.capacity:
            while at > 0 and is_worse(candidate, self.candidates[(at - 1) // 2]):
                self.candidates[at] = self.candidates[(at - 1) // 2]
                at = (at - 1) // 2
            self.candidates[at] = candidate
            self.size += 1
        elif is_worse(self.candidates[0], candidate):
            self.replace_worst(candidate)
        if self.size == self.capacity:
            self.threshold = self.candidates[0].score

    cdef void offer_touched(self, int64_t count) noexcept nogil:
        """Offer the first `count` items of `touched` with their `scores`, and zero those scores."""
        cdef int64_t i, item
        for i in range(count):
            item = self.touched[i]
            if self.scores[item] >= self.threshold:
                self.offer(item, self.scores[item])
            self.scores[item] = 0

    cdef int64_t drain(self, int32_t* items, double* scores) noexcept nogil:
        """Write the candidates best first, mark them as selected, and return their number."""
        cdef int64_t i, count = self.size
        # The heap gives up its worst first, so the list is written from its end.
        for i in reversed(range(count)):
            items[i], scores[i] = self.candidates[0].item, self.candidates[0].score
            self.blocked[items[i]] |= SELECTED
            self.size = i
            self.replace_worst(self.candidates[i])
        self.threshold = -INFINITY
        return count

    cdef void replace_worst(self, Candidate candidate) noexcept nogil:
        cdef int64_t at = 0, child = 1
        while child < self.size:
            # Go to the worse of the two children.
            child += (
                child + 1 < self.size
                and is_worse(self.candidates[child + 1], self.candidates[child])
            )
            if not is_worse(self.candidates[child], candidate):
                break
            self.candidates[at] = self.candidates[child]
            at, child = child, 2 * child + 1
        self.candidates[at] = candidate


def select_top_n(
    TopNHeap heap not None, Scorer scorer not None, UserRowReader user_rows not None,
    const int32_t[::1] users, int64_t first, int64_t stop,
    int64_t item_limit, rules, include_seen, double like_threshold,
    const int32_t[::1] fill_order, Scorer related,
    int32_t[:, ::1] items, double[:, ::1] scores, int32_t[:, ::1] counts,
):
    """Write the recommendations for `users[first:stop]` to those rows of the last three arrays.

    Args:
        heap: Scratch space for all the items, which no other thread is using.
        scorer: Offers each user's candidates.
        user_rows: What each user has rated.
        users: User indices. A negative one is an unknown user, who gets the most popular items.
        first: The first position in `users` to process.
        stop: The position after the last.
        item_limit: Only the items below this are scored. Any item may fill a short list.
        rules: The call's `Rules`. The heap knows their `denied` array again by its identity.
        include_seen: Whether a user's own items may be recommended, or "only".
        like_threshold: An own item with a lower rating fills a list only if no other is left.
        fill_order: All the items, in the order in which they fill a list, or None for popularity.
        related: If not None, its best candidates fill a short list first.
        items: Receives the items, best first. Its width is the n of top-N.
        scores: Receives their scores.
        counts: Receives the three counts that `TopN` describes.
    """
    cdef int64_t q, i, turn, item, count, n = items.shape[1]
    cdef uint8_t* blocked = heap.blocked
    cdef bint only_seen = include_seen == "only"
    # A user's own items flip this flag, and flip it back afterwards.
    cdef uint8_t own_flag = UNSEEN if only_seen else 0 if include_seen else SEEN
    cdef const int32_t* fillers = NULL
    cdef int64_t n_fillers = heap.n_items
    cdef double filler_score
    cdef uint8_t wanted_flags
    cdef bint heeds_dislikes = like_threshold > -INFINITY, has_dislikes
    heap.prepare(n, rules.denied, only_seen)
    cdef const int32_t[::1] allowed = rules.few_allowed
    heap.allowed, heap.n_allowed = NULL, 0
    if allowed is not None:
        heap.allowed, heap.n_allowed = &allowed[0], allowed.shape[0]
        while heap.n_allowed and allowed[heap.n_allowed - 1] >= item_limit:
            heap.n_allowed -= 1
    if only_seen:
        fillers = heap.rated_items
    elif fill_order is not None:
        fillers = &fill_order[0]
    elif allowed is not None:
        fillers, n_fillers = heap.allowed, allowed.shape[0]
    heap.scorer, heap.item_limit = scorer, item_limit
    cdef bint has_related = related is not None
    with nogil:
        for q in range(first, stop):
            heap.query, heap.user = q, users[q]
            heap.threshold = -INFINITY
            heap.n_rated = heap.size = 0
            if users[q] >= 0:
                heap.n_rated = user_rows.read(users[q], heap.rated_items, heap.ratings)
                for i in range(heap.n_rated):
                    blocked[heap.rated_items[i]] ^= own_flag
                scorer.score(heap)
            count = counts[q, 0] = heap.drain(&items[q, 0], &scores[q, 0])

            # Other items fill a short list, with a score that keeps it in descending order.
            filler_score = min(0, scores[q, count - 1]) if count else 0
            has_dislikes = False
            if (has_related or heeds_dislikes) and count < n and users[q] >= 0:
                user_rows.read(users[q], heap.rated_items, heap.ratings)  # A scorer may reuse them.
                for i in range(heap.n_rated):
                    if heap.ratings[i] < like_threshold:
                        blocked[heap.rated_items[i]] |= DISLIKED
                        has_dislikes = True
            if has_related and count < n and users[q] >= 0:
                heap.capacity, heap.is_weighted = n - count, False
                related.score(heap)
                count += heap.drain(&items[q, count], &scores[q, count])
                heap.capacity, heap.is_weighted = n, True
                for i in range(counts[q, 0], count):
                    scores[q, i] = filler_score
            counts[q, 2] = count
            for turn in range(1 + has_dislikes):
                wanted_flags = DISLIKED if turn else 0
                for i in range(heap.n_rated if only_seen else n_fillers):
                    if count == n:
                        break
                    item = fillers[i] if fillers else i
                    items[q, count], scores[q, count] = item, filler_score
                    count += blocked[item] == wanted_flags
            counts[q, 1] = count

            for i in range(heap.n_rated):
                item = heap.rated_items[i]
                blocked[item] = (blocked[item] ^ own_flag) & ~DISLIKED
            for i in range(counts[q, 2]):
                blocked[items[q, i]] &= ~SELECTED
    heap.scorer = None
