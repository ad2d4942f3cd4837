# cython: boundscheck=False, wraparound=False
"""An example of a reducer: for each column, the other with which its dot product is largest."""

from libc.stdint cimport int64_t

from ptree.reducer cimport N, UP_TO_PRODUCTS, XY, Pairs, Reducer

import numpy as np

import ptree


cdef class BestMatch(Reducer):
    """Keeps one partner for each column, and needs no memory for the other pairs."""

    cdef int64_t[::1] partners  # both arrays are by popularity index
    cdef double[::1] products

    def __init__(self, n_columns):
        self.n_sums = UP_TO_PRODUCTS
        self.min_count = 1
        self.partners = np.full(n_columns, -1, np.int64)
        self.products = np.full(n_columns, -np.inf)

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        # No two threads have the same column at once, so its elements need no lock.
        cdef int64_t j, partner, column = pairs.pop_index
        cdef double product
        for j in range(pairs.count):
            partner = pairs.first + pairs.partners[j]
            product = pairs.sums[XY * pairs.stride + j]
            if partner == column or pairs.sums[N * pairs.stride + j] == 0:
                continue
            # Pairs come in no fixed order, so ties need a rule: the fuller partner wins.
            if product > self.products[column] or (
                product == self.products[column] and partner < self.partners[column]
            ):
                self.partners[column], self.products[column] = partner, product
        return 0


def best_matches(columns):
    """For each column of a ColumnSet, its best match, or -1 if it shares no row with another."""
    reducer = BestMatch(len(columns))
    ptree.PairSums(columns).reduce(reducer, np.arange(len(columns), dtype=np.int32))
    partners = np.asarray(reducer.partners)[columns.popularity_index]
    return np.where(partners < 0, -1, columns.by_popularity[partners])
