"""The n nearest of many items, gathered from several threads at once.

Each list has room for more than n. When it fills, it is cut back to n and its floor rises.
Ties go to the lower item, so the order of arrival does not matter.
"""

cimport cython
from libc.stdlib cimport free, malloc

from ptree_cf._kernels cimport KEY_SLACK, break_ties, kernels

import numpy as np

from ptree.arrays import starts_of
from ptree.tasks import chunks, run_all

cdef extern from * nogil:
    enum: ACQUIRE "__ATOMIC_ACQUIRE"
    enum: RELEASE "__ATOMIC_RELEASE"
    enum: RELAXED "__ATOMIC_RELAXED"
    bint test_and_set "__atomic_test_and_set"(void*, int)
    void clear "__atomic_clear"(void*, int)
    void store "__atomic_store_n"(int32_t*, int32_t, int)

cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef inline void lock(Shelf* shelf) noexcept nogil:
    cdef int tries = 0
    while test_and_set(&shelf.locked, ACQUIRE):
        tries += 1
        if tries > 200:  # the holder has lost its CPU
            sched_yield()


cdef inline int64_t precedence(const Neighbor* neighbor) noexcept nogil:
    return (<int64_t>neighbor.key << 32) - neighbor.item


cdef Neighbor* merge_sort(Neighbor* source, Neighbor* spare, int64_t count) noexcept nogil:
    """Sort nearest first, without branches on the data. Returns the list that has the result."""
    cdef int64_t left, right, middle, end, out, width = 1
    cdef bint from_left
    while width < count:
        end = 0
        while end < count:
            left = out = end
            right = middle = min(left + width, count)
            end = min(middle + width, count)
            while left < middle and right < end:
                from_left = precedence(source + left) > precedence(source + right)
                spare[out] = source[right + (left - right) * from_left]
                left += from_left
                right += 1 - from_left
                out += 1
            for left in range(left, middle):
                spare[out] = source[left]
                out += 1
            for right in range(right, end):
                spare[right] = source[right]
        source, spare = spare, source
        width *= 2
    return source


@cython.final
cdef class Nearest:
    def __init__(self, int64_t lists, int64_t n):
        self.n, self.room = n, 2 * n + 16
        cdef int32_t[::1] neighbors = np.empty(3 * lists * self.room, np.int32)
        cdef int32_t[::1] shelves = np.zeros(2 * lists, np.int32)
        cdef int32_t[::1] floors = np.ones(lists, np.int32)
        self.memory = neighbors, shelves, floors
        self.neighbors = <Neighbor*>&neighbors[0]
        self.shelves = <Shelf*>&shelves[0]
        self.floors = &floors[0]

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
        self.shelves[slot].count = self.n
        store(&self.floors[slot], floor, RELAXED)  # read without the lock
        free(keys)
        return 0

    def finish(self, slots, threads):
        """The lists at `slots`, nearest first: their starts, items, similarities and supports."""
        held = np.asarray(self.memory[1])[::2]
        starts = starts_of(np.minimum(held[slots], self.n))
        table = np.empty((3, starts[len(slots)]), np.int32)
        parts = chunks(len(slots), 1 + (1 << 17) // self.room)
        run_all(lambda part: self.write(slots[part], starts[part], table), parts, threads)
        return starts, table[0], table[1].view(np.float32), table[2]

    def write(self, const int32_t[::1] slots, const int64_t[::1] starts, int32_t[:, ::1] table):
        cdef int32_t[::1] spare = np.empty(3 * self.n + 3, np.int32)
        cdef Neighbor* held
        cdef int64_t at, i, count
        with nogil:
            for at in range(slots.shape[0]):
                self.prune(slots[at])
                count = self.shelves[slots[at]].count
                held = self.neighbors + slots[at] * self.room
                held = merge_sort(held, <Neighbor*>&spare[0], count)
                for i in range(count):
                    table[0, starts[at] + i] = held[i].item
                    table[1, starts[at] + i] = held[i].key
                    table[2, starts[at] + i] = held[i].support
