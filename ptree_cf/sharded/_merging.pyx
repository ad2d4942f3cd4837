"""Merges the lists of neighbours that several tasks found for the same items."""

cimport cython
from libc.stdint cimport int32_t, int64_t

import numpy as np

from ptree._util.arrays import indptr_of

# A neighbour is a row of 32-bit words. Its key is the bits of a float32 that is not negative.
cdef enum:
    ITEM = 0
    KEY = 1


cdef inline int64_t priority(const int32_t* neighbor) noexcept nogil:
    """One number that orders neighbours: higher for a higher key, then for a lower item."""
    return (<int64_t>neighbor[KEY] << 32) - neighbor[ITEM]


@cython.final
cdef class BestNeighbors:
    """Keeps the best `limits[i]` neighbours of each item i, whatever order they arrive in.

    A neighbour has `width` words: its item, its key, and any others, which are carried along.
    """

    cdef const int64_t[::1] starts
    cdef int64_t[::1] counts
    cdef int32_t[:, ::1] neighbors, merged

    def __init__(self, limits, width):
        self.starts, self.counts = indptr_of(limits), np.zeros(len(limits), np.int64)
        self.neighbors = np.empty((limits.sum() + 1, width), np.int32)
        self.merged = np.empty((limits.max() + 1, width), np.int32)

    def add(
        self, const int32_t[::1] owners, const int64_t[::1] indptr, const int32_t[:, ::1] found
    ):
        """Add lists in CSR form, each sorted from the best. A neighbour that is there stays one."""
        cdef int64_t at, owner, limit, count, word, width = self.neighbors.shape[1]
        cdef int64_t old, old_stop, new, new_stop, lead
        cdef const int32_t* best
        cdef int32_t* merged = &self.merged[0, 0]
        cdef int32_t* kept
        with nogil:
            for at in range(owners.shape[0]):
                owner, new, new_stop, count = owners[at], indptr[at], indptr[at + 1], 0
                old, limit = self.starts[owner], self.starts[owner + 1] - self.starts[owner]
                old_stop, kept = old + self.counts[owner], &self.neighbors[old, 0]
                while count < limit and (old < old_stop or new < new_stop):
                    if old == old_stop or new == new_stop:
                        lead = 1 if new == new_stop else -1
                    else:
                        lead = priority(&self.neighbors[old, 0]) - priority(&found[new, 0])
                    best = &self.neighbors[old, 0]
                    if lead < 0:
                        best = &found[new, 0]
                    for word in range(width):
                        merged[count * width + word] = best[word]
                    old, new, count = old + (lead >= 0), new + (lead <= 0), count + 1
                for word in range(count * width):
                    kept[word] = merged[word]
                self.counts[owner] = count

    def finish(self):
        """Return the lists in CSR form: their offsets, and an array for each word."""
        cdef int64_t owner, at, word, total = np.sum(self.counts)
        cdef int32_t[:, ::1] words = np.empty((self.neighbors.shape[1], total), np.int32)
        total = 0
        with nogil:
            for owner in range(self.counts.shape[0]):
                for at in range(self.starts[owner], self.starts[owner] + self.counts[owner]):
                    for word in range(words.shape[0]):
                        words[word, total] = self.neighbors[at, word]
                    total += 1
        return indptr_of(np.asarray(self.counts)), *np.asarray(words)
