"""Selecting rows by their codes: ranges, comparisons between two columns, and extremes.

The work goes one node at a time, from the top slice down. A slice is read only in the leaves where
some row is still undecided.
"""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free

from ptree.bsi._aggregates cimport Span, count_rows, extreme_of
from ptree.bsi._circuit cimport Program, run_node
from ptree.bsi._node_reader cimport NodeReader, allocate
from ptree.native._dispatch cimport Block, Leaves, Wiring, kernels
from ptree.tree._containers cimport Writer, plain_leaves

import numpy as np

# How many times larger than the smallest container a bitset may be. A query's result is
# short-lived, so its size matters little.
cdef double BITSET_ALLOWANCE = 16
cdef uint64_t ALL_BITS = ~(<uint64_t>0)

ctypedef fused Index:
    uint8_t
    uint16_t
    uint32_t

cpdef enum Test:
    RANGES  # a code must lie from ends[2 * k] to ends[2 * k + 1] for some k
    ABOVE, AT_LEAST  # the code in the first half of the trees, against that in the second
    PROGRAM  # a circuit's one output must be set

# A test on `bits` of the reader's trees, from index `first` on.
cdef struct Term:
    Test test
    int64_t first, bits, n_ranges
    const uint64_t* ends
    Wiring wiring


cdef void select(
    NodeReader reader, const Term* term, Block* rows, int bit, uint64_t min_code, int64_t start,
    int64_t stop, Block* chosen
) noexcept nogil:
    """Add to `chosen` those of `rows` whose code is in one of the term's ranges `start:stop`.

    The rows' codes all agree with `min_code` above `bit`, and each of those ranges includes such a
    code. The rows are split by `bit`: ranges `start:middle` reach into the half with a zero, and
    `upper:stop` into the half with a one. The blocks after `rows` are working space.
    """
    cdef uint64_t half, max_code
    cdef int64_t middle, upper
    cdef const Leaves* ones
    while rows.live:
        half = <uint64_t>1 << bit if bit >= 0 else 0
        max_code = min_code + half + (half - 1) if half else min_code
        if term.ends[2 * start] <= min_code and max_code <= term.ends[2 * start + 1]:
            kernels().unite(chosen, rows)
            return
        middle = start
        while middle < stop and term.ends[2 * middle] < min_code + half:
            middle += 1
        upper = middle - (middle > start and term.ends[2 * middle - 1] >= min_code + half)
        ones = reader.at(term.first + bit)
        if bit > 0:
            reader.expect(term.first + bit - 1, rows.live)
        bit -= 1
        if not (ones.full | ones.mixed) & rows.live:
            upper = stop
        elif ones.full & rows.live == rows.live:
            middle = start
        elif middle > start and upper < stop:
            kernels().split(rows, ones, rows + 1, rows)
            select(reader, term, rows + 1, bit, min_code, start, middle, chosen)
            middle = start
        else:
            kernels().split(
                rows, ones, rows if middle > start else NULL, rows if upper < stop else NULL
            )
        if middle > start:
            stop = middle
        elif upper < stop:
            min_code, start = min_code + half, upper
        else:
            return


cdef void keep_range(
    NodeReader reader, int64_t first, int64_t bits, uint64_t low, uint64_t high, Block* rows
) noexcept nogil:
    """Keep only the `rows` whose code in `bits` trees from `first` on is from `low` to `high`."""
    cdef const Leaves* top
    cdef uint64_t bit
    while bits:  # in sorted or smooth data, a node's rows share their top bits
        top = reader.at(first + bits - 1)
        if top.mixed & rows.live or top.full & rows.live not in (0, rows.live):
            break
        bits, bit = bits - 1, (top.full & rows.live) != 0
        if not (low >> bits & 1) <= bit <= (high >> bits & 1):
            rows.live = 0
            return
        if bit > (low >> bits & 1):
            low = 0
        if bit < (high >> bits & 1):
            high = ALL_BITS
    while bits and high & ~low & 1:  # the range allows either value of the lowest bit
        first, bits, low, high = first + 1, bits - 1, low >> 1, high >> 1
    kernels().keep_between(rows, reader.span(first, bits), bits, low, high)


cdef void apply(NodeReader reader, Term* term, Block* chosen) noexcept nogil:
    """Keep only the `chosen` rows that pass a test. The blocks after them are working space."""
    cdef Block* rows = chosen + 1
    cdef Leaves passed = plain_leaves(rows.words)
    cdef const Leaves* xs
    cdef int64_t half = term.bits // 2
    if term.test == PROGRAM:
        term.wiring.outputs[0] = rows.words
        run_node(&term.wiring, reader, term.first, term.first + term.bits, chosen.live)
        kernels().split(chosen, &passed, NULL, chosen)
    elif term.test != RANGES:
        xs = reader.span(term.first, term.bits)
        kernels().keep_above(chosen, xs, xs + half, half, ALL_BITS if term.test == AT_LEAST else 0)
    elif term.n_ranges == 1:
        keep_range(reader, term.first, term.bits, term.ends[0], term.ends[1], chosen)
    else:
        rows.live = 0
        kernels().unite(rows, chosen)
        chosen.live = 0
        select(reader, term, rows, term.bits - 1, 0, 0, term.n_ranges, chosen)


