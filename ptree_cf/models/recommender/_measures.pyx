"""The ways to measure a user's candidates. Each gives the values of one term of the mix.

A value depends on the user and the item alone, and never on the other candidates. So an item has
the same score in every list, under every filter, and when it is asked about by itself.

A measure holds scratch space, so each thread needs its own.
"""

cimport cython
from libc.math cimport copysignf, fabsf, logf, sqrtf
from libc.stdint cimport int32_t, int64_t

from ptree.native._dispatch cimport prefetch
from ptree_cf.models.recommender._profile cimport COUNT, View
from ptree_cf.models.recommender._row_sum cimport RowSum
from ptree_cf.native._dispatch cimport FACTOR_STEP, kernels
from ptree_cf.ranking._sparse_weights cimport LOOK_UP_COST

import numpy as np

cdef enum:
    LOOKAHEAD = 4  # how many candidates ahead their factors are prefetched

cdef float SHORTEST = 1e-12  # A shorter vector is divided by this instead of by its length.


cdef class Measure:
    """The base of the measures."""

    cdef void propose(self, Profile profile, Candidates candidates, int64_t depth) noexcept nogil:
        """Add the items that this measure favours. For long lists `depth` is above 1."""

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        """Write a value for each candidate."""


@cython.final
cdef class Links(Measure):
    """The sum of the links from the user's items, over the length that it would have by chance.

    Args:
        links: `SparseWeights`.
        squared_norms: Of its rows.
        view: How the user's items are weighted.
        n_proposed: How many candidates to propose.

    Attributes:
        twin: Another measure of the same links that proposes after this one, or None.
    """

    cdef public Links twin
    cdef RowSum total
    cdef const float[::1] squared_norms
    cdef View view
    cdef int64_t n_proposed
    cdef int64_t chosen_at  # the `loads` of the profile that `total` and `scale` are for
    cdef float scale

    def __init__(self, links, squared_norms, view, n_proposed):
        self.total = RowSum(links.indptr, links.targets, links.values, len(squared_norms))
        self.squared_norms, self.view, self.n_proposed = squared_norms, view, n_proposed

    cdef void choose(self, Profile profile) noexcept nogil:
        if self.chosen_at == profile.loads:
            return
        cdef int64_t at, item, count = profile.choose(self.view)
        cdef float squares = 0
        for at in range(count):
            item = profile.chosen_items[at]
            squares += profile.chosen_tallies[at] ** 2 * self.squared_norms[item]
        self.chosen_at, self.scale = profile.loads, 1 / max(sqrtf(squares), SHORTEST)
        self.total.choose(&profile.chosen_items[0], &profile.chosen_tallies[0], count)

    cdef void propose(self, Profile profile, Candidates candidates, int64_t depth) noexcept nogil:
        if not self.n_proposed:
            return
        self.choose(profile)
        if self.twin is not None:
            self.twin.choose(profile)
            if self.twin.total.n_terms > self.total.width:  # Parting the two sums takes a scan.
                self.total.add_with(self.twin.total, &profile.slots[0])
        self.total.add()
        self.total.propose(candidates, depth * self.n_proposed)

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        cdef int64_t at
        self.choose(profile)
        if LOOK_UP_COST * candidates.count * self.total.n_rows < self.total.n_terms:
            for at in range(candidates.count):
                out[at] = self.scale * self.total.look_up(candidates.items[at])
            return
        self.total.add()
        for at in range(candidates.count):
            out[at] = self.scale * self.total.sums[candidates.items[at]]


