"""Finding single entries in a forest, without decoding their columns.

An entry's *position* is its index in the packed slices. It is the column's offset plus the number
of ones that come before the entry's row in the column's presence tree.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from ptree.native._dispatch cimport LEAF_ROWS, NODE_ROWS, Leaves, kernels, popcount
from ptree.tree._algebra cimport count_shared
from ptree.tree._containers cimport ARRAY, BITSET, RUN, Container, Tree, container_at, leaves_of
from ptree.tree._forest cimport Forest, ValueTransform

cdef extern from *:
    ctypedef long long int128 "__int128"

cdef enum:
    ABSENT = -1


# Looks rows up in one column, in ascending order. Each search resumes where the last one ended.
cdef struct Finder:
    Tree tree  # the nodes that are not yet passed
    int64_t node_position  # of the first entry under `tree.node`
    int passed  # the array elements, runs or bits of mixed leaves that are passed in that node
    int ones  # in those runs or bits


cdef inline Finder finder_of(Forest forest, int64_t column) noexcept nogil:
    return Finder(forest.tree_at(column), forest.entry_starts[column], 0, 0)


cdef inline int64_t find(Finder* finder, int64_t row) noexcept nogil:
    """The position of the entry in `row`, or ABSENT."""
    cdef Tree* tree = &finder.tree
    cdef int64_t key = row // NODE_ROWS
    cdef int before, offset = row % NODE_ROWS
    while tree.node < tree.end and tree.node.key < key:
        finder.node_position += tree.node.count
        finder.passed = finder.ones = 0
        tree.node += 1
    if tree.node == tree.end or tree.node.key > key:
        return ABSENT
    cdef Container container = container_at(tree)
    if container.kind == ARRAY:
        before = find_in_array(finder, &container, offset)
    elif container.kind == RUN:
        before = find_in_runs(finder, &container, offset)
    elif container.kind == BITSET:
        before = find_in_bitset(finder, &container, offset)
    else:
        before = offset  # a full node
    return ABSENT if before == ABSENT else finder.node_position + before


# These three return the number of ones before `offset` in a node, or ABSENT if that bit is 0.

cdef inline int find_in_array(Finder* finder, const Container* array, int offset) noexcept nogil:
    cdef int half, at = finder.passed, left = array.count - at
    while left > 1:
        half = left // 2
        at += half * (array.data[at + half] <= offset)  # a branch here would be mispredicted
        left -= half
    finder.passed = at
    return at if array.data[at] == offset else ABSENT


cdef inline int find_in_runs(Finder* finder, const Container* runs, int offset) noexcept nogil:
    cdef const uint16_t* run = runs.data + 1 + 2 * finder.passed  # its start, then its end
    cdef const uint16_t* end = runs.data + 1 + runs.data[0]
    while run < end and run[1] <= offset:
        finder.ones += run[1] - run[0]
        finder.passed += 1
        run += 2
    return finder.ones + offset - run[0] if run < end and run[0] <= offset else ABSENT


cdef inline int find_in_bitset(Finder* finder, const Container* bitset, int offset) noexcept nogil:
    cdef Leaves leaves = leaves_of(bitset)
    cdef const uint8_t* bits = <const uint8_t*>leaves.words
    cdef uint64_t leaf = <uint64_t>1 << offset // LEAF_ROWS
    cdef int stop = LEAF_ROWS * popcount(leaves.mixed & (leaf - 1))
    cdef int in_full_leaves = LEAF_ROWS * popcount(leaves.full & (leaf - 1)) if leaves.full else 0
    if leaves.full & leaf:
        in_full_leaves += offset % LEAF_ROWS
    else:
        stop += offset % LEAF_ROWS
        if not (leaves.mixed & leaf and bits[stop // 8] >> stop % 8 & 1):
            return ABSENT
    finder.ones += kernels().count_bits(bits, finder.passed, stop)
    finder.passed = stop
    return finder.ones + in_full_leaves


cdef inline int64_t code_at(Forest forest, int64_t position) noexcept nogil:
    cdef int64_t bit, code = 0
    for bit in range(forest.bits):
        code |= <int64_t>(
            forest.slices[bit * forest.stride + (position >> 3)] >> (position & 7) & 1
        ) << bit
    return code


def find_positions(
    Forest forest, const int64_t[::1] rows, const int64_t[::1] columns, int64_t[::1] out
):
    """Write the position of each entry, or -1 if it is missing or out of range.

    The queries may be in any order, but are answered fastest when sorted by column and then row.
    """
    cdef int64_t i, column = ABSENT, row = 0, n_columns = forest.entry_starts.shape[0] - 1
    cdef Finder finder
    with nogil:
        for i in range(rows.shape[0]):
            if not (0 <= columns[i] < n_columns and 0 <= rows[i] < forest.size):
                out[i] = ABSENT
                continue
            if columns[i] != column or rows[i] < row:
                finder = finder_of(forest, columns[i])
            column, row = columns[i], rows[i]
            out[i] = find(&finder, row)


def read_codes(Forest forest, const int64_t[::1] positions, int64_t[::1] out):
    """Write the code at each position from `find_positions`, or 0 where that is -1."""
    cdef int64_t i
    with nogil:
        for i in range(positions.shape[0]):
            out[i] = 0 if positions[i] == ABSENT else code_at(forest, positions[i])


def sum_pair(Forest forest, ValueTransform values, int64_t i, int64_t j, const int64_t[::1] rows):
    """The sums x, y, xx, yy and xy of columns i and j over ascending `rows`, which both have."""
    cdef Finder in_i = finder_of(forest, i), in_j = finder_of(forest, j)
    cdef int128 sum_x = 0, sum_y = 0, sum_xx = 0, sum_yy = 0, sum_xy = 0
    cdef int64_t at, x, y, offset
    with nogil:
        for at in range(rows.shape[0]):
            offset = values.row_offsets[rows[at]] if values.has_row_offsets else 0
            x = values.scale * code_at(forest, find(&in_i, rows[at])) + values.shifts[i] - offset
            y = values.scale * code_at(forest, find(&in_j, rows[at])) + values.shifts[j] - offset
            sum_x += x
            sum_y += y
            sum_xx += <int128>x * x
            sum_yy += <int128>y * y
            sum_xy += <int128>x * y
    return to_int(sum_x), to_int(sum_y), to_int(sum_xx), to_int(sum_yy), to_int(sum_xy)


cdef object to_int(int128 value):
    cdef object high = <int64_t>(value >> 64), low = <uint64_t>value
    return (high << 64) + low


def count_shared_rows(Forest forest, int64_t column, const int64_t[::1] others, int32_t[::1] out):
    """Write the number of rows that `column` shares with each of the `others`."""
    cdef Tree trees[2]
    cdef int64_t at, count = forest.entry_starts.shape[0] - 1
    with nogil:
        for at in range(others.shape[0]):
            if not (0 <= column < count and 0 <= others[at] < count):
                raise IndexError("a column is out of range")
            trees[0], trees[1] = forest.tree_at(column), forest.tree_at(others[at])
            out[at] = count_shared(trees, 2)
