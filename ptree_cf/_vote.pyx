"""The neighbours' vote: for each query, the user's k items nearest to the asked one."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from ptree._isa cimport prefetch
from ptree_cf._kernels cimport KEY_SLACK, break_ties, kernels

import numpy as np

cdef enum:
    WORTH_UNFOLDING = 24  # queries on one item that repay copying its column out of a triangle

ctypedef fused Entry:
    int32_t
    int64_t


def vote(
    const int32_t[::1] ranks, const int32_t[::1] users, table,
    const int64_t[::1] starts, const Entry[::1] entries, int label_bits,
    const int32_t[::1] order, const double[::1] by_item, double lowest, double step,
    int64_t k, bint closed,
):
    """For each query, Σ s (lowest + step * code - item effect), Σ s and the number of neighbours.

    `starts`, `entries` and `label_bits` list each user's ratings by rank; `order` turns a rank
    into an item.
    """
    cdef int64_t count = users.shape[0], longest = 0, q, i, rated, found, rank, in_row
    for q in range(count):
        longest = max(longest, starts[users[q] + 1] - starts[users[q]])
    results = np.zeros((3, count))
    cdef double[:, ::1] out = results
    cdef const int32_t[::1] cells = table.cells.view(np.int32)
    cdef const int64_t[::1] row_starts = table.starts
    cdef bint is_triangle = table.is_triangle
    cdef int32_t[:, ::1] scratch = np.empty((5, longest + KEY_SLACK), np.int32)
    cdef int32_t[::1] whole_row = np.empty(order.shape[0], np.int32)
    cdef int64_t unfolded = -1
    cdef int32_t* keys = &scratch[0, 0]
    cdef int32_t* chosen = &scratch[1, 0]
    cdef int32_t* tied_keys = &scratch[2, 0]
    cdef int32_t* tied_items = &scratch[3, 0]
    cdef int32_t* winners = &scratch[4, 0]
    cdef Entry entry, rank_mask = (<Entry>1 << label_bits) - 1
    cdef const Entry* mine
    cdef const int32_t* row
    cdef double weighted, weight, similarity, rating
    with nogil:
        for q in range(count):
            if q + 2 < count:
                prefetch(&starts[users[q + 2]])
                for i in range(8):
                    prefetch(<const char*>&entries[starts[users[q + 1]]] + 64 * i)
            rank, mine = ranks[q], &entries[starts[users[q]]]
            rated = starts[users[q] + 1] - starts[users[q]]
            row, in_row = &cells[row_starts[rank]], rank if is_triangle else INT64_MAX
            if is_triangle and rank != unfolded and q + WORTH_UNFOLDING < count:
                if ranks[q + WORTH_UNFOLDING] == rank:
                    memcpy(&whole_row[0], row, 4 * rank)
                    for i in range(rank, order.shape[0]):
                        whole_row[i] = cells[row_starts[i] + rank]
                    unfolded = rank
            if rank == unfolded:
                row, in_row = &whole_row[0], INT64_MAX
            i = 0
            while i < rated and mine[i] & rank_mask <= in_row:
                keys[i] = row[mine[i] & rank_mask]
                i += 1
            for i in range(i, rated):
                keys[i] = cells[row_starts[mine[i] & rank_mask] + rank]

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
            out[0, q], out[1, q], out[2, q] = weighted, weight, found
    return results


cdef inline float as_float(int32_t key) noexcept nogil:
    cdef float similarity
    memcpy(&similarity, &key, 4)
    return similarity
