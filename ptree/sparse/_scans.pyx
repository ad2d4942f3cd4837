"""Single passes over a forest: decoding it, summing it and listing it by row."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ptree.tree._forest cimport Forest, Scan, Values, scan_by_key

ctypedef fused Entry:
    int32_t
    int64_t


def decode(Forest forest, const int32_t[::1] columns, uint32_t[::1] rows, int64_t[::1] codes):
    """Write the entries of `columns`, one column after another."""
    cdef Scan scan = Scan(forest, columns.shape[0])
    cdef int64_t held = 0
    with nogil:
        scan.start(&columns[0], columns.shape[0], 0, forest.keys, forest.keys)
        while scan.next():
            scan.read_wide_codes()
            memcpy(&rows[held], scan.batch.rows, 4 * scan.batch.count)
            memcpy(&codes[held], scan.wide, 8 * scan.batch.count)
            held += scan.batch.count


def sum_by_column(
    Forest forest, const int32_t[::1] columns, const int64_t[::1] row_weights, int64_t[::1] out
):
    """Add to `out[i]` the weights of the rows of `columns[i]`, or without weights, its codes."""
    cdef Scan scan = scan_by_key(forest, columns, slice(0, forest.keys))
    cdef bint weighted = row_weights is not None
    cdef const uint32_t* rows = scan.batch.rows
    cdef int64_t i, total
    with nogil:
        while scan.next():
            total = 0
            if weighted:
                for i in range(scan.batch.count):
                    total += row_weights[rows[i]]
            else:
                scan.read_wide_codes()
                for i in range(scan.batch.count):
                    total += scan.wide[i]
            out[scan.index] += total


def sum_by_row(
    Forest forest, const int32_t[::1] columns, slice keys, const int64_t[::1] weights,
    int64_t[::1] out
):
    """Add to each row under `keys` the weight of each column it is in, or without, its codes."""
    cdef Scan scan = scan_by_key(forest, columns, keys)
    cdef const uint32_t* rows = scan.batch.rows
    cdef bint weighted = weights is not None
    cdef int64_t* totals = &out[0]
    cdef int64_t i, weight
    with nogil:
        while scan.next():
            if weighted:
                weight = weights[scan.index]
                for i in range(scan.batch.count):
                    totals[rows[i]] += weight
            else:
                scan.read_wide_codes()
                for i in range(scan.batch.count):
                    totals[rows[i]] += scan.wide[i]


def list_by_row(
    Forest forest, const int32_t[::1] columns, slice keys, Values values,
    const int32_t[::1] labels, int label_bits, int64_t[::1] ends, Entry[::1] entries
):
    """Append `value << label_bits | column's label` to each row's list, and move its end."""
    cdef Scan scan = scan_by_key(forest, columns, keys)
    cdef const uint32_t* rows = scan.batch.rows
    cdef const int64_t* wide = scan.wide
    cdef int64_t i, label, end
    with nogil:
        while scan.next():
            scan.read_wide_values(values)
            label = labels[scan.index]
            for i in range(scan.batch.count):
                end = ends[rows[i]]
                entries[end] = <Entry>(<uint64_t>wide[i] << label_bits | label)
                ends[rows[i]] = end + 1


def gather_by_row(
    const int64_t[::1] starts, const Entry[::1] entries, int label_bits, slice rows,
    const int64_t[::1] by_label, int64_t[::1] out
):
    """From lists by row: for each of `rows`, the sum of its labels' weights."""
    cdef int64_t row, at, total, first = rows.start, stop = rows.stop
    cdef Entry label_mask = (<Entry>1 << label_bits) - 1
    with nogil:
        for row in range(first, stop):
            total = 0
            for at in range(starts[row], starts[row + 1]):
                total += by_label[entries[at] & label_mask]
            out[row] = total


def scatter_by_row(
    const int64_t[::1] starts, const Entry[::1] entries, int label_bits, slice rows,
    const int64_t[::1] by_row, int64_t[::1] out
):
    """From lists by row: add the weight of each of `rows` to each of its labels."""
    cdef int64_t row, at, weight, end, first = rows.start, stop = rows.stop
    cdef Entry label_mask = (<Entry>1 << label_bits) - 1
    cdef const Entry* labels = &entries[0]
    cdef int64_t* totals = &out[0]
    with nogil:
        for row in range(first, stop):
            weight, end = by_row[row], starts[row + 1]
            for at in range(starts[row], end):
                totals[labels[at] & label_mask] += weight
