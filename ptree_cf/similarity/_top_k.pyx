"""Collects the k nearest neighbours of many items, from several threads at once.

Each list is an unsorted buffer with room for more than k. When it fills, it is pruned back to its
best k, and the bound for entering it rises. Ties go to the lower item index, so the result does not
depend on the order in which the neighbours arrive.
"""

cimport cython
from libc.stdint cimport INT32_MAX, INT64_MAX
from libc.stdlib cimport free, malloc, qsort
from libc.string cimport memcpy

from ptree.native._dispatch cimport prefetch
from ptree.parallel._atomics cimport (
    ACQUIRE, RELAXED, RELEASE, clear, load, store, store_wide, test_and_set, wait_again,
)
from ptree_cf.native._dispatch cimport KEY_SLACK, break_ties, kernels

import numpy as np

from ptree._util.arrays import indptr_of
from ptree._util.memory import check_free_memory
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all

cdef enum:
    MAX_COUNTED = 512  # up to this many neighbours, counting orders them faster than sorting
    TASK_NEIGHBORS = 1 << 17  # that one task puts in order
    LINE_NEIGHBORS = 5  # in a cache line
    NEIGHBOR_WORDS = 3  # the 32-bit words in a Neighbor
    HEADER_WORDS = 2  # and in a ListHeader


cdef inline void lock(ListHeader* header) noexcept nogil:
    cdef int tries = 0
    while test_and_set(&header.locked, ACQUIRE):
        wait_again(&tries)


cdef int nearest_first(const void* a, const void* b) noexcept nogil:
    return 1 if priority(<const Neighbor*>a) < priority(<const Neighbor*>b) else -1


cdef void find_positions(Neighbor* neighbors, int64_t count, int64_t* positions) noexcept nogil:
    """Write each neighbour's position in the order of nearest first. It may reorder them."""
    cdef int64_t priorities[MAX_COUNTED + KEY_SLACK]
    cdef int64_t i
    if count <= MAX_COUNTED:
        for i in range(count):
            priorities[i] = priority(&neighbors[i])
        kernels().count_larger(priorities, count, positions)
    else:
        qsort(neighbors, count, sizeof(Neighbor), nearest_first)
        for i in range(count):
            positions[i] = i