@cython.final
cdef class Filter:
    """Finds the rows that are in all `trees` and pass all `tests`. Each task needs its own.

    A test is a `Test` with its slices and its ends. The ends of RANGES are the bytes of 64-bit
    numbers, sorted ascending, and the ranges do not touch. A `Program` is a test too.
    """

    cdef list trees, owners
    cdef Term* terms
    cdef int64_t n_trees, n_terms, n_blocks

    def __init__(self, trees, tests):
        self.trees, self.owners = list(trees), list(tests)
        self.n_trees, self.n_terms, self.n_blocks = len(trees), len(tests), 2
        self.terms = <Term*>allocate(self.n_terms * sizeof(Term))
        cdef Term* term = self.terms
        cdef bytes ends
        for test in tests:
            if isinstance(test, Program):
                term.test, slices = PROGRAM, (<Program>test).trees
                self.owners.append((<Program>test).wire(&term.wiring))
            else:
                term.test, slices, ends = test
                term.ends, term.n_ranges = <const uint64_t*><const char*>ends, len(ends) // 16
                if term.n_ranges > 1:
                    self.n_blocks = max(self.n_blocks, 3 + len(slices))
            term.first, term.bits = len(self.trees), len(slices)
            self.trees += slices
            term += 1

    def __dealloc__(self):
        free(self.terms)

    cdef bint find(self, NodeReader reader, int64_t key) noexcept nogil:
        """Put a node's rows in the reader's first block, and return whether there are any."""
        cdef Block* chosen = reader.blocks
        cdef int64_t i
        reader.key = key
        reader.load(0, chosen)
        for i in range(1, self.n_trees):
            if chosen.live and ~reader.at(i).full:
                kernels().split(chosen, reader.at(i), NULL, chosen)
        for i in range(self.n_terms):
            if chosen.live:
                apply(reader, &self.terms[i], chosen)
        return chosen.live != 0

    def write(self, slice keys):
        """Return a Writer of the rows under `keys`."""
        cdef NodeReader reader = NodeReader(self.trees, self.n_blocks)
        cdef Writer writer = Writer(BITSET_ALLOWANCE)
        cdef int64_t key, first = keys.start, stop = keys.stop
        with nogil:
            reader.rewind(first)
            for key in range(first, stop):
                if self.find(reader, key):
                    writer.put_block(key, reader.blocks)
        return writer

    def count(self, counted, slice keys):
        """List the number of rows under `keys`, and then of those in each tree of `counted`."""
        cdef NodeReader reader = NodeReader([*self.trees, *counted], self.n_blocks)
        cdef int64_t key, first = keys.start, stop = keys.stop
        cdef int64_t first_counted = len(self.trees), n_counted = len(counted)
        cdef const Leaves* slices
        counts = np.zeros(1 + n_counted, np.int64)
        cdef int64_t[::1] ones = counts
        with nogil:
            reader.rewind(first)
            for key in range(first, stop):
                if self.find(reader, key):
                    ones[0] += count_rows(reader.blocks)
                    slices = reader.span(first_counted, n_counted)
                    kernels().count_slices(reader.blocks, slices, n_counted, &ones[0] + 1)
        return counts.tolist()


def extreme(mask, slices, bint is_max, uint64_t low, slice keys):
    """Return the highest or the lowest code from `low` up in the mask's rows under `keys`, or None.

    Most nodes have no row that beats the best so far, which their top slices show.
    """
    cdef NodeReader reader = NodeReader([mask, *slices], 2)
    cdef Block* rows = reader.blocks
    cdef int64_t key, bits = len(slices), first = keys.start, stop = keys.stop
    cdef uint64_t best = 0, high = (1 << <object>bits) - 1
    cdef bint is_found = False
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key = key
            if reader.load(0, rows):
                keep_range(reader, 1, bits, low, high, rows)
            if not rows.live:
                continue
            best, is_found = extreme_of(reader, rows, rows + 1, Span(1, bits), is_max), True
            if best == (high if is_max else low):
                break
            low, high = (best + 1, high) if is_max else (low, best - 1)
    return best if is_found else None


def look_up(const uint8_t[::1] table, const Index[::1] indices):
    """Return `table[indices]`, unchecked. NumPy would first widen the indices to 64 bits."""
    found = np.empty(indices.shape[0], np.uint8)
    cdef uint8_t[::1] out = found
    cdef int64_t i
    with nogil:
        for i in range(indices.shape[0]):
            out[i] = table[indices[i]]
    return found
