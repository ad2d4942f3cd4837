"""Slope One's table of co-supports and summed differences, and its vote.

Differences are in codes, so they are whole numbers. The first `wide_rows` rows have cells of two
doubles. The items after them have so few raters that two 16-bit integers will do.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t
from libc.string cimport memcpy

from ptree.reducer cimport ALL_SUMS, N, X, Y, Pairs, Reducer
from ptree_cf.similarity._pair_lookup cimport Reader, count_below, gather, is_worth_unfolding, unfold
from ptree_cf.data._user_rows cimport Entry, longest_history, prefetch_history

import numpy as np

NARROW_LIMIT = 2**15
WIDE_WORDS = sizeof(Wide) // sizeof(Narrow)


@cython.final
cdef class DeviationReducer(Reducer):
    """Writes to `table`, which starts as zeros. A code adds `step` to the sums' values."""

    cdef int32_t[::1] cells
    cdef const int64_t[::1] starts
    cdef int64_t wide_rows
    cdef double step

    def __init__(self, table, wide_rows, step):
        self.n_sums, self.min_count = ALL_SUMS, 1
        self.cells, self.starts = table.cells, table.starts
        self.wide_rows, self.step = wide_rows, step

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef const double* n = pairs.sums + N * pairs.stride
        cdef const double* x = pairs.sums + X * pairs.stride
        cdef const double* y = pairs.sums + Y * pairs.stride
        cdef int32_t* row = &self.cells[self.starts[pairs.pop_index]]
        cdef Wide* wide = <Wide*>row + pairs.first
        cdef Narrow* narrow = <Narrow*>row + pairs.first
        cdef int64_t itself = pairs.pop_index - pairs.first
        cdef int j
        for j in range(pairs.count):
            if pairs.partners[j] == itself:
                continue
            if pairs.pop_index < self.wide_rows:
                wide[pairs.partners[j]] = Wide(n[j], (x[j] - y[j]) / self.step)
            else:
                narrow[pairs.partners[j]] = Narrow(
                    <int16_t>n[j], <int16_t>((x[j] - y[j]) / self.step)
                )
        return 0


cdef inline void add_narrow(
    Vote* vote, const int32_t* cells, const Entry* history, int64_t count, int label_bits,
    int sign, bint weighted
) noexcept nogil:
    cdef int64_t i, weights = 0, codes = 0, differences = 0, terms = 0
    cdef double deviations = vote.deviations
    cdef Narrow cell
    for i in range(count):
        memcpy(&cell, &cells[i], sizeof(Narrow))
        terms += cell.support > 0
        if weighted:
            weights += cell.support
            codes += <int64_t>cell.support * (history[i] >> label_bits)
            differences += cell.difference
        else:
            codes += (cell.support > 0) * (history[i] >> label_bits)
            deviations += <double>(sign * cell.difference) / (cell.support + (cell.support == 0))
    vote.weights += weights if weighted else terms
    vote.codes += codes
    vote.deviations = deviations + sign * differences
    vote.terms += terms


def sum_terms(
    table, const int32_t[::1] ranks, const int32_t[::1] users,
    const int64_t[::1] starts, const Entry[::1] entries, int label_bits,
    int64_t items, int64_t wide_rows, bint weighted,
):
    """A row for each query: Σ w, Σ w code, Σ w deviation in codes, and the number of terms.

    The weight w is the pair's co-support, or if not `weighted`, 1 where there is any.
    """
    cdef int64_t count = users.shape[0], q, i, rank, rated, wide, own
    results = np.zeros((count, sizeof(Vote) // 8))
    if count == 0:
        return results
    cdef double[:, ::1] out = results
    cdef const int32_t[::1] cells = table.cells
    cdef const int64_t[::1] row_starts = table.starts
    cdef int32_t[::1] whole_row = np.empty(items, np.int32)
    cdef Reader reader = Reader(
        &cells[0], &row_starts[0], table.is_triangle, items, wide_rows, &whole_row[0], -1
    )
    cdef double[::1] wide_memory = np.empty(2 * wide_rows + 1)
    cdef Wide* wide_row = <Wide*>&wide_memory[0]
    cdef int32_t[::1] gathered = np.empty(longest_history(users, starts) + 1, np.int32)
    cdef Entry rank_mask = (<Entry>1 << label_bits) - 1
    cdef const Entry* mine
    cdef Vote vote
    cdef Wide cell
    with nogil:
        for q in range(count):
            if q + 2 < count:
                prefetch_history(&users[q], &starts[0], &entries[0], sizeof(Entry))
            rank, mine, vote = ranks[q], &entries[starts[users[q]]], Vote(0, 0, 0, 0)
            rated = starts[users[q] + 1] - starts[users[q]]
            if is_worth_unfolding(&reader, &ranks[q], count - q):
                unfold(&reader, rank)
                for i in range(wide_rows if rank < wide_rows else 0):
                    wide_row[i] = wide_at(&reader, rank, i)

            wide = 0 if rank >= wide_rows else rated
            if wide and reader.is_triangle:
                wide = count_below(mine, rated, rank_mask, wide_rows)
            for i in range(wide):
                if rank == reader.unfolded:
                    cell = wide_row[mine[i] & rank_mask]
                else:
                    cell = wide_at(&reader, rank, mine[i] & rank_mask)
                add_term(&vote, cell, mine[i] >> label_bits, weighted)

            mine, rated = mine + wide, rated - wide
            own = gather(&reader, rank, mine, rated, rank_mask, &gathered[0])
            add_narrow(&vote, &gathered[0], mine, own, label_bits, 1, weighted)
            add_narrow(&vote, &gathered[own], mine + own, rated - own, label_bits, -1, weighted)
            memcpy(&out[q, 0], &vote, sizeof(Vote))
    return results
