"""Many sparse columns in a few flat arrays, and the scan that every pass over them uses.

Each column has a presence tree, which marks the rows in which it has a value. Such a row is an
*entry*. The bit slices of the values' codes are packed: they have one bit for each entry, column
after column, and none for the absent rows.
"""

cimport cython
from libc.stdint cimport uint32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from ptree.native._dispatch cimport FANOUT, NODE_ROWS, SLACK, kernels, prefetch
from ptree.tree._containers cimport Container, Node, Writer, container_at, finish, list_rows
from ptree.tree._ptree cimport wrap

import numpy as np

from ptree.tree._packing import check_trees

cdef enum:
    PIECE_BITS = 24  # a wide code is unpacked in pieces of this many bits
    LOOK_AHEAD = 8  # how many columns ahead `start` prefetches
    SHORT_BATCH = 32  # rows
    MAX_SPAN = 8  # keys
    LINE_WORDS = 32  # the payload words in a cache line

ARRAY_SLACK = SLACK  # elements that a kernel may read or write past the end of an array
SLICE_SLACK = 16  # bytes that unpacking may read past a slice's last entry


def write_trees(const int64_t[::1] indptr, const uint32_t[::1] rows):
    """Build a presence tree from `rows[indptr[c]:indptr[c + 1]]` for each column c.

    Returns each tree's number of nodes, each tree's number of payload words, and then the nodes
    and the payload of all the trees.
    """
    sizes = np.empty((2, indptr.shape[0] - 1), np.int64)
    cdef int64_t[:, ::1] size = sizes
    cdef Writer writer = Writer()
    cdef int64_t column, at, nodes_before, is_unsorted = 0
    with nogil:
        for column in range(indptr.shape[0] - 1):
            for at in range(indptr[column] + 1, indptr[column + 1]):
                is_unsorted |= rows[at] <= rows[at - 1]
            if is_unsorted:
                break
            writer.tree_start, nodes_before = writer.payload_size, writer.node_count
            writer.put_rows(&rows[indptr[column]], indptr[column + 1] - indptr[column])
            size[0, column] = writer.node_count - nodes_before
            size[1, column] = writer.payload_size - writer.tree_start
    if is_unsorted:
        raise ValueError("rows must rise within each column")
    nodes, payload = finish([writer])
    # Pad to whole cache lines, so that the leaves stay aligned when payloads are concatenated.
    payload = np.pad(payload, (0, -len(payload) & (LINE_WORDS - 1)))
    sizes[1, sizes.shape[1] - 1] += len(payload) - writer.payload_size
    return sizes[0], sizes[1], nodes, payload


@cython.final
cdef class Forest:
    """Columns of `size` rows, whose codes have `bits` bits.

    `arrays` holds the presence trees, as `_packing` lays them out, and the packed `slices`. `keys`
    is the number of nodes that it takes to cover the rows.
    """

    def __init__(self, size, bits, arrays):
        self.size, self.bits, self.arrays = size, bits, arrays
        self.keys = (size + NODE_ROWS - 1) // NODE_ROWS
        self.node_starts, self.nodes = arrays["node_starts"], arrays["nodes"]
        self.payload_starts, self.payload = arrays["payload_starts"], arrays["payload"]
        self.entry_starts, self.slices = arrays["entry_starts"], arrays["slices"]
        self.stride = self.slices.shape[0] // max(bits, 1)

    def __reduce__(self):
        return Forest, (self.size, self.bits, self.arrays)

    cdef Tree tree_at(self, int64_t column) noexcept nogil:
        return Tree(
            <const Node*>&self.nodes[self.node_starts[column]],
            <const Node*>&self.nodes[self.node_starts[column + 1]],
            &self.payload[self.payload_starts[column]],
        )

    cdef int64_t count_at(self, int64_t column) noexcept nogil:
        return self.entry_starts[column + 1] - self.entry_starts[column]

    def tree(self, int64_t column):
        """Return a column's presence tree, which shares the forest's memory."""
        nodes = slice(self.node_starts[column], self.node_starts[column + 1])
        payload = slice(self.payload_starts[column], self.payload_starts[column + 1] + SLACK)
        return wrap(self.size, self.arrays["nodes"][nodes], self.arrays["payload"][payload])

    def check(self):
        """Raise ValueError unless the arrays, which may come from a file, are safe to scan."""
        max_entries = 8 * (self.stride - SLICE_SLACK) if self.bits else None
        check_trees(self.size, self.arrays, max_entries)


@cython.final
cdef class ValueTransform:
    """How a scan turns codes into values: `scale * code + shifts[column] - row_offsets[row]`.

    No value may exceed `bound` in magnitude. If `bound` is below 2^14, the row offsets must fit in
    16 bits.
    """

    def __init__(self, scale, shifts, row_offsets, bound):
        self.scale, self.shifts, self.bound = scale, shifts, bound
        self.has_row_offsets = row_offsets is not None
        if self.has_row_offsets:
            self.row_offsets = row_offsets
            self.narrow_offsets = np.append(row_offsets.astype(np.int16), np.int16(0))


