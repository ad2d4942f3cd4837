"""The n nearest of many items, gathered from several threads at once.

Each list has room for more than n. When it fills, it is cut back to n and its floor rises.
Ties go to the lower item, so the order of arrival does not matter.
"""

cimport cython
from libc.stdlib cimport free, malloc, qsort

from ptree.native._dispatch cimport prefetch
from ptree.parallel._atomics cimport (
    ACQUIRE, RELAXED, RELEASE, clear, load, store, store_wide, test_and_set, wait_again,
)
from ptree_cf.native._dispatch cimport KEY_SLACK, break_ties, kernels

import numpy as np

from ptree._util.arrays import indptr_of
from ptree._util.memory import check_free_memory
from ptree.parallel.threads import run_all
from ptree.parallel.chunking import chunks

cdef enum:
    FEW = 512  # neighbours that counting puts in order sooner than sorting


cdef inline void lock(Shelf* shelf) noexcept nogil:
    cdef int tries = 0
    while test_and_set(&shelf.locked, ACQUIRE):
        wait_again(&tries)


cdef int compare(const void* a, const void* b) noexcept nogil:
    return 1 if precedence(<const Neighbor*>a) < precedence(<const Neighbor*>b) else -1


cdef void find_places(Neighbor* neighbors, int64_t count, int64_t* places) noexcept nogil:
    """Where each neighbour stands, nearest first. May reorder them."""
    cdef int64_t keys[FEW + KEY_SLACK]
    cdef int64_t i
    if count <= FEW:
        for i in range(count):
            keys[i] = precedence(&neighbors[i])
        kernels().count_larger(keys, count, places)
    else:
        qsort(neighbors, count, sizeof(Neighbor), compare)
        for i in range(count):
            places[i] = i


@cython.final
cdef class TopKNeighbors:
    def __init__(self, slots, int64_t lists, int64_t n):
        self.slots, self.n, self.room = slots, n, n + n // 2 + 16
        check_free_memory(12 * lists * (self.room + n), f"the {n:,} nearest of each of {lists:,}")
        cdef int32_t[::1] neighbors = np.empty(3 * lists * self.room, np.int32)
        cdef int32_t[::1] shelves = np.zeros(2 * lists, np.int32)
        cdef int32_t[::1] floors = np.ones(lists, np.int32)
        cdef int64_t[::1] bars = np.zeros(lists, np.int64)
        self.memory, self.bars = (neighbors, shelves, floors, bars), &bars[0]
        self.neighbors = <Neighbor*>&neighbors[0]
        self.shelves = <Shelf*>&shelves[0]
        self.floors = &floors[0]

    cdef void expect(self, int64_t slot) noexcept nogil:
        """Fetch the end of a list ahead of `add`, whose lock would wait for each miss in turn."""
        prefetch(&self.neighbors[slot * self.room + load(&self.shelves[slot].count, RELAXED) + 1])

    cdef int add(self, int64_t slot, const Neighbor* found, int count) except -1 nogil:
        cdef Shelf* shelf = &self.shelves[slot]
        cdef int i
        lock(shelf)
        try:
            for i in range(count):
                if shelf.count == self.room:
                    self.prune(slot)
                self.neighbors[slot * self.room + shelf.count] = found[i]
                shelf.count += found[i].key >= self.floors[slot]
        finally:
            clear(&shelf.locked, RELEASE)
        return 0

    cdef int prune(self, int64_t slot) except -1 nogil:
        cdef Neighbor* held = self.neighbors + slot * self.room
        cdef int64_t i, count = self.shelves[slot].count, size = count + KEY_SLACK
        if count <= self.n:
            return 0
        cdef int32_t* keys = <int32_t*>malloc(12 * size)
        if keys == NULL:
            with gil:
                raise MemoryError()
        cdef int32_t* items = keys + size
        cdef int32_t* chosen = items + size
        for i in range(count):
            keys[i] = held[i].key
        count = kernels().choose_largest(keys, count, self.n, chosen)
        cdef int32_t floor = keys[chosen[0]]
        for i in range(count):
            held[i] = held[chosen[i]]
            keys[i], items[i] = held[i].key, held[i].item
            floor = min(floor, keys[i])
        if count > self.n:
            for i in range(break_ties(keys, items, count, self.n, chosen)):
                held[i] = held[chosen[i]]
        cdef int64_t bar = precedence(held)
        for i in range(self.n):
            bar = min(bar, precedence(held + i))
        self.shelves[slot].count = self.n
        store_wide(&self.bars[slot], bar, RELAXED)
        store(&self.floors[slot], floor, RELAXED)  # read without the lock
        free(keys)
        return 0

    def finish(self, ranks, threads):
        """The lists of `ranks`, nearest first: their starts, items, similarities and supports."""
        slots, held = np.asarray(self.slots)[ranks], np.asarray(self.memory[1])[::2]
        starts = indptr_of(np.minimum(held[slots], self.n))
        table = np.empty((3, starts[len(slots)]), np.int32)
        parts = chunks(len(slots), 1 + (1 << 17) // self.room)
        run_all(lambda part: self.write(slots[part], starts[part], table), parts, threads)
        return starts, table[0], table[1].view(np.float32), table[2]

    def write(self, const int32_t[::1] slots, const int64_t[::1] starts, int32_t[:, ::1] table):
        cdef int64_t[::1] places = np.empty(self.n, np.int64)
        cdef Neighbor* held
        cdef int64_t at, i, count
        with nogil:
            for at in range(slots.shape[0]):
                self.prune(slots[at])
                count = self.shelves[slots[at]].count
                held = self.neighbors + slots[at] * self.room
                find_places(held, count, &places[0])
                for i in range(count):
                    table[0, starts[at] + places[i]] = held[i].item
                    table[1, starts[at] + places[i]] = held[i].key
                    table[2, starts[at] + places[i]] = held[i].support
