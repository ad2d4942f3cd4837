"""The neighbours' vote: for each query, the user's k items nearest to the asked one."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ptree_cf.similarity._pair_lookup cimport Reader, gather, is_worth_unfolding, unfold
from ptree_cf.data._user_rows cimport Entry, longest_history, prefetch_history
from ptree_cf.native._dispatch cimport KEY_SLACK, break_ties, kernels

import numpy as np


def vote(
    table, const int32_t[::1] ranks, const int32_t[::1] users,
    const int64_t[::1] starts, const Entry[::1] entries, int label_bits, double lowest, double step,
    const int32_t[::1] order, const double[::1] by_item, int64_t k, bint closed, int64_t listed=0,
):
    """A row for each query: Σ s (rating - item effect), Σ s and the number of neighbours.

    With `listed`, a row goes on with that many of its neighbours' places in the user's history.
    `starts` to `step` are the Histories, and `order` turns a rank into an item.
    """
    cdef int64_t q, i, rated, found, count = users.shape[0]
    results = np.zeros((count, 3 + listed))
    if count == 0:
        return results
    cdef double[:, ::1] out = results
    cdef const int32_t[::1] cells = table.cells
    cdef const int64_t[::1] row_starts = table.starts
    cdef int32_t[::1] whole_row = np.empty(order.shape[0], np.int32)
    cdef Reader reader = Reader(
        &cells[0], &row_starts[0], table.is_triangle, order.shape[0], 0, &whole_row[0], -1
    )
    cdef int32_t[:, ::1] scratch = np.empty(
        (5, longest_history(users, starts) + KEY_SLACK), np.int32
    )
    cdef int32_t* keys = &scratch[0, 0]
    cdef int32_t* chosen = &scratch[1, 0]
    cdef int32_t* tied_keys = &scratch[2, 0]
    cdef int32_t* tied_items = &scratch[3, 0]
    cdef int32_t* winners = &scratch[4, 0]
    cdef Entry entry, rank_mask = (<Entry>1 << label_bits) - 1
    cdef const Entry* mine
    cdef double weighted, weight, similarity, rating
    with nogil:
        for q in range(count):
            if q + 2 < count:
                prefetch_history(&users[q], &starts[0], &entries[0], sizeof(Entry))
            mine, rated = &entries[starts[users[q]]], starts[users[q] + 1] - starts[users[q]]
            if is_worth_unfolding(&reader, &ranks[q], count - q):
                unfold(&reader, ranks[q])
            gather(&reader, ranks[q], mine, rated, rank_mask, keys)

            found = kernels().choose_largest(keys, rated, k, chosen)
            if found > k and not closed:
                for i in range(found):
                    tied_keys[i] = keys[chosen[i]]
                    tied_items[i] = order[mine[chosen[i]] & rank_mask]
                found = break_ties(tied_keys, tied_items, found, k, winners)
                for i in range(found):
                    chosen[i] = chosen[winners[i]]

            weighted = weight = 0
            for i in range(found):
                entry, similarity = mine[chosen[i]], as_float(keys[chosen[i]])
                rating = lowest + step * (entry >> label_bits)
                weighted += similarity * (rating - by_item[order[entry & rank_mask]])
                weight += similarity
            out[q, 0], out[q, 1], out[q, 2] = weighted, weight, found
            for i in range(min(found, listed)):
                out[q, 3 + i] = chosen[i]
    return results


cdef inline float as_float(int32_t key) noexcept nogil:
    cdef float similarity
    memcpy(&similarity, &key, 4)
    return similarity
