"""The sums behind a k-NN prediction, over the k rated items that are most similar to the target."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ptree_cf.data._user_rows cimport Entry, longest_history, prefetch_history
from ptree_cf.native._dispatch cimport KEY_SLACK, break_ties, kernels
from ptree_cf.similarity._pair_lookup cimport (
    NO_ITEM, PairLookup, assemble_row, gather, is_worth_assembling,
)

import numpy as np


def vote(
    rows, const int32_t[::1] pop_indices, const int32_t[::1] users,
    const int64_t[::1] indptr, const Entry[::1] packed, int label_bits, double lowest, double step,
    const int32_t[::1] by_popularity, const double[::1] item_effects, int64_t k, bint closed,
    int64_t listed=0,
):
    """Find the neighbours for each query, and add up their votes.

    Args:
        rows: A `PairRows` of similarities, with the row of every target item.
        pop_indices: The popularity index of each query's target item, sorted ascending.
        users: Each query's user.
        indptr: This and the next four arguments are the fields of `UserRows`.
        by_popularity: Turns a popularity index into an item index.
        item_effects: What to subtract from each item's ratings, by item index.
        k: The number of neighbours.
        closed: Whether all that tie with the k-th neighbour vote too. If not, lower items win.
        listed: How many of the neighbours to identify in the result.

    Returns:
        A row for each query. With s for a neighbour's similarity, it has Σ s (rating - effect),
        Σ s and the number of neighbours. Then come the positions in the user's row of the first
        `listed` neighbours.
    """
    cdef int64_t q, i, n_rated, n_found, count = users.shape[0], n_items = by_popularity.shape[0]
    results = np.zeros((count, 3 + listed))
    if count == 0:
        return results
    cdef double[:, ::1] out = results
    cdef const int32_t[::1] words = rows.words
    cdef const int64_t[::1] offsets = rows.offsets
    cdef int32_t[::1] assembled_row = np.empty(n_items, np.int32)
    cdef PairLookup table = PairLookup(
        &words[0], &offsets[0], rows.is_triangle, n_items, 0, &assembled_row[0], NO_ITEM
    )
    cdef int32_t[:, ::1] scratch = np.empty(
        (5, longest_history(users, indptr) + KEY_SLACK), np.int32
    )
    cdef int32_t* keys = &scratch[0, 0]  # the bits of the similarity to each rated item
    cdef int32_t* selected = &scratch[1, 0]
    cdef int32_t* tied_keys = &scratch[2, 0]
    cdef int32_t* tied_items = &scratch[3, 0]
    cdef int32_t* winners = &scratch[4, 0]
    cdef Entry entry, item_mask = (<Entry>1 << label_bits) - 1
    cdef const Entry* history
    cdef double weighted, weight, similarity, rating
    with nogil:
        for q in range(count):
            if q + 2 < count:
                prefetch_history(&users[q], &indptr[0], &packed[0], sizeof(Entry))
            history = &packed[indptr[users[q]]]
            n_rated = indptr[users[q] + 1] - indptr[users[q]]
            if is_worth_assembling(&table, &pop_indices[q], count - q):
                assemble_row(&table, pop_indices[q])
            gather(&table, pop_indices[q], history, n_rated, item_mask, keys)

            n_found = kernels().select_largest(keys, n_rated, k, selected)
            if n_found > k and not closed:
                for i in range(n_found):
                    tied_keys[i] = keys[selected[i]]
                    tied_items[i] = by_popularity[history[selected[i]] & item_mask]
                n_found = break_ties(tied_keys, tied_items, n_found, k, winners)
                for i in range(n_found):
                    selected[i] = selected[winners[i]]

            weighted = weight = 0
            for i in range(n_found):
                entry, similarity = history[selected[i]], as_float(keys[selected[i]])
                rating = lowest + step * (entry >> label_bits)
                weighted += similarity * (rating - item_effects[by_popularity[entry & item_mask]])
                weight += similarity
            out[q, 0], out[q, 1], out[q, 2] = weighted, weight, n_found
            for i in range(min(n_found, listed)):
                out[q, 3 + i] = selected[i]
    return results


cdef inline float as_float(int32_t key) noexcept nogil:
    cdef float similarity
    memcpy(&similarity, &key, sizeof(float))
    return similarity
