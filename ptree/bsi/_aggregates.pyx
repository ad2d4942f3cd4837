"""Root counts of slices under a mask: for sums, for the k-th smallest, and by group."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from ptree.parallel._atomics cimport ACQUIRE, RELAXED, RELEASE, fetch_add, load, wait_again
from ptree.bsi._node_reader cimport Reader
from ptree.native._dispatch cimport NODE_ROWS, Block, Leaves, kernels

import numpy as np

from ptree._util.arrays import aligned_empty

cdef Leaves EVERYTHING = Leaves(~(<uint64_t>0), 0, NULL)


cdef inline void keep(const Block* rows, const Leaves* by, bint ones, Block* out) noexcept nogil:
    kernels().split(rows, by, NULL if ones else out, out if ones else NULL)


def count_slices(mask, xs, ys, slice keys):
    """count(mask & xs[i] & ys[j]) at [i + 1, j + 1]. Row and column 0 leave their slice out.

    If `ys` is `xs`, only the lower triangle is counted.
    """
    cdef int64_t key, i, j, width = len(ys), height = len(xs), first = keys.start, stop = keys.stop
    cdef bint is_square = ys is xs
    counts = np.zeros((height + 1, width + 1), np.int64)
    cdef int64_t[:, ::1] out = counts
    cdef Reader reader = Reader([mask, *xs, *([] if is_square else ys)], 2)
    cdef int64_t before_ys = 0 if is_square else height
    cdef Block* rows = reader.blocks
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key = key
            if not reader.load(0, rows):
                continue
            for i in range(height + 1):
                if i < height:
                    reader.expect(i + 1, rows.live)
                out[i, 0] += kernels().count_within(rows, reader.at(i))
                if width and i:
                    kernels().split(rows, reader.at(i), NULL, rows + 1)
                for j in range(1, 1 + (i if is_square else width)):
                    out[i, j] += kernels().count_within(rows + (i > 0), reader.at(before_ys + j))
    return counts


@cython.final
cdef class Selection:
    """Finds the code at `place`, from 0, among the sorted rows of a mask.

    Each pass keeps the rows that agree with the code so far, and counts their zeros in the next
    slice. Passes are too short to start threads for, so `work` takes parts of all of them in turn.
    """

    cdef object trees, memory
    cdef Block* blocks
    cdef int64_t bits, keys, parts, place, size
    cdef int64_t[:, ::1] ones
    cdef int32_t taken, done

    def __init__(self, mask, slices, keys, parts, place):
        self.trees, self.bits, self.size = [mask, *slices[::-1]], len(slices), mask.count()
        self.keys, self.parts, self.place = keys, parts, place
        cdef uint8_t[::1] memory = aligned_empty(keys * sizeof(Block), np.uint8)
        self.memory, self.blocks = memory, <Block*>&memory[0]
        self.ones = np.zeros((self.bits + 1, parts), np.int64)

    def work(self):
        cdef Reader reader = Reader(self.trees, 0)
        cdef int64_t turn, level, part, key, total, after
        cdef Block* rows
        cdef bint was_one
        cdef int tries
        with nogil:
            while (turn := fetch_add(&self.taken, 1, RELAXED)) < self.bits * self.parts:
                level, part, tries, total = turn // self.parts, turn % self.parts, 0, 0
                while load(&self.done, ACQUIRE) < level * self.parts:
                    wait_again(&tries)
                was_one = self.decide(level, &after) & 1
                reader.rewind(part * self.keys // self.parts)
                for key in range(reader.key, (part + 1) * self.keys // self.parts):
                    reader.key, rows = key, self.blocks + key
                    if level == 0:
                        reader.load(0, rows)
                    elif rows.live:
                        reader.expect(level + 1, rows.live)
                        keep(rows, reader.at(level), was_one, rows)
                    if rows.live:
                        total += kernels().count_within(rows, reader.at(level + 1))
                self.ones[level, part] = total
                fetch_add(&self.done, 1, RELEASE)

    def result(self):
        """The code, and how many later places have it too."""
        cdef int64_t after
        return self.decide(self.bits, &after), after

    cdef uint64_t decide(self, int64_t levels, int64_t* after) noexcept nogil:
        """The top bits of the code, and the rows after `place` that agree with them."""
        cdef int64_t level, part, zeros, place = self.place, size = self.size
        cdef uint64_t code = 0
        for level in range(levels):
            zeros = size
            for part in range(self.parts):
                zeros -= self.ones[level, part]
            code = 2 * code + (place >= zeros)
            place, size = (place - zeros, size - zeros) if place >= zeros else (place, zeros)
        after[0] = size - place - 1
        return code


GROUP = np.dtype([(name, "u8") for name in ("code", "rows", "count", "low", "high", "min", "max")])

# `count` rows have a value. Their codes add up to low + high * 2^32.
cdef struct Group:
    uint64_t code, rows, count, low, high, least, most


@cython.final
cdef class Grouper:
    """Splits each node's rows by the slices of a key, and sums those of a value in each group."""

    cdef Reader reader
    cdef int64_t key_bits, value_bits, held
    cdef bint has_value, wants_extremes
    cdef Group* groups

    def __init__(self, mask, key_slices, value_trees, wants_extremes):
        """`value_trees` are none, or a presence tree and its slices."""
        self.key_bits, self.value_bits = len(key_slices), len(value_trees) - 1
        self.has_value, self.wants_extremes = len(value_trees), wants_extremes
        self.reader = Reader([mask, *key_slices, *value_trees], self.key_bits + 4)

    def groups_of(self, slice keys):
        """A row for each group in each node."""
        cdef int64_t key, first = keys.start, stop = keys.stop
        found = np.empty((stop - first) * min(NODE_ROWS, 1 << min(self.key_bits, 20)) + 1, GROUP)
        cdef uint64_t[::1] memory = found.view(np.uint64)
        self.groups, self.held = <Group*>&memory[0], 0
        with nogil:
            self.reader.rewind(first)
            for key in range(first, stop):
                self.reader.key = key
                self.reader.load(0, self.reader.blocks)
                self.divide(self.reader.blocks, self.key_bits, 0)
        return found[:self.held].copy()

    cdef void divide(self, Block* rows, int64_t bits, uint64_t code) noexcept nogil:
        while rows.live and bits:
            kernels().split(rows, self.reader.at(bits), rows + 1, rows)
            bits -= 1
            if rows[1].live:
                self.divide(rows + 1, bits, code)
            code |= <uint64_t>1 << bits
        if rows.live:
            self.add(rows, code)

    cdef void add(self, Block* rows, uint64_t code) noexcept nogil:
        cdef Group group = Group(code, kernels().count_within(rows, &EVERYTHING), 0, 0, 0, 0, 0)
        cdef int64_t bit, first = self.key_bits + 2
        cdef uint64_t ones
        if self.has_value:
            kernels().split(rows, self.reader.at(first - 1), NULL, rows)
            group.count = kernels().count_within(rows, &EVERYTHING)
        if self.wants_extremes:
            group.least, group.most = self.extreme(rows, False), self.extreme(rows, True)
        for bit in range(0 if self.wants_extremes else self.value_bits):
            ones = kernels().count_within(rows, self.reader.at(first + bit))
            (&group.low)[bit // 32] += ones << bit % 32
        self.groups[self.held] = group
        self.held += 1

    cdef uint64_t extreme(self, Block* rows, bint is_most) noexcept nogil:
        cdef Block* left = rows
        cdef Block* spare
        cdef const Leaves* ones
        cdef uint64_t code = 0
        cdef int64_t bit
        for bit in reversed(range(self.value_bits)):
            spare, ones = rows + 1 + (left == rows + 1), self.reader.at(self.key_bits + 2 + bit)
            keep(left, ones, is_most, spare)
            code |= <uint64_t>((spare.live != 0) == is_most) << bit
            left = spare if spare.live else left
        return code
