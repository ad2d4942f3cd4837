"""Single passes over a forest, which decode it, sum it or index it by row; and over a row index."""

from libc.math cimport fabs, rint
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ptree.native._dispatch cimport NODE_ROWS, NODE_WORDS, Leaves, kernels, prefetch
from ptree.tree._containers cimport ARRAY, Container, Tree, container_at, expand
from ptree.tree._forest cimport Forest, Scan, ValueTransform, scan_by_key

import numpy as np

cdef enum:
    LOOKAHEAD = 2  # nodes between a prefetch and its use
    LINE_POSITIONS = 32  # in a cache line
    PREFETCHED_LINES = 8  # of a node; the CPU foresees the rest

# A node of one of several columns.
cdef struct Visit:
    Container container
    int32_t index  # of the column, among those
    uint32_t first_row

# An entry of a row index: value << label_bits | the label of its column.
ctypedef fused Entry:
    int32_t
    int64_t


def decode(Forest forest, const int32_t[::1] columns, uint32_t[::1] rows, int64_t[::1] codes):
    """Write the rows and codes of `columns`, one column after another."""
    cdef Scan scan = Scan(forest, columns.shape[0])
    cdef int64_t held = 0
    with nogil:
        scan.start(&columns[0], columns.shape[0], 0, forest.keys, forest.keys)
        while scan.next():
            scan.read_wide_codes()
            memcpy(&rows[held], scan.batch.rows, 4 * scan.batch.count)
            memcpy(&codes[held], scan.wide, 8 * scan.batch.count)
            held += scan.batch.count


def sum_codes_by_column(Forest forest, uint64_t[::1] out):
    """Add each column's codes to `out`. This counts the ones in the slices, and reads no tree."""
    cdef int64_t bit, column
    cdef uint64_t ones
    with nogil:
        for bit in range(forest.bits):
            for column in range(out.shape[0]):
                ones = kernels().count_bits(
                    &forest.slices[bit * forest.stride],
                    forest.entry_starts[column],
                    forest.entry_starts[column + 1],
                )
                out[column] += ones << bit


def sum_by_column(
    Forest forest, const int32_t[::1] columns, const int64_t[::1] row_weights, int64_t[::1] out
):
    """Add to `out[i]` the weights of the rows in which `columns[i]` has a value."""
    cdef Scan scan = scan_by_key(forest, columns, slice(0, forest.keys))
    cdef const uint32_t* rows = scan.batch.rows
    cdef int64_t i, total
    with nogil:
        while scan.next():
            total = 0
            for i in range(scan.batch.count):
                total += row_weights[rows[i]]
            out[scan.index] += total


def sum_by_row(
    Forest forest, const int32_t[::1] columns, slice keys, const int64_t[::1] weights,
    bint with_codes, int64_t[::1] out
):
    """For each entry of `columns[i]` under `keys`, add `weights[i]` to its row of `out`.

    With `with_codes`, the entry's code is added too.
    """
    cdef Scan scan = scan_by_key(forest, columns, keys)
    cdef const uint32_t* rows = scan.batch.rows
    cdef int64_t* totals = &out[0]
    cdef int64_t i, weight
    with nogil:
        while scan.next():
            weight = weights[scan.index]
            if with_codes:
                scan.read_wide_codes()
                for i in range(scan.batch.count):
                    totals[rows[i]] += weight + scan.wide[i]
            else:
                for i in range(scan.batch.count):
                    totals[rows[i]] += weight


