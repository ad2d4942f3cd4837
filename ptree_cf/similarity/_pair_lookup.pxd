# Reads from a `PairRows` the one-word entries between one item and each item that a user rated.
# Items are numbered by their popularity index.
#
# In a triangle, an item's row stops at the diagonal. Its other entries are in the later items'
# rows, and each of those costs a cache miss. So for an item that many queries ask about, the whole
# row is first assembled in a buffer.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ptree_cf.data._user_rows cimport Entry

cdef enum:
    WORTH_ASSEMBLING = 24  # more queries than this on one item repay assembling its row
    NO_ITEM = -1

cdef struct PairLookup:
    # The fields of `PairRows`.
    const int32_t* words
    const int64_t* offsets
    bint is_triangle

    int64_t n_items
    int64_t n_wide_rows  # these first rows have entries of several words, and are not read here
    int32_t* assembled_row  # room for `n_items` words
    int64_t assembled_item  # whose row that is, or NO_ITEM


cdef inline bint is_worth_assembling(
    const PairLookup* table, const int32_t* items, int64_t count
) noexcept nogil:
    """Whether to assemble the row of `items[0]`, given the sorted items of the queries to come."""
    if not table.is_triangle or items[0] == table.assembled_item:
        return False
    return count > WORTH_ASSEMBLING and items[WORTH_ASSEMBLING] == items[0]


cdef inline void assemble_row(PairLookup* table, int64_t item) noexcept nogil:
    cdef int64_t other
    if item >= table.n_wide_rows:
        memcpy(table.assembled_row, table.words + table.offsets[item], item * sizeof(int32_t))
    for other in range(max(item, table.n_wide_rows), table.n_items):
        table.assembled_row[other] = table.words[table.offsets[other] + item]
    table.assembled_item = item


cdef inline int64_t count_below(
    const Entry* history, int64_t count, int64_t item_mask, int64_t item
) noexcept nogil:
    """Count the entries of a user's row that come before `item`, by branch-free bisection."""
    cdef int64_t half, low = 0
    while count > 0:
        half = count // 2
        low += (count - half) * ((history[low + half] & item_mask) < item)
        count = half
    return low


cdef inline int64_t gather(
    const PairLookup* table, int64_t item, const Entry* history, int64_t count, int64_t item_mask,
    int32_t* out
) noexcept nogil:
    """Write to `out` the table's entry for `item` and each item of `history`.

    Returns how many of them, from the first, are stored in the row of `item`. The rest are mirror
    images, stored in the other items' rows.
    """
    cdef const int32_t* words = table.words
    cdef const int64_t* offsets = table.offsets
    cdef const int32_t* row = words + offsets[item]
    cdef int64_t i, n_direct = count
    if table.is_triangle:
        n_direct = count_below(history, count, item_mask, item)
    cdef int64_t n_in_row = n_direct
    if item == table.assembled_item:
        row, n_in_row = table.assembled_row, count
    for i in range(n_in_row):
        out[i] = row[history[i] & item_mask]
    for i in range(n_in_row, count):
        out[i] = words[offsets[history[i] & item_mask] + item]
    return n_direct
