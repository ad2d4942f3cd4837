"""Weighted Slope One's vote on a table plus a delta of counts.

The touched users' cells each have a code before and after the change, NaN where there is none.
Only the pairs with a changed cell differ from the table, so a row of the delta is quick to add up.
"""

from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t

from ptree_cf.data._user_rows cimport UserRowReader
from ptree_cf.models.slope_one._deviations cimport Narrow, Vote, Wide, add_term, wide_at
from ptree_cf.similarity._pair_lookup cimport Reader

import numpy as np

cdef struct Cells:
    const int32_t* ranks
    const double* before
    const double* after
    const int64_t* owners
    const int64_t* starts  # by owner
    const int64_t* changed
    const int64_t* changed_starts  # by owner


cdef inline void add_pair(
    Wide* row, const Cells* cells, int64_t i, int64_t j, int sign
) noexcept nogil:
    cdef double after = cells.after[i] - cells.after[j], before = cells.before[i] - cells.before[j]
    cdef Wide* gain = &row[cells.ranks[j]]
    gain.support += sign * ((isnan(before) != 0) - (isnan(after) != 0))
    gain.difference += sign * ((0 if isnan(after) else after) - (0 if isnan(before) else before))


cdef void add_gains(
    Wide* row, const Cells* cells, const int64_t* own, int64_t count, int sign
) noexcept nogil:
    """Add to an item's row, or take back, what the pairs of its `own` cells have gained."""
    cdef int64_t at, i, j, owner
    for at in range(count):
        i, owner = own[at], cells.owners[own[at]]
        if cells.before[i] == cells.after[i]:
            for j in range(cells.changed_starts[owner], cells.changed_starts[owner + 1]):
                add_pair(row, cells, i, cells.changed[j], sign)
        else:
            for j in range(cells.starts[owner], cells.starts[owner + 1]):
                add_pair(row, cells, i, j, sign)


cdef inline Wide cell_at(const Reader* table, int64_t rank, int64_t other) noexcept nogil:
    if max(rank, other) >= table.items:
        return Wide(0, 0)
    cdef bint is_mirrored = table.is_triangle and other > rank
    if (other if is_mirrored else rank) < table.first:
        return wide_at(table, rank, other)
    if is_mirrored:
        rank, other = other, rank
    cdef Narrow cell = (<const Narrow*>table.cells)[table.starts[rank] + other]
    return Wide(cell.support, -cell.difference if is_mirrored else cell.difference)


def sum_updated_terms(
    table, const int32_t[::1] ranks, const int32_t[::1] users, int64_t items, int64_t wide_rows,
    UserRowReader user_rows, delta,
):
    """As `sum_terms`. Ranks rise, and from `items` up are new; `user_rows` give codes."""
    cdef const int32_t[::1] table_cells = table.cells, cell_ranks = delta.ranks
    cdef const int64_t[::1] row_starts = table.starts, starts = delta.starts
    cdef const int64_t[::1] changed = delta.changed, changed_starts = delta.changed_starts
    cdef const int64_t[::1] by_rank = delta.by_rank, rank_starts = delta.rank_starts
    cdef const int64_t[::1] owners = delta.owners, owner_of_user = delta.owner_of_user
    cdef const double[::1] before = delta.before, after = delta.after
    cdef Cells cells = Cells(
        &cell_ranks[0], &before[0], &after[0], &owners[0], &starts[0], &changed[0],
        &changed_starts[0]
    )
    cdef Reader reader = Reader(
        &table_cells[0], &row_starts[0], table.is_triangle, items, wide_rows, NULL, -1
    )
    cdef int64_t q, j, owner, rank, rated, count, size = rank_starts.shape[0] - 1
    cdef double[:, ::1] row_memory = np.zeros((size, 2)), out = np.zeros((users.shape[0], 4))
    cdef Wide* row = <Wide*>&row_memory[0, 0]
    cdef int32_t[::1] own_ranks = np.empty(size, np.int32)
    cdef double[::1] own_codes = np.empty(size)
    cdef double[:, ::1] found = np.empty((size, 2))
    cdef const int32_t* others
    cdef const double* codes
    cdef const int64_t* own
    cdef Wide cell
    with nogil:
        for q in range(users.shape[0]):
            rank = ranks[q]
            own, count = &by_rank[rank_starts[rank]], rank_starts[rank + 1] - rank_starts[rank]
            if q == 0 or rank != ranks[q - 1]:
                add_gains(row, &cells, own, count, 1)

            owner = owner_of_user[users[q]]
            if owner < 0:
                others, codes = &own_ranks[0], &own_codes[0]
                rated = user_rows.read(users[q], &own_ranks[0], &own_codes[0])
            else:
                others, codes = cells.ranks + starts[owner], cells.after + starts[owner]
                rated = starts[owner + 1] - starts[owner]
            for j in range(rated):  # in a loop of their own, the cache misses overlap
                (<Wide*>&found[0, 0])[j] = cell_at(&reader, rank, others[j])
            for j in range(rated):
                if others[j] != rank and not isnan(codes[j]):
                    cell = row[others[j]]
                    cell = Wide(cell.support + found[j, 0], cell.difference + found[j, 1])
                    add_term(<Vote*>&out[q, 0], cell, codes[j], True)

            if q + 1 < users.shape[0] and rank != ranks[q + 1]:
                add_gains(row, &cells, own, count, -1)
    return np.asarray(out)
