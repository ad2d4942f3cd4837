"""Counting the ones of slices within a mask, for sums and order statistics."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from ptree.parallel._atomics cimport ACQUIRE, RELAXED, RELEASE, fetch_add, load, wait_again
from ptree.bsi._node_reader cimport NodeReader, allocate
from ptree.native._dispatch cimport Block, Kernels, Leaves, kernels

import numpy as np

cdef Leaves EVERYTHING = Leaves(~(<uint64_t>0), 0, NULL)


cdef inline void keep(const Block* rows, const Leaves* by, bint ones, Block* out) noexcept nogil:
    """Write to `out` those of `rows` whose bit in `by` equals `ones`."""
    kernels().split(rows, by, NULL if ones else out, out if ones else NULL)


cdef int64_t count_rows(const Block* rows) noexcept nogil:
    return kernels().count_within(rows, &EVERYTHING)


cdef void count_pairs(
    NodeReader reader, const Block* rows, Block* spare, Span xs, Span ys, int64_t* out
) noexcept nogil:
    """Write the matrix of `count_slices` for one block's rows."""
    cdef int64_t i, j, shared, n_rows = count_rows(rows)
    cdef bint is_square = xs.first == ys.first and xs.bits == ys.bits, counts_ones
    cdef int64_t* row
    cdef const Kernels* kernel = kernels()
    memset(out, 0, 8 * (xs.bits + 1) * (ys.bits + 1))
    out[0] = n_rows
    for j in range(1, ys.bits + 1):
        out[j] = kernels().count_within(rows, reader.at(ys.first + j - 1))
    for i in range(1, xs.bits + 1):
        row = out + i * (ys.bits + 1)
        if i < xs.bits:
            reader.expect(xs.first + i, rows.live)
        row[0] = out[i] if is_square else kernels().count_within(rows, reader.at(xs.first + i - 1))
        if not ys.bits or not row[0]:
            continue
        if row[0] == n_rows:
            memcpy(row, out, 8 * (1 + (i if is_square else ys.bits)))
            continue
        # High slices are nearly all zeros or all ones. The rarer bit is in few leaves.
        counts_ones = 2 * row[0] <= n_rows
        keep(rows, reader.at(xs.first + i - 1), counts_ones, spare)
        for j in range(1, 1 + (i if is_square else ys.bits)):
            if out[j] == n_rows:
                row[j] = row[0]
            elif out[j]:
                shared = kernel.count_within(spare, &reader.leaves[ys.first + j - 1])
                row[j] = shared if counts_ones else out[j] - shared


cdef uint64_t extreme_of(
    NodeReader reader, Block* rows, Block* spare, Span x, bint is_max
) noexcept nogil:
    """Return the highest or the lowest code of some rows. Both blocks are overwritten."""
    cdef uint64_t code = 0
    cdef int64_t bit
    for bit in reversed(range(x.bits)):
        keep(rows, reader.at(x.first + bit), is_max, spare)
        code |= <uint64_t>((spare.live != 0) == is_max) << bit
        if spare.live:
            rows, spare = spare, rows
    return code


def sum_floats(mask, slices, slice keys):
    """List the sum in each node under `keys` of the mask's floats, which have 32 or 64 slices."""
    cdef NodeReader reader = NodeReader([mask, *slices], 1)
    cdef int64_t key, bits = len(slices), first = keys.start, stop = keys.stop
    sums = np.zeros(stop - first)
    cdef double[::1] out = sums
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key = key
            if reader.load(0, reader.blocks):
                out[key - first] = kernels().sum_floats(reader.blocks, reader.span(1, bits), bits)
    return sums.tolist()


