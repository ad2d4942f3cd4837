"""Frequent itemsets, depth first. A support is the root count of the AND of its items' trees.

Items are ranks, from the most frequent. One search finds the itemsets whose rarest item is a given
one. With baskets, it first packs the trees of the others under that item's rows.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from ptree.parallel._atomics cimport RELAXED, fetch_add
from ptree.native._dispatch cimport LEAF_ROWS, LEAF_WORDS, kernels, prefetch

import numpy as np

from ptree._util.arrays import aligned_empty, indptr_of

cdef enum:
    MOST_ITEMS = 40  # in an itemset: its subsets are then past any cap
    SMALL = 1 << 22  # whole-number items below this are looked up in a table
    CHECK_EVERY = 1 << 22  # leaves
    REPORT_EVERY = 256  # itemsets


def encode_baskets(baskets):
    """The distinct items as first met, each purchase's place among them, and baskets' starts."""
    cdef dict places = {}
    cdef list rows = [each if type(each) is list else as_list(each) for each in baskets]
    starts = indptr_of(np.fromiter(map(len, rows), np.int64, len(rows)))
    codes = np.empty(starts[len(rows)], np.int32)
    cdef int32_t[::1] out = codes
    cdef int64_t at = 0
    cdef int32_t[::1] small = np.zeros(SMALL, np.int32)  # 1 + the place, without a hash
    cdef long long number
    cdef int overflows
    cdef list basket
    for basket in rows:
        for item in basket:
            number = PyLong_AsLongLongAndOverflow(item, &overflows) if type(item) is int else -1
            if 0 <= number < SMALL and small[number]:
                out[at] = small[number] - 1
            else:
                out[at] = places.setdefault(item, len(places))
                if 0 <= number < SMALL:
                    small[number] = out[at] + 1
            at += 1
    return list(places), codes, starts


cdef list as_list(basket):
    if isinstance(basket, (str, bytes)) or not hasattr(basket, "__iter__"):
        raise TypeError(f"a basket must be a list of items, not {basket!r}")
    return basket.tolist() if hasattr(basket, "tolist") else list(basket)


def count_baskets(const int32_t[::1] codes, const int64_t[::1] starts, int64_t items):
    """The baskets that have each item, however often."""
    cdef int64_t[:, ::1] seen = np.zeros((items, 2), np.int64)
    cdef int64_t basket, at
    with nogil:
        for basket in range(starts.shape[0] - 1):
            for at in range(starts[basket], starts[basket + 1]):
                seen[codes[at], 0] += seen[codes[at], 1] != basket + 1
                seen[codes[at], 1] = basket + 1
    return np.asarray(seen)[:, 0]


@cython.final
cdef class Baskets:
    """The frequent items of each basket as rising ranks, and where each item is among them."""

    cdef int32_t[::1] ranks
    cdef int64_t[::1] item_starts
    cdef int64_t[:, ::1] spans  # by item, then basket: from the basket's start to the item

    def __init__(self, const int32_t[::1] codes, const int64_t[::1] starts, rank_of, counts):
        cdef const int32_t[::1] rank_at = rank_of
        self.item_starts = item_starts = indptr_of(counts)
        cdef int64_t[::1] ends = item_starts.copy()
        self.ranks = np.empty(codes.shape[0] + 1, np.int32)
        self.spans = np.empty((item_starts[len(counts)] + 1, 2), np.int64)
        cdef int64_t[::1] filled = np.array(starts)
        cdef int64_t[::1] last_basket = np.full(len(counts), -1, np.int64)
        cdef int64_t basket, at, rank
        with nogil:  # to items and back, which sorts each basket with no comparisons
            for basket in range(starts.shape[0] - 1):
                for at in range(starts[basket], starts[basket + 1]):
                    rank = rank_at[codes[at]]
                    if rank >= 0 and last_basket[rank] != basket:
                        self.spans[ends[rank], 0] = last_basket[rank] = basket
                        ends[rank] += 1
            for rank in range(last_basket.shape[0]):
                for at in range(self.item_starts[rank], ends[rank]):
                    basket = self.spans[at, 0]
                    self.spans[at, 0], self.spans[at, 1] = starts[basket], filled[basket]
                    self.ranks[filled[basket]] = rank
                    filled[basket] += 1


class TooMany(Exception):
    pass


cdef struct Buffer:
    int32_t* values
    int64_t count, room


@cython.final
cdef class Search:
    """For one task. `tally[0]` counts the itemsets of all of them, and stops them past `cap`.

    `labels` turn ranks into what the results hold.
    """

    cdef int64_t min_count, max_size, cap, leaves, work, unreported
    cdef const int32_t[::1] labels
    cdef int32_t[::1] tally
    cdef const uint64_t* vectors
    cdef const int32_t* vector_ranks
    cdef uint8_t[::1] packed
    cdef uint64_t[:, ::1] prefixes
    cdef int32_t[:, ::1] places, candidates
    cdef int32_t chosen[MOST_ITEMS + 1][MOST_ITEMS + 1]  # the labels so far, rising, by depth
    cdef Buffer found[MOST_ITEMS + 1]  # by size: each itemset's labels, then its count

    def __init__(self, labels, min_count, max_size, cap, tally):
        self.labels, self.min_count, self.cap, self.tally = labels, min_count, cap, tally
        self.max_size, self.prefixes, self.packed = min(max_size, MOST_ITEMS), None, None

    def __dealloc__(self):
        for size in range(MOST_ITEMS + 1):
            free(self.found[size].values)

    def results(self):
        """By size: a row for each itemset."""
        cdef Buffer found
        tables = {}
        for size in range(1, MOST_ITEMS + 1):
            found = self.found[size]
            if found.count:
                tables[size] = np.array(<int32_t[:found.count]>found.values).reshape(-1, size + 1)
        return tables

    def among_vectors(self, const uint64_t[:, ::1] vectors, int32_t rank, int64_t count):
        """`vectors` has each item's plain bits, in whole leaves."""
        cdef int32_t[::1] ranks = np.arange(rank + 1, dtype=np.int32)
        self.prepare(vectors.shape[1] // LEAF_WORDS, &vectors[0, 0], &ranks[0])
        memcpy(&self.prefixes[0, 0], &vectors[rank, 0], 8 * vectors.shape[1])
        self.start(rank, count, rank)

    def among_baskets(self, Baskets baskets, int32_t rank):
        cdef int64_t first = baskets.item_starts[rank]
        cdef int64_t count = baskets.item_starts[rank + 1] - first
        cdef int64_t row, at, other, others = 0, leaves = (count + LEAF_ROWS - 1) // LEAF_ROWS
        cdef const int64_t* spans = &baskets.spans[first, 0]
        cdef const int32_t* ranks = &baskets.ranks[0]
        cdef int32_t[:, ::1] memory = np.zeros((2, rank + 1), np.int32)
        cdef int32_t* slots = &memory[0, 0]
        with nogil:
            for row in range(count if self.max_size > 1 else 0):
                prefetch(ranks + spans[2 * min(row + 8, count - 1)])
                for at in range(spans[2 * row], spans[2 * row + 1]):
                    slots[ranks[at]] += 1
            for other in range(rank):
                memory[1, others] = other
                others += slots[other] >= self.min_count
                slots[other] = others if slots[other] >= self.min_count else 0
        # The items that are too rare here all share a first vector, which is not read.
        cdef int64_t stride = leaves * LEAF_ROWS // 8
        if self.packed is None or self.packed.shape[0] < (others + 1) * stride:
            self.packed = aligned_empty(2 * (others + 1) * stride, np.uint8)
        cdef uint8_t* bytes_ = &self.packed[0]
        self.prepare(leaves, <const uint64_t*>(bytes_ + stride), &memory[1, 0])
        memset(&self.prefixes[0, 0], 0xff, stride)
        with nogil:
            memset(bytes_, 0, (others + 1) * stride)
            for row in range(count if others else 0):
                for at in range(spans[2 * row], spans[2 * row + 1]):
                    bytes_[slots[ranks[at]] * stride + row // 8] |= 1 << row % 8
        self.start(rank, count, others)

    cdef prepare(self, int64_t leaves, const uint64_t* vectors, const int32_t* ranks):
        self.leaves, self.vectors, self.vector_ranks = leaves, vectors, ranks
        if self.prefixes is None or self.places.shape[1] < leaves:
            leaves += min(leaves, 64)  # for the next searches too
            words = aligned_empty(self.max_size * leaves * LEAF_WORDS, np.uint64)
            self.prefixes = words.reshape(self.max_size, -1)
            self.places = np.empty((self.max_size, leaves), np.int32)
            self.candidates = np.empty((self.max_size + 1, self.labels.shape[0]), np.int32)

    cdef start(self, int32_t rank, int64_t count, int64_t others):
        cdef int64_t at
        with nogil:
            for at in range(self.leaves):
                self.places[0, at] = at
            for at in range(others):
                self.candidates[0, at] = at
            self.choose(0, rank)
            self.emit(1, count)
            self.grow(1, self.leaves, others)

    cdef int grow(self, int64_t size, int64_t leaves, int64_t others) except -1 nogil:
        """Add each of the candidates in turn to the `size` items chosen, whose AND has `leaves`."""
        if size == self.max_size:
            return 0
        cdef const uint64_t* prefix = &self.prefixes[size - 1, 0]
        cdef const int32_t* places = &self.places[size - 1, 0]
        cdef const uint64_t* vector
        cdef int64_t at, other, count, left, frequent = 0
        for at in range(others):
            other = self.candidates[size - 1, at]
            vector = self.vectors + other * self.leaves * LEAF_WORDS
            count = kernels().count_packed(prefix, places, leaves, vector)
            self.spend(leaves)
            if count < self.min_count:
                continue
            self.choose(size, self.vector_ranks[other])
            self.emit(size + 1, count)
            if frequent and size + 1 < self.max_size:
                left = kernels().keep_packed(
                    prefix, places, leaves, vector, &self.prefixes[size, 0], &self.places[size, 0]
                )
                self.grow(size + 1, left, frequent)
            self.candidates[size, frequent] = other
            frequent += 1
        return 0

    cdef inline void choose(self, int64_t size, int32_t rank) noexcept nogil:
        """Merge one more label into the sorted `size` before it."""
        cdef const int32_t* before = self.chosen[size]
        cdef int32_t label = self.labels[rank]
        cdef int64_t at
        for at in range(size):
            self.chosen[size + 1][at], label = min(before[at], label), max(before[at], label)
        self.chosen[size + 1][size] = label

    cdef inline int emit(self, int64_t size, int64_t count) except -1 nogil:
        cdef Buffer* found = &self.found[size]
        cdef void* grown
        if found.count + size + 1 > found.room:
            grown = realloc(found.values, 8 * found.room + 4096)
            if grown == NULL:
                with gil:
                    raise MemoryError()
            found.values, found.room = <int32_t*>grown, 2 * found.room + 1024
        memcpy(found.values + found.count, self.chosen[size], 4 * size)
        found.values[found.count + size] = count
        found.count += size + 1
        self.unreported += 1
        if self.unreported == REPORT_EVERY:
            self.unreported = 0
            if fetch_add(&self.tally[0], REPORT_EVERY, RELAXED) > self.cap:
                self.spend(CHECK_EVERY)
        return 0

    cdef inline int spend(self, int64_t leaves) except -1 nogil:
        self.work += leaves + 1
        if self.work >= CHECK_EVERY:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
                if self.tally[0] > self.cap:
                    raise TooMany
        return 0
