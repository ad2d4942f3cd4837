"""The containers that hold a node's bits: choosing a kind, writing it, and reading it back.

_containers.pxd describes the layout of each kind.
"""

cimport cython
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memmove, memset

from ptree.native._dispatch cimport (
    FANOUT, LEAF_WORDS, NODE_ROWS, NODE_WORDS, OR, SLACK, Survey, kernels, lowest_bit,
    popcount,
)

import numpy as np

from ptree._util.arrays import aligned_empty

cdef enum:
    LEAF_SIZE = 32  # the payload words in a leaf, which is also one cache line
    LINE_BYTES = 2 * LEAF_SIZE
    MAX_BITSET = MASK_WORDS + FANOUT * LEAF_SIZE  # no other container is chosen if it is larger

# A bitset is several times quicker to count than an array, so it may be this many times larger.
cdef double BITSET_ALLOWANCE = 1.4


cdef inline int choose_kind(int count, int edges, int mixed, double allowance) noexcept nogil:
    """Choose the container for a node with these numbers of ones, run edges and mixed leaves."""
    if count == NODE_ROWS:
        return FULL
    if MASK_WORDS + LEAF_SIZE * mixed <= allowance * min(count, edges + 1):
        return BITSET
    return ARRAY if count <= edges + 1 else RUN


cdef inline int64_t stored_size(const Container* container) noexcept nogil:
    """Return the number of payload words that a container takes."""
    if container.kind == BITSET:
        return MASK_WORDS + LEAF_SIZE * popcount(leaves_of(container).mixed)
    if container.kind == RUN:
        return 1 + container.data[0]
    return container.count if container.kind == ARRAY else 0


cdef inline void clear_range(uint64_t* words, int start, int end) noexcept nogil:
    cdef int first = start // 64, last = (end - 1) // 64
    cdef uint64_t head = ~(<uint64_t>0) << (start % 64), tail = ~(<uint64_t>0) >> (-end & 63)
    if start >= end:
        return
    if first == last:
        words[first] &= ~(head & tail)
    else:
        words[first] &= ~head
        memset(words + first + 1, 0, 8 * (last - first - 1))
        words[last] &= ~tail