def balance_columns(
    Forest forest, const int32_t[::1] columns, const int64_t[::1] row_weights, double row_unit,
    const double[::1] targets, const double[::1] divisors, double column_unit,
    double[::1] column_weights, uint64_t[::1] row_totals, uint16_t[::1] buffer
):
    """Both sums of a `Balancer` for some columns, whose trees are decoded only once.

    Array containers are read where they lie, and the others are decoded into `buffer`, which needs
    room for all the columns' entries and SLACK more.
    `targets`, `divisors` and `column_weights` are indexed like `columns`. Each column's weight is
    added to its rows of `row_totals` in multiples of `column_unit`. Those totals are unsigned
    because they may wrap if that unit is too small, in which case the caller discards them.
    """
    cdef int64_t i, j, n_visits = 0, n_columns = columns.shape[0]
    for i in range(n_columns):
        n_visits += forest.node_starts[columns[i] + 1] - forest.node_starts[columns[i]]
    cdef uint8_t[::1] visit_memory = np.empty((n_visits + 1) * sizeof(Visit), np.uint8)
    cdef uint8_t[::1] tree_memory = np.empty(n_columns * sizeof(Tree), np.uint8)
    cdef int64_t[::1] sums = np.zeros(n_columns, np.int64), fixed = np.empty(n_columns, np.int64)
    cdef Visit* visits = <Visit*>&visit_memory[0]
    cdef uint16_t* unused = &buffer[0]
    cdef Container* node
    cdef const int64_t* weights
    cdef uint64_t* totals
    cdef int64_t total, weight
    cdef double units
    with nogil:
        plan_visits(forest, columns, <Tree*>&tree_memory[0], visits)
        for i in range(n_visits):
            prefetch_visit(&visits[min(i + LOOKAHEAD, n_visits - 1)])
            node = &visits[i].container
            if node.kind != ARRAY:
                unused += decode_to_array(node, unused)
            weights, total = &row_weights[visits[i].first_row], 0
            for j in range(node.count):
                total += weights[node.data[j]]
            sums[visits[i].index] += total

        for i in range(n_columns):
            column_weights[i] = (targets[i] - sums[i] * row_unit) / divisors[i]
            units = rint(column_weights[i] / column_unit)
            fixed[i] = <int64_t>units if fabs(units) < 2.0**63 else 0

        for i in range(n_visits):
            prefetch_visit(&visits[min(i + LOOKAHEAD, n_visits - 1)])
            node = &visits[i].container
            totals, weight = &row_totals[visits[i].first_row], fixed[visits[i].index]
            for j in range(node.count):
                totals[node.data[j]] += <uint64_t>weight


cdef void plan_visits(
    Forest forest, const int32_t[::1] columns, Tree* trees, Visit* visits
) noexcept nogil:
    """List the nodes of `columns` in order of key, so that the rows in use stay in cache."""
    cdef int64_t i, key
    for i in range(columns.shape[0]):
        trees[i] = forest.tree_at(columns[i])
    for key in range(forest.keys):
        for i in range(columns.shape[0]):
            if trees[i].node < trees[i].end and trees[i].node.key == key:
                visits[0] = Visit(container_at(&trees[i]), i, key * NODE_ROWS)
                visits += 1
                trees[i].node += 1


cdef inline void prefetch_visit(const Visit* visit) noexcept nogil:
    cdef int line
    for line in range(min(1 + visit.container.count // LINE_POSITIONS, PREFETCHED_LINES)):
        prefetch(visit.container.data + LINE_POSITIONS * line)


cdef inline int decode_to_array(Container* container, uint16_t* positions) noexcept nogil:
    """Make `container` an array that lies at `positions`. Returns its length."""
    cdef uint64_t scratch[NODE_WORDS]
    cdef Leaves leaves = expand(container, scratch)
    container.kind, container.data = ARRAY, positions
    return kernels().list_positions(&leaves, positions)


def index_by_row(
    Forest forest, const int32_t[::1] columns, slice keys, ValueTransform values,
    const int32_t[::1] labels, int label_bits, int64_t[::1] ends, Entry[::1] entries
):
    """Write each entry under `keys` at `entries[ends[row]]`, and advance that row's end."""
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
    const int64_t[::1] indptr, const Entry[::1] entries, int label_bits, slice rows,
    const int64_t[::1] by_label, int64_t[::1] out
):
    """For each of a row index's `rows`, write the sum of the weights of its entries' labels."""
    cdef int64_t row, at, total, first = rows.start, stop = rows.stop
    cdef Entry label_mask = (<Entry>1 << label_bits) - 1
    with nogil:
        for row in range(first, stop):
            total = 0
            for at in range(indptr[row], indptr[row + 1]):
                total += by_label[entries[at] & label_mask]
            out[row] = total


def scatter_by_row(
    const int64_t[::1] indptr, const Entry[::1] entries, int label_bits, slice rows,
    const int64_t[::1] by_row, int64_t[::1] out
):
    """For each of a row index's `rows`, add its weight to the totals of its entries' labels."""
    cdef int64_t row, at, weight, end, first = rows.start, stop = rows.stop
    cdef Entry label_mask = (<Entry>1 << label_bits) - 1
    cdef const Entry* labels = &entries[0]
    cdef int64_t* totals = &out[0]
    with nogil:
        for row in range(first, stop):
            weight, end = by_row[row], indptr[row + 1]
            for at in range(indptr[row], end):
                totals[labels[at] & label_mask] += weight
