"""Fills Slope One's table of item pairs, and adds up the terms of its predictions.

The entry for items i and j has their co-support, and the sum over their co-raters of i's rating
minus j's. Their deviation is that sum divided by the co-support. Differences are counted in codes,
which are the steps of the rating scale, so they are whole numbers.

Items are numbered by their popularity index. The first `n_wide_rows` rows have *wide* entries of
two doubles. The later items have so few raters that *narrow* entries of two int16 suffice.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t
from libc.string cimport memcpy

from ptree.reducer cimport ALL_SUMS, N, X, Y, Pairs, Reducer
from ptree_cf.data._user_rows cimport Entry, longest_history, prefetch_history
from ptree_cf.similarity._pair_lookup cimport (
    NO_ITEM, PairLookup, assemble_row, count_below, gather, is_worth_assembling,
)

import numpy as np

NARROW_LIMIT = 2**15  # both numbers of a narrow entry must be smaller than this
WIDE_WORDS = sizeof(WideEntry) // sizeof(NarrowEntry)  # a narrow entry is one word
N_TERM_SUMS = sizeof(TermSums) // sizeof(double)


@cython.final
cdef class DeviationReducer(Reducer):
    """Writes each pair's entry to `rows`, a `PairRows` of zeros. The diagonal stays zero.

    `step` is the size of one code in the unit of the pair sums.
    """

    cdef int32_t[::1] words
    cdef const int64_t[::1] offsets
    cdef int64_t n_wide_rows
    cdef double step

    def __init__(self, rows, n_wide_rows, step):
        self.n_sums, self.min_count = ALL_SUMS, 1
        self.words, self.offsets = rows.words, rows.offsets
        self.n_wide_rows, self.step = n_wide_rows, step

    cdef int take(self, const Pairs* pairs) except -1 nogil:
        cdef const double* n = pairs.sums + N * pairs.stride
        cdef const double* x = pairs.sums + X * pairs.stride
        cdef const double* y = pairs.sums + Y * pairs.stride
        cdef int32_t* row = &self.words[self.offsets[pairs.pop_index]]
        cdef WideEntry* wide = <WideEntry*>row + pairs.first
        cdef NarrowEntry* narrow = <NarrowEntry*>row + pairs.first
        cdef int64_t itself = pairs.pop_index - pairs.first
        cdef int j
        for j in range(pairs.count):
            if pairs.partners[j] == itself:
                continue
            if pairs.pop_index < self.n_wide_rows:
                wide[pairs.partners[j]] = WideEntry(n[j], (x[j] - y[j]) / self.step)
            else:
                narrow[pairs.partners[j]] = NarrowEntry(
                    <int16_t>n[j], <int16_t>((x[j] - y[j]) / self.step)
                )
        return 0


cdef inline void add_narrow_terms(
    TermSums* sums, const int32_t* words, const Entry* history, int64_t count, int label_bits,
    int sign, bint weighted
) noexcept nogil:
    """Do `add_term` for many narrow entries, in integers. `sign` is -1 for mirrored entries."""
    cdef int64_t i, weights = 0, codes = 0, differences = 0, n_terms = 0
    cdef double deviations = sums.deviations
    cdef NarrowEntry entry
    for i in range(count):
        memcpy(&entry, &words[i], sizeof(NarrowEntry))
        n_terms += entry.support > 0
        if weighted:
            weights += entry.support
            codes += <int64_t>entry.support * (history[i] >> label_bits)
            differences += entry.difference
        else:
            codes += (entry.support > 0) * (history[i] >> label_bits)
            # An empty entry adds 0 / 1, which needs no branch.
            deviations += <double>(sign * entry.difference) / (entry.support + (entry.support == 0))
    sums.weights += weights if weighted else n_terms
    sums.codes += codes
    sums.deviations = deviations + sign * differences
    sums.count += n_terms


def sum_terms(
    rows, const int32_t[::1] items, const int32_t[::1] users,
    const int64_t[::1] indptr, const Entry[::1] packed, int label_bits,
    int64_t n_items, int64_t n_wide_rows, bint weighted,
):
    """Return a row for each query, with the fields of `TermSums`.

    Args:
        rows: A `PairRows` with the row of every target item.
        items: Each query's target item, sorted ascending.
        users: Each query's user.
        indptr: This and the next two arguments are the first fields of `UserRows`.
        n_items: The number of items.
        n_wide_rows: The number of rows that have wide entries.
        weighted: Whether a term's weight is its co-support. If not, it is 1 for any co-support.
    """
    cdef int64_t count = users.shape[0], q, i, item, n_rated, n_wide, n_direct
    results = np.zeros((count, N_TERM_SUMS))
    if count == 0:
        return results
    cdef double[:, ::1] out = results
    cdef const int32_t[::1] words = rows.words
    cdef const int64_t[::1] offsets = rows.offsets
    cdef int32_t[::1] assembled_row = np.empty(n_items, np.int32)
    cdef PairLookup table = PairLookup(
        &words[0], &offsets[0], rows.is_triangle, n_items, n_wide_rows, &assembled_row[0], NO_ITEM
    )
    cdef double[::1] wide_memory = np.empty(2 * n_wide_rows + 1)
    cdef WideEntry* assembled_wide = <WideEntry*>&wide_memory[0]  # the rest of `assembled_row`
    cdef int32_t[::1] gathered = np.empty(longest_history(users, indptr) + 1, np.int32)
    cdef Entry item_mask = (<Entry>1 << label_bits) - 1
    cdef const Entry* history
    cdef TermSums sums
    cdef WideEntry entry
    with nogil:
        for q in range(count):
            if q + 2 < count:
                prefetch_history(&users[q], &indptr[0], &packed[0], sizeof(Entry))
            item, sums = items[q], TermSums(0, 0, 0, 0)
            history = &packed[indptr[users[q]]]
            n_rated = indptr[users[q] + 1] - indptr[users[q]]
            if is_worth_assembling(&table, &items[q], count - q):
                assemble_row(&table, item)
                if item < n_wide_rows:
                    for i in range(n_wide_rows):
                        assembled_wide[i] = wide_entry(&table, item, i)

            # The wide entries come first. A triangle stores a pair in the later item's row, so
            # there an entry is wide only if both of its items have wide rows.
            n_wide = 0 if item >= n_wide_rows else n_rated
            if n_wide and table.is_triangle:
                n_wide = count_below(history, n_rated, item_mask, n_wide_rows)
            for i in range(n_wide):
                if item == table.assembled_item:
                    entry = assembled_wide[history[i] & item_mask]
                else:
                    entry = wide_entry(&table, item, history[i] & item_mask)
                add_term(&sums, entry, history[i] >> label_bits, weighted)

            history += n_wide
            n_rated -= n_wide
            n_direct = gather(&table, item, history, n_rated, item_mask, &gathered[0])
            add_narrow_terms(&sums, &gathered[0], history, n_direct, label_bits, 1, weighted)
            add_narrow_terms(
                &sums, &gathered[n_direct], history + n_direct, n_rated - n_direct, label_bits, -1,
                weighted
            )
            memcpy(&out[q, 0], &sums, sizeof(TermSums))
    return results