def count_slices(mask, xs, ys, slice keys):
    """Return a matrix that has the root count of `mask & xs[i] & ys[j]` at [i + 1, j + 1].

    Row 0 leaves out `xs` and column 0 leaves out `ys`, so [0, 0] counts the mask alone. If `ys` is
    `xs`, the matrix is symmetric, and of the other rows only the lower triangle is filled.
    """
    cdef int64_t key, i, first = keys.start, stop = keys.stop
    cdef Span x_span = Span(1, len(xs)), y_span = Span(1 if ys is xs else 1 + len(xs), len(ys))
    counts = np.zeros((len(xs) + 1, len(ys) + 1), np.int64)
    cdef int64_t[::1] totals = counts.reshape(-1), in_node = np.empty(counts.size, np.int64)
    cdef NodeReader reader = NodeReader([mask, *xs, *([] if ys is xs else ys)], 2)
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key = key
            if reader.load(0, reader.blocks):
                count_pairs(reader, reader.blocks, reader.blocks + 1, x_span, y_span, &in_node[0])
                for i in range(totals.shape[0]):
                    totals[i] += in_node[i]
    return counts


def weigh(const int64_t[:, ::1] counts, bint is_square):
    """Return Σx, Σy and Σxy from a matrix of `count_slices`, as Python's integers."""
    cdef int64_t i, j, n_x = counts.shape[0] - 1, n_y = counts.shape[1] - 1, shift, ones
    x = y = xy = 0
    for i in range(n_x):
        x += <object>counts[i + 1, 0] << i
    for j in range(n_y):
        y += <object>counts[0, j + 1] << j
    for shift in range(n_x + n_y - 1):
        ones = 0
        for i in range(max(shift - n_y + 1, 0), min(shift + 1, n_x)):
            j = shift - i
            ones += counts[j + 1, i + 1] if is_square and j > i else counts[i + 1, j + 1]
        xy += <object>ones << shift
    return x, y, xy


@cython.final
cdef class Selection:
    """Finds the code that would be at `index` if the codes of a mask's rows were sorted.

    The code is found from its top bit down, with one pass (a *level*) for each slice. A pass keeps
    the rows that agree with the code so far, and counts their ones in the next slice.

    A pass is too short to start threads for. So each is cut into `parts` tasks, and every thread
    calls `work` once, which takes the tasks of all the passes in order.
    """

    cdef object trees
    cdef Block* blocks
    cdef int64_t bits, keys, parts, index, size
    cdef int64_t[:, ::1] ones
    cdef int32_t tasks_taken, tasks_done

    def __init__(self, mask, slices, keys, parts, index):
        self.trees, self.bits, self.size = [mask, *slices[::-1]], len(slices), mask.count()
        self.keys, self.parts, self.index = keys, parts, index
        self.blocks = <Block*>allocate(keys * sizeof(Block))
        self.ones = np.zeros((self.bits + 1, parts), np.int64)

    def __dealloc__(self):
        free(self.blocks)

    def work(self):
        cdef NodeReader reader = NodeReader(self.trees, 0)
        cdef int64_t task, level, part, key, total, after
        cdef Block* rows
        cdef bint was_one
        cdef int tries
        with nogil:
            while (task := fetch_add(&self.tasks_taken, 1, RELAXED)) < self.bits * self.parts:
                level, part = task // self.parts, task % self.parts
                tries = total = 0
                while load(&self.tasks_done, ACQUIRE) < level * self.parts:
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
                fetch_add(&self.tasks_done, 1, RELEASE)

    def result(self):
        """Return the code, and how many rows after `index` in sorted order have the same code."""
        cdef int64_t after
        return self.decide(self.bits, &after), after

    cdef uint64_t decide(self, int64_t levels, int64_t* after) noexcept nogil:
        """Return the top `levels` bits of the code, from the counts of the finished passes.

        `after` receives the number of rows after `index` that have the same top bits.
        """
        cdef int64_t level, part, zeros, index = self.index, size = self.size
        cdef uint64_t code = 0
        for level in range(levels):
            zeros = size
            for part in range(self.parts):
                zeros -= self.ones[level, part]
            code = 2 * code + (index >= zeros)
            if index >= zeros:
                index -= zeros
                size -= zeros
            else:
                size = zeros
        after[0] = size - index - 1
        return code
