"""Finds a user's candidates, measures them, and adds up their terms."""

cimport cython
from libc.math cimport copysignf, fabsf, logf
from libc.stdint cimport int32_t, int64_t, uint8_t

from ptree_cf.models.recommender._measures cimport Measure
from ptree_cf.models.recommender._profile cimport TAKEN, Candidates, Fresh, Profile
from ptree_cf.ranking._top_n cimport Scorer, TopNHeap

import numpy as np

cdef float STEEPNESS = 3  # of a squashed term, at 0


@cython.final
cdef class MixScorer(Scorer):
    """Scores for one thread.

    The terms are the values of `measures`, and then some products of two of those. A measure's
    value is first shifted and scaled. If `is_squashed`, it then grows only as its logarithm, so
    that no one signal can outvote all the others.

    Args:
        profile: The `Profile` to load users into.
        measures: This scorer's own `Measure` objects.
        shifts: What to subtract from the value of each measure.
        scales: What to multiply it by.
        is_squashed: Whether to squash it.
        products: The two factors of each further term, as rows of indices into `measures`.
        n_items: The number of items.
        n_candidates: How many candidates a user has, beside their own items.
    """

    cdef readonly Profile profile
    cdef Candidates candidates
    cdef list measures
    cdef size_t[::1] addresses  # of `measures`, which can be read without the GIL
    cdef const float[::1] shifts, scales
    cdef const uint8_t[::1] is_squashed
    cdef const int32_t[:, ::1] products
    cdef int64_t n_candidates
    cdef float[:, ::1] terms  # a row for each term, and a column for each candidate
    cdef uint8_t[::1] is_needed  # for each term, whether it counts for the present candidates
    cdef double[::1] scores

    cdef const float[:, ::1] weights
    cdef const int32_t[::1] fill_order, users, fresh_items
    cdef const int64_t[::1] fresh_indptr
    cdef const float[::1] fresh_weights
    cdef bint has_histories

    def __init__(
        self, profile, measures, shifts, scales, is_squashed, products, n_items, n_candidates
    ):
        self.profile, self.candidates = profile, Candidates(n_items)
        self.measures, self.addresses = measures, np.array(list(map(id, measures)), np.uintp)
        self.shifts, self.scales, self.is_squashed = shifts, scales, is_squashed
        self.products, self.n_candidates = products, n_candidates
        self.terms = np.empty((len(measures) + len(products), n_items), np.float32)
        self.is_needed, self.scores = np.empty(len(self.terms), np.uint8), np.empty(n_items)

    def ask(self, weights, histories, fill_order):
        """Set the weights, and who the users of later calls are.

        Args:
            weights: Two rows of weights for the terms: for new items, and for the user's own.
            histories: `Histories`, which the users then index. With None they are known users.
            fill_order: The items that top up the proposed candidates, in order.
        """
        self.fill_order = fill_order
        self.weights, self.has_histories = weights, histories is not None
        if self.has_histories:
            self.users, self.fresh_indptr, self.fresh_items, self.fresh_weights = histories

    cdef void score(self, TopNHeap heap) noexcept nogil:
        cdef int64_t at
        self.load(heap.user)
        if not self.profile.likes_any:
            return
        # Lists of up to half the usual candidates share them, so a short one starts a longer one.
        cdef int64_t depth = 1 + (2 * heap.capacity - 1) // self.n_candidates
        self.find_candidates(heap.blocked, 0 if heap.only_seen else depth, True)
        self.mix()
        for at in range(self.candidates.count):
            if self.scores[at] >= heap.threshold:
                heap.offer(self.candidates.items[at], self.scores[at])

    def score_pairs(self, const int32_t[::1] users, const int32_t[::1] items, double[::1] out):
        """Write the score of each pair, or 0 if its user likes nothing. Users come in runs."""
        cdef int64_t at, first = 0, count
        with nogil:
            while first < users.shape[0]:
                count = 1
                while (
                    first + count < users.shape[0] and users[first + count] == users[first]
                    and count < self.terms.shape[1]
                ):
                    count += 1
                self.load_given(users[first], &items[first], count)
                self.mix()
                for at in range(count):
                    out[first + at] = self.scores[at] if self.profile.likes_any else 0
                first += count

    def terms_of(self, int64_t user, int32_t item):
        """Return the terms of one pair, and whether the item is the user's own."""
        self.load_given(user, &item, 1)
        self.measure_all()
        return np.array(self.terms[:, 0], float), self.profile.slots[item] != 0

    def collect(self, int64_t first, const int32_t[:, ::1] extras, bint with_own, int64_t room):
        """Find and measure the candidates of users from `first` on, until `room` is used up.

        Args:
            first: The first user.
            extras: A row of further candidates for each user who may be collected.
            with_own: Whether a user's own items are candidates too.
            room: How many candidates to collect. The last user may add more.

        Returns:
            For each candidate its user, its item, whether it is their own, and a column of terms.
        """
        cdef int64_t user, at, term, count = 0, size = room + self.terms.shape[1]
        cdef int32_t[:, ::1] facts = np.empty((3, size), np.int32)
        cdef float[:, ::1] terms = np.empty((self.terms.shape[0], size), np.float32)
        cdef uint8_t* blocked = &self.candidates.none_blocked[0]
        with nogil:
            for user in range(first, first + extras.shape[0]):
                if count >= room:
                    break
                self.load(user)
                self.find_candidates(
                    blocked, 1, with_own, &extras[user - first, 0], extras.shape[1]
                )
                self.measure_all()
                for at in range(self.candidates.count):
                    facts[0, count + at], facts[1, count + at] = user, self.candidates.items[at]
                    facts[2, count + at] = self.profile.slots[self.candidates.items[at]]
                for term in range(terms.shape[0]):
                    for at in range(self.candidates.count):
                        terms[term, count + at] = self.terms[term, at]
                count += self.candidates.count
        users, items, slots = np.asarray(facts)[:, :count]
        return users, items, slots != 0, np.asarray(terms)[:, :count]

    cdef void load(self, int64_t user) noexcept nogil:
        cdef Fresh fresh = Fresh(NULL, NULL, 0)
        cdef int64_t first
        if self.has_histories:
            first = self.fresh_indptr[user]
            fresh.items, fresh.weights = &self.fresh_items[first], &self.fresh_weights[first]
            fresh.count, user = self.fresh_indptr[user + 1] - first, self.users[user]
        self.profile.load(user, fresh)

    cdef void find_candidates(
        self, uint8_t* blocked, int64_t depth, bint with_own,
        const int32_t* extras=NULL, int64_t n_extras=0,
    ) noexcept nogil:
        """Choose among the items that are not blocked, and leave `blocked` as it was."""
        cdef int64_t at, item, n_own
        self.candidates.count, self.candidates.blocked = 0, blocked
        for at in range(self.profile.count):
            item = self.profile.items[at]
            if with_own:
                self.candidates.add(item)
            blocked[item] |= TAKEN
        n_own = self.candidates.count
        if depth:
            for at in range(self.addresses.shape[0]):
                (<Measure><void*>self.addresses[at]).propose(self.profile, self.candidates, depth)
            for at in range(self.fill_order.shape[0]):
                if self.candidates.count - n_own >= depth * self.n_candidates:
                    break
                self.candidates.add(self.fill_order[at])
        for at in range(n_extras):
            self.candidates.add(extras[at])
        for at in range(self.profile.count):
            blocked[self.profile.items[at]] &= ~TAKEN
        for at in range(self.candidates.count):
            blocked[self.candidates.items[at]] &= ~TAKEN

    cdef void load_given(self, int64_t user, const int32_t* items, int64_t count) noexcept nogil:
        cdef int64_t at
        self.load(user)
        self.candidates.count = count
        for at in range(count):
            self.candidates.items[at] = items[at]

    cdef void measure_all(self) noexcept nogil:
        self.is_needed[:] = True
        self.measure_needed()

    cdef void measure_needed(self) noexcept nogil:
        cdef int64_t term, at, count = self.candidates.count, n_measures = self.addresses.shape[0]
        cdef float* values
        cdef const float* a
        cdef const float* b
        cdef float shift, scale
        for term in range(n_measures):
            if not self.is_needed[term]:
                continue
            values, shift, scale = &self.terms[term, 0], self.shifts[term], self.scales[term]
            (<Measure><void*>self.addresses[term]).measure(self.profile, self.candidates, values)
            for at in range(count):
                values[at] = (values[at] - shift) * scale
            if self.is_squashed[term]:
                for at in range(count):
                    values[at] = copysignf(logf(1 + STEEPNESS * fabsf(values[at])), values[at])
        for term in range(self.products.shape[0]):
            if not self.is_needed[n_measures + term]:
                continue
            a, b = &self.terms[self.products[term, 0], 0], &self.terms[self.products[term, 1], 0]
            values = &self.terms[n_measures + term, 0]
            for at in range(count):
                values[at] = a[at] * b[at]

    cdef void mix(self) noexcept nogil:
        """Fill `scores`. A term that has no weight for any candidate is not even measured."""
        cdef int64_t term, at, n_own = 0, count = self.candidates.count
        cdef int64_t n_measures = self.addresses.shape[0]
        cdef double* scores = &self.scores[0]
        cdef const float* values
        cdef double for_new, for_own
        cdef int32_t* is_own = &self.candidates.selected[0]
        for at in range(count):
            scores[at], is_own[at] = 0, self.profile.slots[self.candidates.items[at]] != 0
            n_own += is_own[at]
        for term in range(self.terms.shape[0]):
            self.is_needed[term] = (
                (n_own < count and self.weights[0, term] != 0)
                or (n_own > 0 and self.weights[1, term] != 0)
            )
        for term in range(self.products.shape[0]):
            self.is_needed[self.products[term, 0]] |= self.is_needed[n_measures + term]
            self.is_needed[self.products[term, 1]] |= self.is_needed[n_measures + term]
        self.measure_needed()
        for term in range(self.terms.shape[0]):
            values = &self.terms[term, 0]
            for_new, for_own = self.weights[0, term], self.weights[1, term]
            for at in range(count if self.is_needed[term] else 0):
                scores[at] += (for_own if is_own[at] else for_new) * values[at]
