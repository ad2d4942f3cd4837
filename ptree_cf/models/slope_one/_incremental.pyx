"""Weighted Slope One's predictions after an incremental update, without rebuilding its table.

Only the pairs that include a changed rating differ from the stored table. So the *corrections* to
one item's row are quick to add up from the `IncrementalUpdate`, when that item is asked about.

Items are numbered by their popularity index, and new items come after the stored ones.
"""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t

from ptree_cf.data._user_rows cimport UserRowReader
from ptree_cf.models.slope_one._deviations cimport (
    NarrowEntry, TermSums, WideEntry, add_term, wide_entry,
)
from ptree_cf.similarity._pair_lookup cimport NO_ITEM, PairLookup

import numpy as np

from ptree_cf.models.slope_one._deviations import N_TERM_SUMS

# The touched users' ratings. `IncrementalUpdate` describes these arrays; `items` is its
# `pop_indices`.
cdef struct TouchedRatings:
    const int32_t* items
    const double* before
    const double* after
    const int64_t* slots
    const int64_t* indptr
    const int64_t* changed
    const int64_t* changed_indptr


cdef inline void correct_pair(
    WideEntry* corrections, const TouchedRatings* touched, int64_t i, int64_t j, int sign
) noexcept nogil:
    """Account for entries i and j of one user. A difference is NaN if either rating is absent."""
    cdef double before = touched.before[i] - touched.before[j]
    cdef double after = touched.after[i] - touched.after[j]
    cdef WideEntry* entry = &corrections[touched.items[j]]
    entry.support += sign * ((isnan(before) != 0) - (isnan(after) != 0))
    entry.difference += sign * ((0 if isnan(after) else after) - (0 if isnan(before) else before))


cdef void correct_row(
    WideEntry* corrections, const TouchedRatings* touched, const int64_t* entries, int64_t count,
    int sign
) noexcept nogil:
    """Add the corrections to the row of the item that has `entries`, or subtract them (sign -1)."""
    cdef int64_t at, i, j, slot
    for at in range(count):
        i = entries[at]
        slot = touched.slots[i]
        if touched.before[i] == touched.after[i]:  # only its pairs with a changed rating differ
            for j in range(touched.changed_indptr[slot], touched.changed_indptr[slot + 1]):
                correct_pair(corrections, touched, i, touched.changed[j], sign)
        else:
            for j in range(touched.indptr[slot], touched.indptr[slot + 1]):
                correct_pair(corrections, touched, i, j, sign)


cdef inline WideEntry stored_entry(
    const PairLookup* table, int64_t item, int64_t other
) noexcept nogil:
    """Return the table's entry for `item` minus `other`, or zeros if either is a new item."""
    if max(item, other) >= table.n_items:
        return WideEntry(0, 0)
    cdef bint is_mirrored = table.is_triangle and other > item
    if (other if is_mirrored else item) < table.n_wide_rows:
        return wide_entry(table, item, other)
    if is_mirrored:
        item, other = other, item
    cdef NarrowEntry entry = (<const NarrowEntry*>table.words)[table.offsets[item] + other]
    return WideEntry(entry.support, -entry.difference if is_mirrored else entry.difference)


def sum_updated_terms(
    rows, const int32_t[::1] items, const int32_t[::1] users, int64_t n_stored_items,
    int64_t n_wide_rows, UserRowReader stored_codes, update,
):
    """Return what `sum_terms` would for the weighted scheme, after the changes in `update`.

    `items` must be sorted ascending. `stored_codes` reads the users' stored ratings as codes.
    """
    cdef const int32_t[::1] words = rows.words
    cdef const int64_t[::1] offsets = rows.offsets
    cdef PairLookup table = PairLookup(
        &words[0], &offsets[0], rows.is_triangle, n_stored_items, n_wide_rows, NULL, NO_ITEM
    )
    cdef const int32_t[::1] touched_items = update.pop_indices
    cdef const double[::1] before = update.before, after = update.after
    cdef const int64_t[::1] slots = update.slots, slot_of_user = update.slot_of_user
    cdef const int64_t[::1] indptr = update.indptr
    cdef const int64_t[::1] changed = update.changed, changed_indptr = update.changed_indptr
    cdef const int64_t[::1] by_item = update.by_item, item_indptr = update.item_indptr
    cdef TouchedRatings touched = TouchedRatings(
        &touched_items[0], &before[0], &after[0], &slots[0], &indptr[0], &changed[0],
        &changed_indptr[0]
    )

    cdef int64_t q, j, slot, item, n_rated, n_entries, n_items = item_indptr.shape[0] - 1
    cdef double[:, ::1] out = np.zeros((users.shape[0], N_TERM_SUMS))
    cdef double[:, ::1] correction_memory = np.zeros((n_items, 2))
    cdef double[:, ::1] stored_memory = np.empty((n_items, 2))
    cdef WideEntry* corrections = <WideEntry*>&correction_memory[0, 0]
    cdef WideEntry* stored = <WideEntry*>&stored_memory[0, 0]
    cdef int32_t[::1] item_buffer = np.empty(n_items, np.int32)
    cdef double[::1] code_buffer = np.empty(n_items)
    cdef const int32_t* rated
    cdef const double* codes
    cdef const int64_t* entries
    cdef WideEntry entry
    with nogil:
        for q in range(users.shape[0]):
            item = items[q]
            entries = &by_item[item_indptr[item]]
            n_entries = item_indptr[item + 1] - item_indptr[item]
            if q == 0 or item != items[q - 1]:
                correct_row(corrections, &touched, entries, n_entries, 1)

            slot = slot_of_user[users[q]]
            if slot < 0:  # the update did not touch this user
                rated, codes = &item_buffer[0], &code_buffer[0]
                n_rated = stored_codes.read(users[q], &item_buffer[0], &code_buffer[0])
            else:
                rated, codes = touched.items + indptr[slot], touched.after + indptr[slot]
                n_rated = indptr[slot + 1] - indptr[slot]
            for j in range(n_rated):  # in a loop of their own, the cache misses overlap
                stored[j] = stored_entry(&table, item, rated[j])
            for j in range(n_rated):
                if rated[j] != item and not isnan(codes[j]):
                    entry = corrections[rated[j]]
                    entry.support += stored[j].support
                    entry.difference += stored[j].difference
                    add_term(<TermSums*>&out[q, 0], entry, codes[j], True)

            # Subtracting the corrections leaves zeros again, without a pass over every item.
            if q + 1 < users.shape[0] and item != items[q + 1]:
                correct_row(corrections, &touched, entries, n_entries, -1)
    return np.asarray(out)
