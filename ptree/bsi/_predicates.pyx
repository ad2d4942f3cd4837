"""An AND of trees and of ranges of codes, a node at a time and from the top slice down.

A slice is read only under the leaves in which some row is still undecided.
"""

from libc.stdint cimport int64_t, uint64_t

from ptree.bsi._node_reader cimport Reader
from ptree.native._dispatch cimport STEP_SLICES, Block, Leaves, Ties, kernels
from ptree.tree._containers cimport Writer

import numpy as np

cdef double ALLOWANCE = 16  # for leaves over a smaller form: a mask is short-lived

# Its trees are the reader's from `first`. It wants the codes from lows[k] to highs[k].
cdef struct Term:
    int64_t first, bits
    const uint64_t* lows
    const uint64_t* highs


cdef void select(
    Reader reader, const Term* term, Block* rows, int bit, uint64_t least, int64_t start,
    int64_t stop, Block* chosen
) noexcept nogil:
    """Add to `chosen` those of `rows` that are in the ranges from `start` to `stop`.

    The rows' codes agree with `least` above `bit`, and all those ranges have such codes. The
    blocks after `rows` are free.
    """
    cdef uint64_t half, most
    cdef int64_t middle, upper
    cdef const Leaves* ones
    while rows.live:
        half = <uint64_t>1 << bit if bit >= 0 else 0
        most = least + half + (half - 1) if half else least
        if term.lows[start] <= least and most <= term.highs[start]:
            kernels().unite(chosen, rows)
            return
        middle = start
        while middle < stop and term.lows[middle] < least + half:
            middle += 1
        upper = middle - (middle > start and term.highs[middle - 1] >= least + half)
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
            select(reader, term, rows + 1, bit, least, start, middle, chosen)
            middle = start
        else:
            kernels().split(
                rows, ones, rows if middle > start else NULL, rows if upper < stop else NULL
            )
        if middle > start:
            stop = middle
        elif upper < stop:
            least, start = least + half, upper
        else:
            return


cdef inline void read_step(Reader reader, const Term* term, int top, Leaves* out) noexcept nogil:
    """The slices below bit `top`. Those above the term's own are pure-0."""
    cdef int s
    for s in range(STEP_SLICES):
        out[s] = Leaves(0, 0, NULL)
        if 0 <= top - 1 - s < term.bits:
            out[s] = reader.at(term.first + top - 1 - s)[0]


cdef inline int top_of(const Term* term) noexcept nogil:
    return (term.bits + STEP_SLICES - 1) // STEP_SLICES * STEP_SLICES


cdef void keep_range(Reader reader, const Term* term, Block* rows) noexcept nogil:
    """Leave in `rows` those that are in the term's one range. The blocks after it are free."""
    cdef Leaves slices[2 * STEP_SLICES]
    cdef Ties ties = Ties(rows, &rows[1].words[0], &rows[2].words[0], rows.live, True)
    cdef uint64_t low = term.lows[0], high = term.highs[0], lower_bits
    cdef int top = top_of(term)
    while ties.tied and top:
        lower_bits = ~(<uint64_t>0) >> 64 - min(top, term.bits)
        if not (low | ~high) & lower_bits:  # whatever they are, a row is inside
            return
        read_step(reader, term, top, slices)
        top -= STEP_SLICES
        read_step(reader, term + (top == 0), top or top_of(term + 1), slices + STEP_SLICES)
        kernels().narrow(&ties, slices, low >> top, high >> top)


def evaluate(trees, ranges, counted, slice keys):
    """A Writer of the rows under `keys` that are in all `trees` and `ranges`.

    Each of `ranges` has a column's slices, and its lows and highs, which rise and do not touch.
    If `counted` is not None, it gives instead their number, and how many each of those trees has.
    """
    cdef int64_t i, t, plain = len(trees), count = len(ranges)
    cdef const uint64_t[::1] lows, highs
    cdef int64_t[:, ::1] memory = np.zeros((count + 1, sizeof(Term) // 8), np.int64)
    cdef int64_t[::1] sizes = np.empty(count, np.int64)
    cdef Term* terms = <Term*>&memory[0, 0]  # they end with one that has no slices
    trees = list(trees)
    for t, (slices, lows, highs) in enumerate(ranges):
        terms[t], sizes[t] = Term(len(trees), len(slices), &lows[0], &highs[0]), lows.shape[0]
        trees += slices
    cdef bint is_counting = counted is not None
    cdef int64_t first_counted = len(trees)
    trees += counted or ()
    cdef int64_t[::1] ones = np.zeros(1 + len(trees) - first_counted, np.int64)
    cdef Reader reader = Reader(trees, 3 + max([len(each[0]) for each in ranges]))
    cdef Block* rows = reader.blocks + 1
    cdef Block* chosen = reader.blocks
    cdef Leaves everything = Leaves(~(<uint64_t>0), 0, NULL)
    cdef const Leaves* by
    cdef Writer writer = Writer(ALLOWANCE)
    cdef int64_t key, first = keys.start, stop = keys.stop
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key = key
            reader.load(0, chosen)
            for i in range(1, plain):
                if chosen.live and ~reader.at(i).full:
                    kernels().split(chosen, reader.at(i), NULL, chosen)
            for t in range(count):
                if sizes[t] == 1:
                    keep_range(reader, &terms[t], chosen)
                    continue
                rows.live = 0
                kernels().unite(rows, chosen)
                chosen.live = 0
                select(reader, &terms[t], rows, terms[t].bits - 1, 0, 0, sizes[t], chosen)
            if chosen.live and not is_counting:
                writer.put_block(key, chosen)
            for i in range(ones.shape[0] if chosen.live and is_counting else 0):
                if i + 1 < ones.shape[0]:
                    reader.expect(first_counted + i, chosen.live)
                by = reader.at(first_counted + i - 1) if i else &everything
                ones[i] += kernels().count_within(chosen, by)
    return np.asarray(ones) if is_counting else writer


def above(mask, slices, bint or_equal, slice keys):
    """A Writer of the mask's rows in which the code of the first half of `slices` is the higher."""
    cdef Reader reader = Reader([mask, *slices], 1)
    cdef Block* rows = reader.blocks
    cdef const Leaves* xs = reader.leaves + 1
    cdef Writer writer = Writer(ALLOWANCE)
    cdef int64_t key, i, bits = len(slices) // 2, first = keys.start, stop = keys.stop
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key = key
            if not reader.load(0, rows):
                continue
            for i in range(2 * bits):
                reader.at(1 + i)
            kernels().keep_above(rows, xs, xs + bits, bits, -<uint64_t>or_equal)
            if rows.live:
                writer.put_block(key, rows)
    return writer
