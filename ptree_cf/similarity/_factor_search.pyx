"""Finds the nearest items by the cosine of their factors, with no pass over the ratings.

16-bit copies of the factors bound every cosine from above, for a block of items at once. Only a
pair whose bound could enter a list is then computed, by the similarity kernel. So the lists are
exactly those that computing every pair would give.
"""

cimport cython
from libc.stdint cimport INT32_MAX, int16_t, int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ptree.tree._algebra cimport count_shared
from ptree.tree._containers cimport Tree
from ptree.tree._forest cimport Forest
from ptree_cf.factorization._panels cimport LENGTH, ItemPanels, quantize
from ptree_cf.native._dispatch cimport FACTORS, NO_CORRECTION, Formula, PairBlock, kernels

import numpy as np

from ptree_cf.factorization._dot import row_dot_products

cdef enum:
    BLOCK = 48  # the items that share one pass over all the others
    SPAN = 512  # the others that are bounded at a time, so that the bounds stay in cache

BLOCK_ITEMS = BLOCK


# A list is a heap with its worst entry first, in which 0 is an empty place. An entry has the bits
# of its similarity above those of INT32_MAX - item, so that ties go to the lower item index.

cdef inline int64_t entry_of(float similarity, int32_t item) noexcept nogil:
    cdef int32_t key = 0
    memcpy(&key, &similarity, sizeof(float))
    return <int64_t>key << 32 | (INT32_MAX - item)


cdef inline float similarity_of(int64_t entry) noexcept nogil:
    cdef int32_t key = entry >> 32
    cdef float similarity = 0
    memcpy(&similarity, &key, sizeof(float))
    return similarity


cdef inline void replace_worst(int64_t* heap, int64_t size, int64_t entry) noexcept nogil:
    cdef int64_t at = 0, child = 1
    while child < size:
        child += heap[min(child + 1, size - 1)] < heap[child]
        if heap[child] >= entry:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = entry


@cython.final
cdef class FactorSearch:
    """Threads may share one. `factors` are by popularity index, and `forest` has the raters."""

    cdef ItemPanels panels
    cdef Forest forest
    cdef const int32_t[::1] by_popularity, popularity_index
    cdef const double[::1] squared_norms
    cdef Formula formula

    def __init__(self, factors, Forest forest not None, by_popularity, popularity_index):
        self.panels, self.forest = ItemPanels(factors), forest
        self.by_popularity, self.popularity_index = by_popularity, popularity_index
        # A vector with no 16-bit copy gets a bound above 1, and so is always computed.
        scales = np.asarray(self.panels.scales)
        scales[:] = np.where(scales > 0, 1.0 / LENGTH / LENGTH, 1)
        rows = np.arange(len(factors), dtype=np.int32)
        self.squared_norms = row_dot_products(factors, rows, factors, rows)
        self.formula.measure, self.formula.correction = FACTORS, NO_CORRECTION
        self.formula.factors, self.formula.width = &self.panels.factors[0, 0], factors.shape[1]
        self.formula.squared_norms = &self.squared_norms[0]

    def nearest(self, const int32_t[::1] items, int64_t n):
        """Return the `n` nearest of each of these item indices, as `NeighborLists`' fields."""
        cdef int64_t block, first, at, count = items.shape[0], rows = min(count, BLOCK)
        for at in range(count):
            if not 0 <= items[at] < self.popularity_index.shape[0]:
                raise IndexError("an item is out of range")
        indptr, found = np.zeros(count + 1, np.int64), np.empty((3, count * n), np.int32)
        cdef int64_t[::1] ends = indptr
        cdef int32_t[:, ::1] out = found
        cdef int64_t* heaps = <int64_t*>malloc(
            rows * (n * sizeof(int64_t) + SPAN * sizeof(float) + self.formula.width * 2) + 1
        )
        if not heaps:
            raise MemoryError()
        cdef float* bounds = <float*>(heaps + rows * n)
        cdef int16_t* vectors = <int16_t*>(bounds + rows * SPAN)
        with nogil:
            for block in range((count + BLOCK - 1) // BLOCK):
                first = block * BLOCK
                rows = min(BLOCK, count - first)
                self.search(&items[first], rows, n, heaps, bounds, vectors)
                for at in range(first, first + rows):
                    ends[at + 1] = self.write(items[at], heaps + (at - first) * n, n, out, ends[at])
        free(heaps)
        count = ends[count]
        return indptr, found[0, :count], found[1, :count].view(np.float32), found[2, :count]

    cdef void search(
        self, const int32_t* items, int64_t rows, int64_t n, int64_t* heaps, float* bounds,
        int16_t* vectors,
    ) noexcept nogil:
        cdef int64_t row, part, first, at, span, width = self.formula.width
        cdef int64_t n_items = self.squared_norms.shape[0]
        cdef bint is_bounded[BLOCK]
        cdef int64_t* heap
        cdef float least
        memset(heaps, 0, rows * n * sizeof(int64_t))
        for row in range(rows):
            at = self.popularity_index[items[row]] * width
            is_bounded[row] = quantize(self.formula.factors + at, width, vectors + row * width) > 0
        for part in range((n_items + SPAN - 1) // SPAN):
            first = part * SPAN
            span = min(SPAN, n_items - first)
            self.panels.bound(vectors, rows, first, first + span, bounds, SPAN)
            for row in range(rows):
                heap, at = heaps + row * n, -1
                while True:
                    least = similarity_of(heap[0]) if is_bounded[row] else 0
                    at = kernels().next_at_least(bounds + row * SPAN, at + 1, span, least)
                    if at >= span:
                        break
                    self.offer(heap, n, self.popularity_index[items[row]], first + at)

    cdef void offer(self, int64_t* heap, int64_t n, int32_t own, int32_t other) noexcept nogil:
        cdef double unused_sum = 0
        cdef float similarity = 0
        cdef PairBlock pair = PairBlock(own, 0, &other, 1, &unused_sum, NULL, 0)
        kernels().similarities(&self.formula, &pair, &similarity)
        if not similarity > 0 or other == own:
            return
        cdef int64_t entry = entry_of(similarity, self.by_popularity[other])
        if entry > heap[0]:
            replace_worst(heap, n, entry)

    cdef int64_t write(
        self, int32_t item, int64_t* heap, int64_t n, int32_t[:, ::1] out, int64_t end
    ) noexcept nogil:
        """Append a list to the rows of items, similarities and supports. Return their new end."""
        cdef int64_t at, worst
        cdef Tree trees[2]
        for at in reversed(range(n)):
            worst = heap[0]
            replace_worst(heap, at, heap[at])
            heap[at] = worst
        trees[0] = self.forest.tree_at(item)
        for at in range(n):
            if heap[at]:
                out[0, end], out[1, end] = INT32_MAX - <int32_t>heap[at], heap[at] >> 32
                trees[1] = self.forest.tree_at(out[0, end])
                out[2, end] = count_shared(trees, 2)
                end += 1
        return end