cdef void clear_gaps(const uint16_t* edges, int n_edges, uint64_t* words) noexcept nogil:
    """AND a node's uncompressed bits with the runs that have these edges, in place."""
    cdef int run, start = 0
    for run in range(n_edges // 2):
        clear_range(words, start, edges[2 * run])
        start = edges[2 * run + 1]
    clear_range(words, start, NODE_ROWS)


cdef Leaves expand(const Container* container, uint64_t* scratch) noexcept nogil:
    """View any container as leaves, decompressing into `scratch` (NODE_WORDS long) if need be."""
    if container.kind == BITSET:
        return leaves_of(container)
    if container.kind == FULL:
        return Leaves(~(<uint64_t>0), 0, scratch)
    if container.kind == ARRAY:
        kernels().set_positions(container.data, container.count, scratch)
    else:
        memset(scratch, 0xff, 8 * NODE_WORDS)
        clear_gaps(container.data + 1, container.data[0], scratch)
    return plain_leaves(scratch)


cdef int list_rows(const Tree* tree, uint32_t* rows) noexcept nogil:
    """Write the row numbers of the ones in the cursor's node, and return how many there are."""
    cdef uint64_t scratch[NODE_WORDS]
    cdef Container container = container_at(tree)
    cdef uint32_t first_row = tree.node.key * NODE_ROWS
    cdef Leaves leaves
    if container.kind == ARRAY:
        kernels().widen_rows(container.data, container.count, first_row, rows)
        return container.count
    leaves = expand(&container, scratch)
    return kernels().list_rows(&leaves, first_row, rows)


cdef bint is_ascending(const uint16_t* values, int count, int limit) noexcept nogil:
    cdef int i, is_unsorted = 0
    for i in range(1, count):
        is_unsorted |= values[i] <= values[i - 1]
    return count > 0 and not is_unsorted and values[count - 1] <= limit


cdef bint is_well_formed(
    Tree tree, int64_t payload_size, int64_t size, uint32_t* scratch
) noexcept nogil:
    """Return whether an untrusted tree is safe to use. `scratch` is NODE_ROWS + SLACK long."""
    cdef int key = -1
    cdef int64_t room
    cdef Container container
    while tree.node < tree.end:
        room = payload_size - (tree.node.kind_and_offset & OFFSET_MASK)
        if tree.node.key <= key or tree.node.count == 0 or room < 0:
            return False
        key = tree.node.key
        container = container_at(&tree)
        # The payload is followed by SLACK, so a header can be read before it is known to fit.
        if stored_size(&container) > room:
            return False
        if container.kind == ARRAY and not (
            container.count <= MAX_ARRAY
            and is_ascending(container.data, container.count, NODE_ROWS - 1)
        ):
            return False
        if container.kind == RUN and not (
            container.data[0] % 2 == 0
            and is_ascending(container.data + 1, container.data[0], NODE_ROWS)
        ):
            return False
        if container.kind == BITSET and (
            <size_t>container.data % 8 or leaves_of(&container).full & leaves_of(&container).mixed
        ):
            return False
        if list_rows(&tree, scratch) != container.count or scratch[container.count - 1] >= size:
            return False
        tree.node += 1
    return True


cdef void* resize(void* block, int64_t size) except NULL nogil:
    block = realloc(block, max(size, 1))
    if block == NULL:
        with gil:
            raise MemoryError()
    return block


cdef inline uint16_t* first_line(char* allocation) noexcept nogil:
    return <uint16_t*>(allocation + (-<size_t>allocation & (LINE_BYTES - 1)))


cdef inline int64_t bitset_start(int64_t payload_size) noexcept nogil:
    """A bitset is padded so that its leaves, which follow the masks, start a cache line."""
    return payload_size + (-(payload_size + MASK_WORDS) & (LEAF_SIZE - 1))


@cython.final
cdef class Writer:
    """Builds a tree from nodes given in key order, choosing the best container for each.

    The caller fills `words` with a node's bits and calls `put_words`, or passes the node in another
    form to another `put` method. To write several trees one after another, set `tree_start` to
    `payload_size` before each.
    """

    def __cinit__(self, double allowance=BITSET_ALLOWANCE):
        self.allowance = allowance
        self.words = <uint64_t*>calloc(NODE_WORDS, 8)
        if self.words == NULL:
            raise MemoryError()

    def __dealloc__(self):
        free(self.nodes)
        free(self.allocation)
        free(self.words)

    cdef int reserve(self, int64_t size) except -1 nogil:
        """Make room for a payload of `size` words, and for the SLACK after it."""
        if size + SLACK <= self.payload_capacity:
            return 0
        cdef int64_t offset = <char*>self.payload - self.allocation
        cdef int64_t capacity = max(size + SLACK, 2 * self.payload_capacity)
        self.allocation = <char*>resize(self.allocation, 2 * capacity + LINE_BYTES)
        self.payload, self.payload_capacity = first_line(self.allocation), capacity
        if <char*>self.payload != self.allocation + offset:
            memmove(self.payload, self.allocation + offset, 2 * self.payload_size)
        return 0

    cdef uint16_t* put(self, int key, int kind, int count, int64_t size) except NULL nogil:
        """Add a node, and return where to write its container, which is `size` words long."""
        cdef int64_t start = self.payload_size
        if kind == BITSET:
            start = bitset_start(start)
        if self.node_count == self.node_capacity:
            self.nodes = <Node*>resize(self.nodes, (2 * self.node_capacity + 64) * sizeof(Node))
            self.node_capacity = 2 * self.node_capacity + 64
        if start + size + SLACK > self.payload_capacity:
            self.reserve(start + size)
        if start > self.payload_size:
            memset(self.payload + self.payload_size, 0, 2 * (start - self.payload_size))
        self.nodes[self.node_count] = Node(
            key, count, <uint32_t>kind << KIND_SHIFT | (start - self.tree_start)
        )
        self.node_count += 1
        self.payload_size = start + size
        return self.payload + start

    cdef int put_container(self, int key, const Container* container) except -1 nogil:
        cdef int64_t size = stored_size(container)
        memcpy(self.put(key, container.kind, container.count, size), container.data, 2 * size)
        return 0

    cdef int put_combined(
        self, int key, int operation, const Leaves* a, const Leaves* b, double allowance
    ) except -1 nogil:
        """Add the AND, OR or XOR of two nodes. It is written in place as a bitset, on trial."""
        cdef uint16_t listed[MAX_BITSET + SLACK]
        cdef Survey survey
        cdef int64_t start = bitset_start(self.payload_size) + MASK_WORDS
        self.reserve(start + FANOUT * LEAF_SIZE)
        kernels().combine_leaves(operation, a, b, <uint64_t*>(self.payload + start), &survey)
        if survey.count == 0:
            return 0
        cdef int mixed = popcount(survey.mixed)
        cdef int kind = choose_kind(survey.count, survey.edges, mixed, allowance)
        cdef Leaves leaves = Leaves(survey.full, survey.mixed, <uint64_t*>(self.payload + start))
        cdef Container container = Container(kind, survey.count, &listed[0])
        cdef uint16_t* masks
        if kind == BITSET:
            masks = self.put(key, BITSET, survey.count, MASK_WORDS + LEAF_SIZE * mixed)
            memcpy(masks, &survey.full, 8)
            memcpy(masks + 4, &survey.mixed, 8)
            return 0
        if kind != FULL:
            kernels().list_sparse(&leaves, kind == RUN, &listed[kind == RUN])
        if kind == RUN:
            listed[0] = survey.edges
        return self.put_container(key, &container)

    cdef int put_words(self, int key) except -1 nogil:
        cdef Leaves leaves = plain_leaves(self.words)
        return self.put_combined(key, OR, &leaves, &leaves, self.allowance)

    cdef int put_block(self, int key, const Block* block) except -1 nogil:
        cdef uint64_t dead = ~block.live  # these leaves are empty, but their words are undefined
        memcpy(self.words, block.words, 8 * NODE_WORDS)
        while dead:
            memset(self.words + LEAF_WORDS * lowest_bit(dead), 0, 8 * LEAF_WORDS)
            dead &= dead - 1
        return self.put_words(key)

    cdef int put_positions(self, int key, const uint16_t* positions, int count) except -1 nogil:
        """Add a node from the sorted positions of its ones, which SLACK spare ones follow."""
        cdef int runs, leaves
        if count == 0:
            return 0
        if count <= MAX_ARRAY:
            kernels().survey_array(positions, count, &runs, &leaves)
            if choose_kind(count, 2 * runs, leaves, self.allowance) == ARRAY:
                memcpy(self.put(key, ARRAY, count, count), positions, 2 * count)
                return 0
        kernels().set_positions(positions, count, self.words)
        return self.put_words(key)

    cdef int put_edges(self, int key, const uint16_t* edges, int n_edges) except -1 nogil:
        """Add a node from the starts and ends of its runs, which neither touch nor are empty.

        SLACK spare elements must follow them.
        """
        cdef uint16_t* out
        cdef int run, position, unused, leaves = FANOUT
        if n_edges == 0:
            return 0
        cdef int count = ones_between(edges, n_edges)
        # Only the leaves with edges can be mixed. A few edges take less room than any one leaf.
        if n_edges > LEAF_SIZE:
            kernels().survey_array(edges, n_edges, &unused, &leaves)
        cdef int kind = choose_kind(count, n_edges, leaves, self.allowance)
        if kind == BITSET:
            memset(self.words, 0xff, 8 * NODE_WORDS)
            clear_gaps(edges, n_edges, self.words)
            return self.put_words(key)
        if kind == RUN:
            out = self.put(key, RUN, count, 1 + n_edges)
            out[0] = n_edges
            memcpy(out + 1, edges, 2 * n_edges)
        elif kind == ARRAY:
            out = self.put(key, ARRAY, count, count)
            for run in range(n_edges // 2):
                for position in range(edges[2 * run], edges[2 * run + 1]):
                    out[0] = position
                    out += 1
        else:
            self.put(key, FULL, NODE_ROWS, 0)
        return 0

    cdef int put_rows(self, const uint32_t* rows, int64_t count) except -1 nogil:
        """Add a whole tree from its row numbers, which must be distinct and sorted ascending."""
        cdef uint16_t positions[NODE_ROWS + SLACK]
        cdef const uint32_t* end = rows + count
        cdef uint32_t key
        cdef int filled
        while rows < end:
            key = rows[0] // NODE_ROWS
            filled = 0
            while rows < end and rows[0] // NODE_ROWS == key:
                positions[filled] = rows[0] % NODE_ROWS
                filled += 1
                rows += 1
            self.put_positions(key, positions, filled)
        return 0

    cdef int close(self) except -1:
        """Give back the spare memory, so that a tree can keep this writer's nodes and payload."""
        cdef char* fitted
        self.reserve(self.payload_size)
        # Copying, unlike shrinking, keeps the alignment and leaves a block that malloc can reuse.
        if self.payload_capacity > self.payload_size + self.payload_size // 8 + 2 * SLACK:
            self.payload_capacity = self.payload_size + SLACK
            fitted = <char*>resize(NULL, 2 * self.payload_capacity + LINE_BYTES)
            memcpy(first_line(fitted), self.payload, 2 * self.payload_size)
            free(self.allocation)
            self.allocation, self.payload = fitted, first_line(fitted)
        memset(self.payload + self.payload_size, 0, 2 * SLACK)
        self.nodes = <Node*>resize(self.nodes, self.node_count * sizeof(Node))
        self.node_capacity = self.node_count
        free(self.words)
        self.words = NULL
        return 0


cdef tuple finish(writers):
    """Concatenate the output of several Writers into an array of nodes and a payload.

    The payload starts a cache line and ends with SLACK spare words.
    """
    cdef Writer writer
    cdef int64_t at, node_count = 0, start = 0
    for writer in writers:
        start += -start & (LEAF_SIZE - 1)
        start += writer.payload_size
        node_count += writer.node_count
    nodes = np.empty(node_count, np.uint64)
    payload = aligned_empty(start + SLACK, np.uint16)
    cdef uint64_t[::1] node_view = nodes
    cdef uint16_t[::1] payload_view = payload
    cdef Node* node = <Node*>&node_view[0]
    start = 0
    for writer in writers:
        start += -start & (LEAF_SIZE - 1)
        for at in range(writer.node_count):
            node[0] = writer.nodes[at]
            node.kind_and_offset += start
            node += 1
        if writer.node_count:
            memcpy(&payload_view[start], writer.payload, 2 * writer.payload_size)
        start += writer.payload_size
        memset(&payload_view[start], 0, 2 * SLACK)
    return nodes, payload