@cython.final
cdef class Scan:
    """Decodes columns in batches of rows: `span` keys of each column in turn, then the next span.

    Call `start`, and then `next` until it returns false. After each `next`, `batch.rows` holds row
    numbers of `columns[index]`. `read_codes` and `read_values` then fill `batch.values` (32 bits),
    and their wide forms fill `wide` (64 bits).
    """

    def __cinit__(self, Forest forest, int64_t max_columns):
        self.forest = forest
        cdef int64_t row_bytes = sizeof(int64_t) + sizeof(uint32_t) + sizeof(int32_t)
        self.wide = <int64_t*>malloc(row_bytes * BATCH_CAPACITY + max_columns * sizeof(Cursor))
        if self.wide == NULL:
            raise MemoryError()
        self.batch.rows = <uint32_t*>(self.wide + BATCH_CAPACITY)
        self.batch.values = <int32_t*>(self.batch.rows + BATCH_CAPACITY)
        self.cursors = <Cursor*>(self.batch.values + BATCH_CAPACITY)

    def __dealloc__(self):
        free(self.wide)

    cdef void start(
        self, const int32_t* columns, int64_t count, int64_t first_key, int64_t stop_key,
        int64_t span
    ) noexcept nogil:
        cdef Cursor* cursor
        cdef int64_t i
        self.columns, self.count, self.stop_key, self.span = columns, count, stop_key, span
        self.index, self.step_end = 0, min(first_key + span, stop_key)
        for i in range(count):
            if i + LOOK_AHEAD < count:
                prefetch(&self.forest.nodes[self.forest.node_starts[columns[i + LOOK_AHEAD]]])
            cursor = &self.cursors[i]
            cursor.tree = self.forest.tree_at(columns[i])
            cursor.entry = self.forest.entry_starts[columns[i]]
            while cursor.tree.node < cursor.tree.end and cursor.tree.node.key < first_key:
                cursor.entry += cursor.tree.node.count
                cursor.tree.node += 1

    cdef bint next(self) noexcept nogil:
        cdef Tree* tree
        cdef int64_t filled = 0
        while True:
            while self.index < self.count:
                tree = &self.cursors[self.index].tree
                while (
                    tree.node < tree.end and tree.node.key < self.step_end and filled < BATCH_ROWS
                ):
                    filled += list_rows(tree, self.batch.rows + filled)
                    tree.node += 1
                if filled:
                    if self.index + 2 < self.count:
                        prefetch_node(self, &self.cursors[self.index + 1])
                        prefetch(self.cursors[self.index + 2].tree.node)
                    self.batch.count = filled
                    self.cursors[self.index].entry += filled
                    return True
                self.index += 1
            if self.step_end >= self.stop_key:
                return False
            self.index, self.step_end = 0, min(self.step_end + self.span, self.stop_key)

    cdef void read_codes(self) noexcept nogil:
        unpack(self, 0, self.forest.bits)

    cdef void read_values(self, ValueTransform values) noexcept nogil:
        self.read_codes()
        kernels().center(
            &self.batch,
            values.scale,
            values.shifts[self.columns[self.index]],
            &values.narrow_offsets[0] if values.has_row_offsets else NULL,
        )

    cdef void read_wide_codes(self) noexcept nogil:
        cdef int64_t i, low = 0, count = self.batch.count
        cdef int64_t* wide = self.wide
        cdef const int32_t* piece = self.batch.values
        if not self.forest.bits:
            memset(wide, 0, count * sizeof(int64_t))
            return
        unpack(self, 0, min(self.forest.bits, PIECE_BITS))
        for i in range(count):
            wide[i] = piece[i]
        while low + PIECE_BITS < self.forest.bits:
            low += PIECE_BITS
            unpack(self, low, min(self.forest.bits - low, PIECE_BITS))
            for i in range(count):
                wide[i] |= <int64_t>(<uint64_t>piece[i] << low)

    cdef void read_wide_values(self, ValueTransform values) noexcept nogil:
        cdef int64_t i, count = self.batch.count
        cdef int64_t scale = values.scale, shift = values.shifts[self.columns[self.index]]
        cdef int64_t* wide = self.wide
        self.read_wide_codes()
        for i in range(count):
            wide[i] = scale * wide[i] + shift
        if values.has_row_offsets:
            for i in range(count):
                wide[i] -= values.row_offsets[self.batch.rows[i]]


cdef inline void prefetch_node(Scan scan, const Cursor* cursor) noexcept nogil:
    """Prefetch a column's next node and slices: the CPU cannot predict a jump between columns."""
    if cursor.tree.node == cursor.tree.end:
        return
    cdef Container container = container_at(&cursor.tree)
    cdef int64_t bit, line
    for line in range(min(2 + container.count // LINE_WORDS, FANOUT + 1)):
        prefetch(container.data + LINE_WORDS * line)
    for bit in range(scan.bits_read):
        for line in range(2 + container.count // 512):
            prefetch(&scan.forest.slices[bit * scan.forest.stride + cursor.entry // 8 + 64 * line])


cdef inline void unpack(Scan scan, int64_t low, int bits) noexcept nogil:
    """Fill `batch.values` with `bits` bits of each code in the batch, from bit `low` up."""
    scan.bits_read = low + bits
    kernels().unpack_codes(
        &scan.forest.slices[low * scan.forest.stride],
        scan.forest.stride,
        bits,
        scan.cursors[scan.index].entry - scan.batch.count,
        scan.batch.count,
        scan.batch.values,
    )


cdef Scan scan_by_key(Forest forest, const int32_t[::1] columns, slice keys):
    """Start a scan of few keys at a time, so that the caller's data for each row stays in cache."""
    cdef Scan scan = Scan(forest, columns.shape[0])
    cdef int64_t i, n_entries = 1
    for i in range(columns.shape[0]):
        n_entries += forest.count_at(columns[i])
    # Nearly empty columns take several keys at a time, because each batch has a fixed cost.
    cdef int64_t span = min(1 + SHORT_BATCH * columns.shape[0] * forest.keys // n_entries, MAX_SPAN)
    scan.start(&columns[0], columns.shape[0], keys.start, keys.stop, span)
    return scan
