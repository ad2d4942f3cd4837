"""The neighbours' vote: for each query, the user's k items nearest to the asked one."""

from libc.stdint cimport int32_t, int64_t

from ptree._isa cimport prefetch
from ptree_cf._kernels cimport KEY_SLACK, break_ties, kernels

import numpy as np

ctypedef fused Entry:
    int32_t
    int64_t


def vote(
    const float[:, ::1] rows, const int32_t[::1] slots, const int32_t[::1] users,
    const int64_t[::1] starts, const Entry[::1] entries, int index_bits,
    const int32_t[::1] order, const double[::1] item_terms, double step, int64_t k, bint closed,
):
    """For each of `users`, with similarities `rows[slots[q]]`, sum over the neighbours.

    Returns Σ s (step * code - item term), Σ s, and their number. Items go by rank.
    """
    cdef int64_t count = users.shape[0], longest = 0, q, i, rated, found
    for q in range(count):
        longest = max(longest, starts[users[q] + 1] - starts[users[q]])
    results = np.zeros((3, count))
    cdef double[:, ::1] out = results
    cdef int32_t[:, ::1] scratch = np.empty((4, longest + KEY_SLACK), np.int32)
    cdef int32_t* keys = &scratch[0, 0]
    cdef int32_t* chosen = &scratch[1, 0]
    cdef int32_t* items = &scratch[2, 0]
    cdef int32_t* winners = &scratch[3, 0]
    cdef Entry entry, rank_mask = (<Entry>1 << index_bits) - 1
    cdef const Entry* mine
    cdef const Entry* upcoming
    cdef const float* row
    cdef double weighted, weight, similarity
    with nogil:
        for q in range(count):
            if q + 2 < count:
                prefetch(&starts[users[q + 2]])
                upcoming = &entries[starts[users[q + 1]]]
                for i in range(8):
                    prefetch(<const char*>upcoming + 64 * i)
            row = &rows[slots[q], 0]
            mine = &entries[starts[users[q]]]
            rated = starts[users[q] + 1] - starts[users[q]]
            for i in range(rated):
                keys[i] = (<const int32_t*>row)[mine[i] & rank_mask]
            found = kernels().choose_largest(keys, rated, k, chosen)
            if found > k and not closed:
                for i in range(found):
                    keys[i], items[i] = keys[chosen[i]], order[mine[chosen[i]] & rank_mask]
                found = break_ties(keys, items, found, k, winners)
                for i in range(found):
                    chosen[i] = chosen[winners[i]]
            weighted = weight = 0
            for i in range(found):
                entry = mine[chosen[i]]
                similarity = row[entry & rank_mask]
                weighted += similarity * (step * (entry >> index_bits) - item_terms[entry & rank_mask])
                weight += similarity
            out[0, q], out[1, q], out[2, q] = weighted, weight, found
    return results
