"""The reducer that turns pair sums into similarities, and keeps rows of them or the nearest."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ptree.reducer cimport ALL_SUMS, N, ONLY_COUNT, UP_TO_PRODUCTS, X, XX, XY, Y, YY, Pairs, Reducer
from ptree_cf.native._dispatch cimport (
    AGREEMENT, BLOCK_PAIRS, COOCCURRENCE, COSINE, FACTORS, GIVEN, LOG, NO_CORRECTION, PEARSON,
    SHRINK, PairBlock, Formula, kernels,
)
from ptree_cf.similarity._top_k cimport TopKNeighbors, Neighbor, precedence

import numpy as np

from ptree_cf.factorization._dot import products

cdef dict MEASURES = {
    "cosine": COSINE, "pearson": PEARSON, "cooccurrence": COOCCURRENCE, "svd": FACTORS
}
cdef dict CORRECTIONS = {None: NO_CORRECTION, "shrink": SHRINK, "log": LOG, "agreement": AGREEMENT}
cdef tuple PUBLIC_ORDER = (N, X, Y, XX, YY, XY)


@cython.final
cdef class Measure:
    """A similarity formula. `measure` is a name, or a function of arrays of the six sums.

    `counts`, `offsets` and `factors` are by rank. They and `spread` are described in kernels.h.
    """

    cdef Formula formula
    cdef object function
    cdef const double[::1] counts, offsets, logs, squares
    cdef const float[:, ::1] factors
    cdef readonly int n_sums, min_count

    def __init__(self, measure, correction, counts, offsets, spread, factors=None):
        self.function = measure if callable(measure) else None
        self.counts, self.offsets = counts.astype(np.float64), offsets.astype(np.float64)
        self.logs = np.log(np.arange(counts.max() + 1 if correction == "log" else 1).clip(1))
        self.formula = Formula(
            GIVEN if callable(measure) else MEASURES[measure], CORRECTIONS[correction],
            &self.counts[0], &self.offsets[0], &self.logs[0], spread, NULL, NULL, 0
        )
        self.n_sums = {COSINE: UP_TO_PRODUCTS, COOCCURRENCE: ONLY_COUNT, FACTORS: ONLY_COUNT}.get(
            self.formula.measure, ALL_SUMS
        )
        if correction == "agreement":
            self.n_sums = ALL_SUMS
        self.min_count = 2 if correction is not None else 1 if factors is None else 0
        if factors is not None:
            ranks = np.arange(len(factors), dtype=np.int32)
            self.factors, self.squares = factors, products(factors, ranks, factors, ranks)
            self.formula.factors, self.formula.squares = &self.factors[0, 0], &self.squares[0]
            self.formula.width = factors.shape[1]

    def of(self, sums, int64_t rank, const int32_t[::1] others):
        """The similarities of one rank to others, from the six sums as rows of an array."""
        laid_out = np.empty((ALL_SUMS, others.shape[0]))
        laid_out[list(PUBLIC_ORDER)] = sums
        cdef double[:, ::1] view = laid_out
        cdef float[::1] out = np.empty(others.shape[0], np.float32)
        cdef Pairs pairs = Pairs(rank, 0, NULL, 0, NULL, NULL, others.shape[0])
        cdef int64_t at
        for at in range(0, others.shape[0], BLOCK_PAIRS):
            pairs.partners, pairs.sums = &others[at], &view[0, at]
            pairs.count = min(BLOCK_PAIRS, others.shape[0] - at)
            self.apply(&pairs, &out[at])
        return np.asarray(out)

    cdef int apply(self, const Pairs* pairs, float* out) except -1 nogil:
        cdef double given[BLOCK_PAIRS]
        if self.formula.measure == GIVEN:
            self.call(pairs, given)
        cdef PairBlock block = PairBlock(
            pairs.pop_index, pairs.first, pairs.partners, pairs.count, pairs.sums, &given[0],
            pairs.stride
        )
        kernels().similarities(&self.formula, &block, out)
        return 0

    cdef int call(self, const Pairs* pairs, double* given) except -1 with gil:
        sums = np.empty((ALL_SUMS, pairs.count))
        cdef double[:, ::1] view = sums
        cdef int s
        for s in range(ALL_SUMS):
            memcpy(&view[s, 0], pairs.sums + <int>PUBLIC_ORDER[s] * pairs.stride, 8 * pairs.count)
        cdef const double[::1] values = self.function(sums)
        memcpy(given, &values[0], 8 * pairs.count)
        return 0


@cython.final
cdef class SimilarityReducer(Reducer):
    """Puts the similarities in `table`, and in `nearest`.

    Either may be None. The table starts as zeros, and `nearest` gets items from `order`. An
    item's similarity to itself is left out. With `both_ways`, where a slot must be its rank, each
    pair is offered to the nearest of both its items.
    """

    cdef Measure measure
    cdef const int32_t[::1] order
    cdef float[::1] cells
    cdef const int64_t[::1] starts
    cdef TopKNeighbors nearest
    cdef bint has_table, both_ways

    def __init__(self, Measure measure, order, table, nearest, both_ways):
        self.measure, self.n_sums, self.min_count = measure, measure.n_sums, measure.min_count
        self.order, self.nearest, self.both_ways = order, nearest, both_ways
        if measure.function is not None:  # each call of it has a fixed cost
            self.max_pairs = BLOCK_PAIRS
        self.has_table = table is not None
        if self.has_table:
            self.cells, self.starts = table.cells.view(np.float32), table.starts

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef float similarities[BLOCK_PAIRS]
        cdef float* row
        cdef int j
        self.measure.apply(pairs, similarities)
        if pairs.first <= pairs.pop_index:
            for j in range(pairs.count):
                similarities[j] *= pairs.partners[j] != <int32_t>(pairs.pop_index - pairs.first)
        if self.has_table:
            row = &self.cells[self.starts[pairs.pop_index] + pairs.first]
            for j in range(pairs.count):
                row[pairs.partners[j]] = similarities[j]
        if self.nearest is not None:
            self.offer(pairs, similarities)
        return 0

    cdef int offer(self, const Pairs* pairs, const float* similarities) except -1 nogil:
        cdef int32_t keys[BLOCK_PAIRS]
        cdef int32_t passing[BLOCK_PAIRS]
        cdef Neighbor found[BLOCK_PAIRS]
        cdef const int32_t* partners = pairs.partners
        cdef const int32_t* floors = self.nearest.floors + pairs.first
        cdef const double* support = pairs.sums + N * pairs.stride
        cdef int64_t slot = self.nearest.slots[pairs.pop_index]
        cdef int32_t floor = self.nearest.floors[slot]
        cdef const int64_t* bars = self.nearest.bars
        cdef int i, j, count = 0, n = 0
        memcpy(keys, similarities, 4 * pairs.count)
        for j in range(pairs.count):
            passing[count] = j
            count += keys[j] >= floor
        for i in range(count):
            j = passing[i]
            found[n] = Neighbor(keys[j], self.order[pairs.first + partners[j]], <int32_t>support[j])
            n += precedence(&found[n]) > bars[slot]
        if n:
            self.nearest.add(slot, found, n)
        if not self.both_ways:
            return 0
        count = 0
        for j in range(pairs.count):
            passing[count] = j
            count += keys[j] >= floors[partners[j]]
        n, count, found[0].item = count, 0, self.order[pairs.pop_index]
        for i in range(n):
            j = passing[count] = passing[i]
            found[0].key = keys[j]
            count += precedence(found) > bars[pairs.first + partners[j]]
        for i in range(count):
            self.nearest.expect(pairs.first + partners[passing[i]])
        for i in range(count):
            j = passing[i]
            found[0] = Neighbor(keys[j], self.order[pairs.pop_index], <int32_t>support[j])
            self.nearest.add(pairs.first + partners[j], found, 1)
        return 0
