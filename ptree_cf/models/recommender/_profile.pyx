"""One user's events, summed up by item, and the items that are being scored for them."""

cimport cython
from libc.math cimport copysignf, fabsf, sqrtf

from ptree_cf.native._dispatch cimport KEY_SLACK, break_ties, kernels

import numpy as np

cdef enum:
    REMEMBERED_BASKETS = 128

# What is left of an event after each later basket, in the views HISTORY and RECENT.
cdef float[REMEMBERED_BASKETS] SLOW_FADES = [0.9**back for back in range(REMEMBERED_BASKETS)]
cdef float[REMEMBERED_BASKETS] QUICK_FADES = [0.6**back for back in range(REMEMBERED_BASKETS)]
cdef float[2] NO_DECAY = [1, 1]
cdef float NEGLIGIBLE_SHARE = 0.03  # of the largest tally in a view


@cython.final
cdef class Profile:
    """Holds one user at a time. _profile.pxd describes its fields.

    Args:
        timelines: The known users' events.
        n_items: The number of items.
        basket_size: This many fresh events in a row make a basket. With 0, they all make one.
        keeps_latest: Whether only the last event on an item counts, as for ratings.
        max_chosen: Only this many of the largest tallies, and their ties, matter in a view.
    """

    def __init__(self, timelines, n_items, basket_size, keeps_latest, max_chosen):
        self.indptr, self.event_items, self.moments, self.event_weights, self.decays = timelines
        self.has_moments = timelines.moments is not None
        self.has_weights = timelines.weights is not None
        self.basket_size, self.keeps_latest = basket_size, keeps_latest
        self.max_chosen = max_chosen
        self.items, self.slots, self.chosen_items = np.zeros((3, n_items + KEY_SLACK), np.int32)
        self.tallies = np.empty((N_VIEWS, n_items), np.float32)
        self.chosen_tallies = np.empty(n_items + KEY_SLACK, np.float32)

    cdef void load(self, int64_t user, Fresh fresh) noexcept nogil:
        """Become a known user, or nobody if `user` is negative, and then these fresh events."""
        cdef int64_t at, stop, back = 0
        for at in range(self.count):
            self.slots[self.items[at]] = 0
        self.count, self.likes_any = 0, False
        self.loads += 1

        for at in reversed(range(fresh.count)):
            if self.basket_size:
                back = (fresh.count - 1 - at) // self.basket_size
            self.add(fresh.items[at], fresh.weights[at], back, NO_DECAY)
        if user >= 0:
            back += fresh.count > 0 and self.basket_size > 0
            stop = self.indptr[user + 1]
            for at in reversed(range(self.indptr[user], stop)):
                if self.has_moments and at + 1 < stop:
                    back += self.moments[at] != self.moments[at + 1]
                self.add(
                    self.event_items[at], self.event_weights[at] if self.has_weights else 1, back,
                    &self.decays[self.moments[at], 0] if self.has_moments else NO_DECAY,
                )
        cdef float* history = &self.tallies[<int>HISTORY, 0]
        for at in range(self.count):
            history[at] = copysignf(sqrtf(fabsf(history[at])), history[at])

    cdef inline void add(
        self, int64_t item, float weight, int64_t baskets_back, const float* decays
    ) noexcept nogil:
        cdef int64_t view, slot = self.slots[item] - 1
        if slot < 0:
            slot = self.count
            self.count += 1
            self.items[slot], self.slots[item] = item, self.count
            for view in range(N_VIEWS):
                self.tallies[view, slot] = 0
        elif self.keeps_latest:
            return
        self.likes_any |= weight > 0
        self.tallies[<int>COUNT, slot] += weight
        self.tallies[<int>LONG_TERM, slot] += weight * decays[0]
        self.tallies[<int>SHORT_TERM, slot] += weight * decays[1]
        if baskets_back < REMEMBERED_BASKETS:
            self.tallies[<int>HISTORY, slot] += weight * SLOW_FADES[baskets_back]
            self.tallies[<int>RECENT, slot] += weight * QUICK_FADES[baskets_back]
            self.tallies[<int>LAST, slot] += weight * (baskets_back == 0)

    cdef int64_t choose(self, View view) noexcept nogil:
        """Fill `chosen_items` and `chosen_tallies`, and return their length."""
        cdef const float* tallies = &self.tallies[<int>view, 0]
        cdef float* sizes = &self.chosen_tallies[0]
        cdef int32_t* slots = &self.chosen_items[0]
        cdef float largest = 0
        cdef int64_t at, count
        for at in range(self.count):
            largest = max(largest, fabsf(tallies[at]))
        for at in range(self.count):
            sizes[at] = fabsf(tallies[at]) if fabsf(tallies[at]) > NEGLIGIBLE_SHARE * largest else 0
        count = kernels().select_largest(<int32_t*>sizes, self.count, self.max_chosen, slots)
        for at in range(count):
            self.chosen_tallies[at] = tallies[slots[at]]
            self.chosen_items[at] = self.items[slots[at]]
        return count

    def chosen(self, View view):
        """Return the items that matter in a view, and their tallies."""
        count = self.choose(view)
        return np.array(self.chosen_items[:count]), np.array(self.chosen_tallies[:count], float)


@cython.final
cdef class Candidates:
    """A list of distinct items. _profile.pxd describes its fields."""

    def __init__(self, n_items):
        arrays = np.empty((4, n_items + KEY_SLACK), np.int32)
        self.items, self.keys, self.ids, self.selected = arrays
        self.none_blocked = np.zeros(n_items, np.uint8)

    cdef inline void add(self, int64_t item) noexcept nogil:
        if not self.blocked[item]:
            self.blocked[item] = TAKEN
            self.items[self.count] = item
            self.count += 1

    cdef void add_best(self, int64_t count, int64_t k) noexcept nogil:
        """Add the k of the first `count` of `ids` that have the largest positive `keys`."""
        cdef int32_t* keys = &self.keys[0]
        cdef int32_t* ids = &self.ids[0]
        cdef int32_t* selected = &self.selected[0]
        cdef int64_t at, found = kernels().select_largest(keys, count, k, selected)
        if found > k:
            for at in range(found):
                keys[at], ids[at] = keys[selected[at]], ids[selected[at]]
            found = break_ties(keys, ids, found, k, selected)
        for at in range(found):
            self.add(ids[selected[at]])


def claim_places(const int32_t[::1] rows, int64_t[::1] cursors):
    """Return the cursor of each entry's row, and move that cursor on: a counting sort's step."""
    cdef int64_t[::1] places = np.empty(rows.shape[0], np.int64)
    cdef int64_t at
    with nogil:
        for at in range(rows.shape[0]):
            places[at] = cursors[rows[at]]
            cursors[rows[at]] += 1
    return np.asarray(places)


def add_capped(
    const int64_t[::1] indptr, const int32_t[::1] items, const float[::1] values, float cap,
    double[::1] totals,
):
    """Add each row of a CSR matrix to `totals`. Its values for one item add up to `cap` at most."""
    cdef float[::1] sums = np.zeros(totals.shape[0], np.float32)
    cdef int64_t row, at
    with nogil:
        for row in range(indptr.shape[0] - 1):
            for at in range(indptr[row], indptr[row + 1]):
                sums[items[at]] += values[at]
            for at in range(indptr[row], indptr[row + 1]):
                totals[items[at]] += min(sums[items[at]], cap)
                sums[items[at]] = 0
