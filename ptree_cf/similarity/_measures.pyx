"""Turns the engine's pair sums into similarities, and stores them or keeps the nearest."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from ptree.reducer cimport ALL_SUMS, N, ONLY_COUNT, UP_TO_PRODUCTS, X, XX, XY, Y, YY, Pairs, Reducer
from ptree_cf.native._dispatch cimport (
    AGREEMENT, COOCCURRENCE, COSINE, CUSTOM, FACTORS, KEY_SLACK, LOG, MAX_BLOCK_PAIRS,
    NO_CORRECTION, PEARSON, SHRINK, Formula, PairBlock, kernels,
)
from ptree_cf.similarity._top_k cimport ANY_KEY, Neighbor, TopKNeighbors, priority

import numpy as np

from ptree_cf.factorization._dot import row_dot_products

cdef dict MEASURES = {
    "cosine": COSINE, "pearson": PEARSON, "cooccurrence": COOCCURRENCE, "svd": FACTORS
}
cdef dict CORRECTIONS = {None: NO_CORRECTION, "shrink": SHRINK, "log": LOG, "agreement": AGREEMENT}
cdef dict NEEDED_SUMS = {COSINE: UP_TO_PRODUCTS, COOCCURRENCE: ONLY_COUNT, FACTORS: ONLY_COUNT}
cdef tuple PYTHON_ORDER = (N, X, Y, XX, YY, XY)  # in which Python code passes the six sums


@cython.final
cdef class SimilarityFormula:
    """A measure and its correction, ready for the similarity kernel.

    Args:
        measure: A key of `MEASURES`, or a function of an array whose rows are the six sums.
        correction: A key of `CORRECTIONS`.
        counts: Each item's number of raters, in order of popularity.
        offsets: What centring subtracted from each item's ratings, in the same order.
        rating_range: The highest rating minus the lowest, in the unit of the sums.
        damping: What the measure "cooccurrence" adds to its denominator.
        factors: Each item's latent factors, in the same order, for the measure "svd".

    Attributes:
        n_sums: How many of the six sums the formula needs.
        min_count: The least co-support at which a similarity can differ from 0.
    """

    cdef Formula formula
    cdef object function
    # These own the memory that `formula` points to.
    cdef const double[::1] counts, offsets, logs, squared_norms
    cdef const float[:, ::1] factors
    cdef readonly int n_sums, min_count

    def __init__(self, measure, correction, counts, offsets, rating_range, damping, factors=None):
        self.function = measure if callable(measure) else None
        self.counts, self.offsets = counts.astype(np.float64), offsets.astype(np.float64)
        self.logs = np.log(np.arange(counts.max() + 1 if correction == "log" else 1).clip(1))
        self.formula = Formula(
            measure=CUSTOM if callable(measure) else MEASURES[measure],
            correction=CORRECTIONS[correction],
            counts=&self.counts[0],
            offsets=&self.offsets[0],
            logs=&self.logs[0],
            rating_range=rating_range,
            damping=damping,
            factors=NULL,
            squared_norms=NULL,
            width=0,
        )
        if factors is not None:
            rows = np.arange(len(factors), dtype=np.int32)
            self.factors = factors
            self.squared_norms = row_dot_products(factors, rows, factors, rows)
            self.formula.factors = &self.factors[0, 0]
            self.formula.squared_norms = &self.squared_norms[0]
            self.formula.width = factors.shape[1]

        self.n_sums = NEEDED_SUMS.get(self.formula.measure, ALL_SUMS)
        if correction == "agreement":
            self.n_sums = ALL_SUMS
        if correction is not None:
            self.min_count = 2  # every correction gives 0 to a single co-rater
        else:
            self.min_count = 1 if factors is None else 0

    def of(self, sums, int64_t pop_index, const int32_t[::1] partners):
        """Return one item's similarity to each of `partners`, which are popularity indices too.

        `sums` has a row for each of the six sums, and a column for each partner.
        """
        cdef int64_t at, count = partners.shape[0]
        reordered = np.empty((ALL_SUMS, count))
        reordered[list(PYTHON_ORDER)] = sums
        cdef double[:, ::1] view = reordered
        cdef float[::1] out = np.empty(count, np.float32)
        cdef Pairs pairs = Pairs(
            pop_index=pop_index, first=0, partners=NULL, count=0, sums=NULL, exact=NULL,
            stride=count,
        )
        for at in range(0, count, MAX_BLOCK_PAIRS):
            pairs.partners, pairs.sums = &partners[at], &view[0, at]
            pairs.count = min(MAX_BLOCK_PAIRS, count - at)
            self.apply(&pairs, &out[at])
        return np.asarray(out)

    cdef int apply(self, const Pairs* pairs, float* out) except -1 nogil:
        cdef double custom[MAX_BLOCK_PAIRS]
        if self.formula.measure == CUSTOM:
            self.call_function(pairs, custom)
        cdef PairBlock block = PairBlock(
            pairs.pop_index, pairs.first, pairs.partners, pairs.count, pairs.sums, &custom[0],
            pairs.stride
        )
        kernels().similarities(&self.formula, &block, out)
        return 0

    cdef int call_function(self, const Pairs* pairs, double* out) except -1 with gil:
        sums = np.empty((ALL_SUMS, pairs.count))
        cdef double[:, ::1] view = sums
        cdef size_t row_bytes = pairs.count * sizeof(double)
        cdef int s
        for s in range(ALL_SUMS):
            memcpy(&view[s, 0], pairs.sums + <int>PYTHON_ORDER[s] * pairs.stride, row_bytes)
        cdef const double[::1] values = self.function(sums)
        memcpy(out, &values[0], row_bytes)
        return 0


@cython.final
cdef class SimilarityReducer(Reducer):
    """Computes each pair's similarity, and gives it to `rows`, to `top_k` or to both.

    An item's similarity to itself is set to 0, so that it is never its own neighbour.

    Args:
        formula: The measure.
        by_popularity: Turns a popularity index into the item index that `top_k` records.
        rows: A `PairRows` of zeros to write to, or None.
        top_k: The lists of nearest neighbours to add to, or None.
        both_ways: Whether each pair comes only once, and so is offered to the lists of both its
            items. Each item's slot in `top_k` must then be its popularity index.
    """

    cdef SimilarityFormula formula
    cdef const int32_t[::1] by_popularity
    cdef float[::1] table
    cdef const int64_t[::1] offsets
    cdef TopKNeighbors top_k
    cdef bint has_table, both_ways

    def __init__(self, SimilarityFormula formula, by_popularity, rows, top_k, both_ways):
        self.formula, self.by_popularity = formula, by_popularity
        self.top_k, self.both_ways = top_k, both_ways
        self.n_sums, self.min_count = formula.n_sums, formula.min_count
        # Large blocks spread the fixed cost of a Python call, and of choosing the nearest.
        if formula.function is not None or not both_ways:
            self.max_pairs = MAX_BLOCK_PAIRS
        self.has_table = rows is not None
        if self.has_table:
            self.table, self.offsets = rows.words.view(np.float32), rows.offsets

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef float similarities[MAX_BLOCK_PAIRS]
        cdef int32_t keys[MAX_BLOCK_PAIRS + KEY_SLACK]
        cdef int32_t itself = <int32_t>(pairs.pop_index - pairs.first)
        cdef float* row
        cdef int j
        self.formula.apply(pairs, similarities)
        if itself >= 0:
            for j in range(pairs.count):
                similarities[j] *= pairs.partners[j] != itself
        if self.has_table:
            row = &self.table[self.offsets[pairs.pop_index] + pairs.first]
            for j in range(pairs.count):
                row[pairs.partners[j]] = similarities[j]
        if self.top_k is not None:
            memcpy(keys, similarities, pairs.count * sizeof(float))
            self.offer_partners(pairs, keys)
            if self.both_ways:
                self.offer_to_partners(pairs, keys)
        return 0

    # Few pairs enter a list, so both methods filter in two rounds: by key, and then by priority.
    # To avoid branches, a round writes every pair to its output and counts only those that pass.

    cdef int offer_partners(self, const Pairs* pairs, int32_t* keys) except -1 nogil:
        """Offer the partners to the list of the item that is in every pair."""
        cdef int32_t passing[MAX_BLOCK_PAIRS + KEY_SLACK]
        cdef Neighbor found[MAX_BLOCK_PAIRS]
        cdef const int32_t* partners = pairs.partners
        cdef const double* supports = pairs.sums + N * pairs.stride
        cdef int64_t slot = self.top_k.slots[pairs.pop_index]
        cdef int32_t min_key = self.top_k.entry_bound(slot)
        cdef int i, j, n_passing, n_found = 0
        cdef int64_t cutoff = self.top_k.cutoffs[slot]
        cdef const int32_t* items = &self.by_popularity[pairs.first]
        if min_key == ANY_KEY:
            n_passing = kernels().select_largest(keys, pairs.count, self.top_k.k, passing)
        else:
            memset(keys + pairs.count, 0, KEY_SLACK * sizeof(int32_t))
            n_passing = kernels().select_above(keys, pairs.count, min_key - 1, passing)
        for i in range(n_passing):
            j = passing[i]
            found[i] = Neighbor(keys[j], items[partners[j]], <int32_t>supports[j])
        if min_key == ANY_KEY:
            n_found = n_passing
        else:
            for i in range(n_passing):
                found[n_found] = found[i]
                n_found += priority(&found[i]) > cutoff
        if n_found:
            self.top_k.add(slot, found, n_found)
        return 0

    cdef int offer_to_partners(self, const Pairs* pairs, const int32_t* keys) except -1 nogil:
        """Offer the item that is in every pair to the list of each partner."""
        cdef int32_t passing[MAX_BLOCK_PAIRS]
        cdef const int32_t* partners = pairs.partners
        cdef const double* supports = pairs.sums + N * pairs.stride
        cdef const int32_t* min_keys = self.top_k.min_keys + pairs.first
        cdef const int64_t* cutoffs = self.top_k.cutoffs + pairs.first
        cdef Neighbor neighbor = Neighbor(0, self.by_popularity[pairs.pop_index], 0)
        cdef int i, j, n_passing = 0, n_found = 0
        for j in range(pairs.count):
            passing[n_passing] = j
            n_passing += keys[j] >= min_keys[partners[j]]
        for i in range(n_passing):
            j = passing[n_found] = passing[i]
            neighbor.key = keys[j]
            n_found += priority(&neighbor) > cutoffs[partners[j]]
        for i in range(n_found):
            self.top_k.prefetch_end(pairs.first + partners[passing[i]])
        for i in range(n_found):
            j = passing[i]
            neighbor.key, neighbor.support = keys[j], <int32_t>supports[j]
            self.top_k.add(pairs.first + partners[j], &neighbor, 1)
        return 0