@cython.final
cdef class Projection(Measure):
    """The length of an item's factors in the direction of the sum of the user's items' factors.

    Args:
        factors: A row for each item.
        shares: What each item's row is multiplied by in the sum.
        view: How the user's items are weighted.
    """

    cdef const float[:, ::1] factors
    cdef const float[::1] shares
    cdef View view
    cdef float[::1] taste

    def __init__(self, factors, shares, view):
        self.factors, self.shares, self.view = factors, shares, view
        self.taste = np.empty(factors.shape[1], np.float32)

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        cdef int64_t at, part, width = self.factors.shape[1], count = profile.choose(self.view)
        cdef float* taste = &self.taste[0]
        for at in range(count):
            profile.chosen_tallies[at] *= self.shares[profile.chosen_items[at]]
        kernels().combine_rows(
            &self.factors[0, 0], width, &profile.chosen_items[0], &profile.chosen_tallies[0],
            count, taste,
        )
        cdef float scale = 1 / max(sqrtf(kernels().dot_product(taste, taste, width)), SHORTEST)
        for at in range(candidates.count):
            if at + LOOKAHEAD < candidates.count:
                for part in range(width // FACTOR_STEP):
                    prefetch(&self.factors[candidates.items[at + LOOKAHEAD], part * FACTOR_STEP])
            out[at] = scale * kernels().dot_product(
                taste, &self.factors[candidates.items[at], 0], width
            )


@cython.final
cdef class SharedFeatures(Measure):
    """The cosine between an item's features and the sum of those of the user's items.

    Args:
        by_item: The arrays of a CSR matrix with a row of length 1, or an empty one, for each item.
        by_feature: Those of its transpose, with only the items that may be proposed.
        view: How the user's items are weighted.
        n_proposed: How many candidates to propose.
    """

    cdef RowSum taste, cosines
    cdef View view
    cdef int64_t n_proposed, n_features
    cdef int32_t[::1] features
    cdef float[::1] weights

    def __init__(self, by_item, by_feature, view, n_proposed):
        n_items, n_features = len(by_item[0]) - 1, len(by_feature[0]) - 1
        self.taste, self.cosines = RowSum(*by_item, n_features), RowSum(*by_feature, n_items)
        self.view, self.n_proposed = view, n_proposed
        self.features = np.empty(n_features + 1, np.int32)
        self.weights = np.empty(n_features + 1, np.float32)

    cdef void add_up(self, Profile profile) noexcept nogil:
        cdef int64_t count = profile.choose(self.view)
        self.taste.choose(&profile.chosen_items[0], &profile.chosen_tallies[0], count)
        self.taste.add()
        self.n_features = self.taste.nonzero(&self.features[0], &self.weights[0])

    cdef void propose(self, Profile profile, Candidates candidates, int64_t depth) noexcept nogil:
        self.add_up(profile)
        self.cosines.choose(&self.features[0], &self.weights[0], self.n_features)
        self.cosines.add()
        self.cosines.propose(candidates, depth * self.n_proposed)

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        cdef int64_t i, at, item
        cdef float total, squares = 0
        self.add_up(profile)
        for at in range(self.n_features):
            squares += self.weights[at] ** 2
        for i in range(candidates.count):
            item, total = candidates.items[i], 0
            for at in range(self.taste.indptr[item], self.taste.indptr[item + 1]):
                total += self.taste.values[at] * self.taste.sums[self.taste.columns[at]]
            out[i] = total / max(sqrtf(squares), SHORTEST)


@cython.final
cdef class ItemValue(Measure):
    """A value for each item. With `only_own`, it is 0 for those that the user does not have."""

    cdef const float[::1] values
    cdef bint only_own

    def __init__(self, values, only_own=False):
        self.values, self.only_own = values, only_own

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        cdef int64_t at, item
        for at in range(candidates.count):
            item = candidates.items[at]
            out[at] = self.values[item] if not self.only_own or profile.slots[item] else 0


@cython.final
cdef class Tally(Measure):
    """The logarithm of 1 more than the user's own tally for an item."""

    cdef View view

    def __init__(self, view):
        self.view = view

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        cdef int64_t at, slot
        cdef float tally
        for at in range(candidates.count):
            slot, out[at] = profile.slots[candidates.items[at]] - 1, 0
            if slot >= 0:
                tally = profile.tallies[<int>self.view, slot]
                out[at] = copysignf(logf(1 + fabsf(tally)), tally)


@cython.final
cdef class Disliked(Measure):
    """1 for an item whose events have a negative weight, and 0 for any other."""

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        cdef int64_t at, slot
        for at in range(candidates.count):
            slot = profile.slots[candidates.items[at]] - 1
            out[at] = slot >= 0 and profile.tallies[<int>COUNT, slot] < 0


@cython.final
cdef class HistoryLength(Measure):
    """The logarithm of the number of the user's items."""

    cdef void measure(self, Profile profile, Candidates candidates, float* out) noexcept nogil:
        cdef int64_t at
        cdef float length = logf(max(profile.count, 1))
        for at in range(candidates.count):
            out[at] = length


def squared_row_norms(const int64_t[::1] indptr, const float[::1] values):
    """Return the sum of the squares of each row of a CSR matrix."""
    cdef float[::1] norms = np.empty(indptr.shape[0] - 1, np.float32)
    cdef int64_t row, at
    cdef float total
    with nogil:
        for row in range(norms.shape[0]):
            total = 0
            for at in range(indptr[row], indptr[row + 1]):
                total += values[at] * values[at]
            norms[row] = total
    return np.asarray(norms)