@cython.final
cdef class TopKNeighbors:
    """`n_lists` lists of at most `k` neighbours. _top_k.pxd describes the fields.

    `max_offers` bounds how many neighbours each list is given, which saves memory in a long tail.
    So does `in_bulk`, which says that each list's neighbours come in a few large blocks, and
    from one thread at a time.
    """

    def __init__(self, slots, int64_t n_lists, int64_t k, max_offers=None, bint in_bulk=False):
        self.slots, self.k, self.in_bulk = slots, k, in_bulk
        self.capacity = k + (k // 8 if in_bulk else k // 2 + 16)  # spare room makes pruning rare
        room = np.full(n_lists, self.capacity)
        if max_offers is not None:
            room = np.minimum(room, max_offers)
        self.starts = indptr_of(room)
        check_free_memory(
            sizeof(Neighbor) * (room + np.minimum(room, k)).sum(),  # the buffers and the result
            f"the {k:,} nearest of each of {n_lists:,}",
        )
        cdef int32_t[::1] neighbors = np.empty(NEIGHBOR_WORDS * (room.sum() + 1), np.int32)
        cdef int32_t[::1] headers = np.zeros(HEADER_WORDS * n_lists, np.int32)
        cdef int32_t[::1] min_keys = np.full(n_lists, ANY_KEY, np.int32)
        cdef int64_t[::1] cutoffs = np.zeros(n_lists, np.int64)
        self.memory = neighbors, headers, min_keys, cutoffs
        self.neighbors = <Neighbor*>&neighbors[0]
        self.headers = <ListHeader*>&headers[0]
        self.min_keys = &min_keys[0]
        self.cutoffs = &cutoffs[0]

    cdef void prefetch_end(self, int64_t slot) noexcept nogil:
        """Prefetch the end of a list. The lock in `add` would make its cache misses queue up."""
        cdef int64_t count = load(&self.headers[slot].count, RELAXED)
        prefetch(&self.neighbors[self.starts[slot] + count + 1])

    cdef void prefetch_list(self, int64_t slot) noexcept nogil:
        cdef int64_t line
        for line in range(2 + self.headers[slot].count // LINE_NEIGHBORS):
            prefetch(self.neighbors + self.starts[slot] + line * LINE_NEIGHBORS)

    cdef int add(self, int64_t slot, const Neighbor* found, int count) except -1 nogil:
        """Add neighbours to a list. It is thread-safe."""
        cdef ListHeader* header = &self.headers[slot]
        cdef Neighbor* end
        cdef int i
        if not self.in_bulk:
            lock(header)
        try:
            if self.starts[slot] + header.count + count > self.starts[slot + 1]:
                return self.prune(slot, found, count)
            end = self.neighbors + self.starts[slot] + header.count
            for i in range(count):
                end[i] = found[i]
            header.count += count
        finally:
            clear(&header.locked, RELEASE)
        return 0

    cdef int32_t entry_bound(self, int64_t slot) except -1 nogil:
        """The least key that could enter a list, which is ANY_KEY until the list has k."""
        cdef ListHeader* header = &self.headers[slot]
        if self.min_keys[slot] == ANY_KEY and load(&header.count, RELAXED) >= self.k:
            lock(header)
            try:
                self.prune(slot, NULL, 0)
            finally:
                clear(&header.locked, RELEASE)
        return self.min_keys[slot]

    cdef int prune(self, int64_t slot, const Neighbor* more, int64_t n_more) except -1 nogil:
        """Keep the k nearest of a list and `more`, which have k or more, and raise its bounds.

        No other thread may be in the list.
        """
        cdef Neighbor* held = self.neighbors + self.starts[slot]
        cdef int64_t i, n_held = self.headers[slot].count, count = n_held + n_more
        cdef int64_t size = count + KEY_SLACK
        if self.starts[slot + 1] - self.starts[slot] < self.k:
            with gil:
                raise ValueError("a list was offered more neighbours than `max_offers`")
        cdef Neighbor* both = <Neighbor*>malloc(size * (sizeof(Neighbor) + 3 * sizeof(int32_t)))
        if both == NULL:
            with gil:
                raise MemoryError()
        cdef int32_t* keys = <int32_t*>(both + size)
        cdef int32_t* items = keys + size
        cdef int32_t* selected = items + size
        memcpy(both, held, n_held * sizeof(Neighbor))
        if n_more:
            memcpy(both + n_held, more, n_more * sizeof(Neighbor))
        for i in range(count):
            keys[i] = both[i].key
        count = kernels().select_largest(keys, count, self.k, selected)
        if count > self.k:
            for i in range(count):
                both[i] = both[selected[i]]
                keys[i], items[i] = both[i].key, both[i].item
            break_ties(keys, items, count, self.k, selected)
        cdef int32_t min_key = INT32_MAX
        cdef int64_t cutoff = INT64_MAX
        for i in range(self.k):
            held[i] = both[selected[i]]
            min_key, cutoff = min(min_key, held[i].key), min(cutoff, priority(held + i))
        self.headers[slot].count = self.k
        store_wide(&self.cutoffs[slot], cutoff, RELAXED)
        store(&self.min_keys[slot], min_key, RELAXED)
        free(both)
        return 0

    def finish(self, pop_indices, threads):
        """Return the lists of these items, nearest first, as the fields of `NeighborLists`."""
        _, headers, _, _ = self.memory
        slots = np.asarray(self.slots)[pop_indices]
        counts = np.asarray(headers)[::HEADER_WORDS][slots]
        indptr = indptr_of(np.minimum(counts, self.k))
        out = np.empty((NEIGHBOR_WORDS, indptr[len(slots)]), np.int32)
        parts = chunks(len(slots), 1 + TASK_NEIGHBORS // self.capacity)
        run_all(lambda part: self.write_sorted(slots[part], indptr[part], out), parts, threads)
        items, keys, supports = out
        return indptr, items, keys.view(np.float32), supports

    def write_sorted(
        self, const int32_t[::1] slots, const int64_t[::1] offsets, int32_t[:, ::1] out
    ):
        """Write each list from its offset in `out`, whose rows are items, keys and supports."""
        cdef int64_t[::1] positions = np.empty(self.capacity + KEY_SLACK, np.int64)
        cdef Neighbor* held
        cdef int64_t at, i, count, place
        with nogil:
            for at in range(slots.shape[0]):
                if at + 2 < slots.shape[0]:
                    self.prefetch_list(slots[at + 2])
                if self.headers[slots[at]].count > self.k + self.k // 4:
                    self.prune(slots[at], NULL, 0)
                count = self.headers[slots[at]].count
                held = self.neighbors + self.starts[slots[at]]
                find_positions(held, count, &positions[0])
                for i in range(count):
                    if positions[i] < self.k:
                        place = offsets[at] + positions[i]
                        out[0, place] = held[i].item
                        out[1, place] = held[i].key
                        out[2, place] = held[i].support
