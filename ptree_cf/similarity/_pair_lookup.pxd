# Fetching the cells between one item and each item of a history, from a Table of one-word cells.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ptree_cf.data._user_rows cimport Entry

cdef enum:
    WORTH_UNFOLDING = 24  # queries on one item that repay copying its column out of a triangle

cdef struct Reader:
    const int32_t* cells
    const int64_t* starts
    bint is_triangle
    int64_t items
    int64_t first  # rows before this one have larger cells, and are not read
    int32_t* whole_row  # room for the row of rank `unfolded`
    int64_t unfolded


cdef inline bint is_worth_unfolding(
    const Reader* table, const int32_t* ranks, int64_t count
) noexcept nogil:
    """For the first of `count` queries, whose ranks rise."""
    if not table.is_triangle or ranks[0] == table.unfolded:
        return False
    return count > WORTH_UNFOLDING and ranks[WORTH_UNFOLDING] == ranks[0]


cdef inline void unfold(Reader* table, int64_t rank) noexcept nogil:
    cdef int64_t other
    if rank >= table.first:
        memcpy(table.whole_row, table.cells + table.starts[rank], 4 * rank)
    for other in range(max(rank, table.first), table.items):
        table.whole_row[other] = table.cells[table.starts[other] + rank]
    table.unfolded = rank


cdef inline int64_t count_below(
    const Entry* history, int64_t count, int64_t rank_mask, int64_t rank
) noexcept nogil:
    cdef int64_t half, low = 0
    while count > 0:
        half = count // 2
        low += (count - half) * (history[low + half] & rank_mask < rank)
        count = half
    return low


cdef inline int64_t gather(
    const Reader* table, int64_t rank, const Entry* history, int64_t count, int64_t rank_mask,
    int32_t* out
) noexcept nogil:
    """Returns how many came from the item's own row. The rest are from the other items' rows."""
    cdef const int32_t* cells = table.cells
    cdef const int64_t* starts = table.starts
    cdef const int32_t* row = cells + starts[rank]
    cdef int64_t i, own = count
    if rank == table.unfolded:
        row = table.whole_row
    if table.is_triangle:
        own = count_below(history, count, rank_mask, rank)
    for i in range(count if rank == table.unfolded else own):
        out[i] = row[history[i] & rank_mask]
    for i in range(count if rank == table.unfolded else own, count):
        out[i] = cells[starts[history[i] & rank_mask] + rank]
    return own
