"""The containers that hold a node's bits: choosing a kind, writing it, and reading it back.

_containers.pxd describes the layout of each kind.
"""

cimport cython
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from ptree.native._dispatch cimport LEAF_ROWS, LEAF_WORDS, Survey, kernels, lowest_bit, popcount

import numpy as np

from ptree._util.arrays import aligned_empty

cdef enum:
    LEAF_SIZE = 32  # the payload words in a leaf, which is also one cache line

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


cdef void clear_gaps(const Container* runs, uint64_t* words) noexcept nogil:
    """AND a node's uncompressed bits with a run container, in place."""
    cdef int run, start = 0
    for run in range(runs.data[0] // 2):
        clear_range(words, start, runs.data[1 + 2 * run])
        start = runs.data[2 + 2 * run]
    clear_range(words, start, NODE_ROWS)


cdef void set_positions(const uint16_t* positions, int count, uint64_t* words) noexcept nogil:
    cdef int i
    memset(words, 0, 8 * NODE_WORDS)
    for i in range(count):
        (<uint8_t*>words)[positions[i] // 8] |= 1 << (positions[i] % 8)


cdef Leaves expand(const Container* container, uint64_t* scratch) noexcept nogil:
    """View any container as leaves, decompressing into `scratch` (NODE_WORDS long) if need be."""
    if container.kind == BITSET:
        return leaves_of(container)
    if container.kind == ARRAY:
        set_positions(container.data, container.count, scratch)
    else:
        memset(scratch, 0xff, 8 * NODE_WORDS)
        if container.kind == RUN:
            clear_gaps(container, scratch)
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


cdef void* grow(void* block, int64_t size) except NULL nogil:
    block = realloc(block, size)
    if block == NULL:
        with gil:
            raise MemoryError()
    return block


@cython.final
cdef class Writer:
    """Builds a tree from nodes given in key order, choosing the best container for each.

    The caller fills `words` with a node's bits and calls `put_words`, or fills `positions` with
    the positions of its ones and calls `put_positions`. To write several trees one after another,
    set `tree_start` to `payload_size` before each.
    """

    def __cinit__(self, double allowance=BITSET_ALLOWANCE):
        self.allowance = allowance
        self.words = &self.padded_words[8]  # the kernel `survey` reads a zero before these words

    def __dealloc__(self):
        free(self.nodes)
        free(self.payload)

    cdef uint16_t* put(self, int key, int kind, int count, int64_t size) except NULL nogil:
        """Add a node, and return where to write its container, which is `size` words long."""
        # A bitset is padded so that its leaves, which follow the masks, start a cache line.
        cdef int64_t padding = -(self.payload_size + MASK_WORDS) & (LEAF_SIZE - 1)
        cdef int64_t start = self.payload_size + (padding if kind == BITSET else 0)
        if self.node_count == self.node_capacity:
            self.nodes = <Node*>grow(self.nodes, (2 * self.node_capacity + 64) * sizeof(Node))
            self.node_capacity = 2 * self.node_capacity + 64
        if start + size >= self.payload_capacity:
            self.payload = <uint16_t*>grow(self.payload, 4 * (start + size + SLACK))
            self.payload_capacity = 2 * (start + size + SLACK)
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

    cdef int put_words(self, int key) except -1 nogil:
        cdef Survey survey
        cdef uint16_t* out
        cdef uint64_t bits, remaining
        cdef int word, kind, mixed
        kernels().survey(self.words, &survey)
        if survey.count == 0:
            return 0
        mixed = popcount(survey.mixed)
        kind = choose_kind(survey.count, survey.edges, mixed, self.allowance)
        if kind == FULL:
            self.put(key, FULL, NODE_ROWS, 0)
        elif kind == BITSET:
            out = self.put(key, BITSET, survey.count, MASK_WORDS + LEAF_SIZE * mixed)
            memcpy(out, &survey.full, 8)
            memcpy(out + 4, &survey.mixed, 8)
            out += MASK_WORDS
            remaining = survey.mixed
            while remaining:
                memcpy(out, self.words + LEAF_WORDS * lowest_bit(remaining), 2 * LEAF_SIZE)
                out += LEAF_SIZE
                remaining &= remaining - 1
        else:
            out = self.put(
                key, kind, survey.count, survey.count if kind == ARRAY else 1 + survey.edges
            )
            if kind == RUN:
                out[0] = survey.edges
                out[survey.edges] = NODE_ROWS  # overwritten unless the last run ends there
                out += 1
            for word in range(NODE_WORDS):
                bits = self.words[word]
                if kind == RUN:  # an edge is a bit that differs from the one before it
                    bits ^= bits << 1 | self.words[word - 1] >> 63
                while bits:
                    out[0] = 64 * word + lowest_bit(bits)
                    out += 1
                    bits &= bits - 1
        return 0

    cdef int put_block(self, int key, const Block* block) except -1 nogil:
        cdef uint64_t dead = ~block.live  # these leaves are empty, but their words are undefined
        memcpy(self.words, block.words, 8 * NODE_WORDS)
        while dead:
            memset(self.words + LEAF_WORDS * lowest_bit(dead), 0, 8 * LEAF_WORDS)
            dead &= dead - 1
        return self.put_words(key)

    cdef int put_positions(self, int key, int count) except -1 nogil:
        cdef const uint16_t* at = self.positions
        cdef int i, runs = 1, leaves = 1
        if count == 0:
            return 0
        if count <= MAX_ARRAY:
            for i in range(1, count):
                runs += at[i] != at[i - 1] + 1
                leaves += (at[i] ^ at[i - 1]) >= LEAF_ROWS
            if choose_kind(count, 2 * runs, leaves, self.allowance) == ARRAY:
                memcpy(self.put(key, ARRAY, count, count), at, 2 * count)
                return 0
        set_positions(at, count, self.words)
        return self.put_words(key)

    cdef int put_rows(self, const uint32_t* rows, int64_t count) except -1 nogil:
        """Add a whole tree from its row numbers, which must be distinct and sorted ascending."""
        cdef const uint32_t* end = rows + count
        cdef uint32_t key
        cdef int filled
        while rows < end:
            key = rows[0] // NODE_ROWS
            filled = 0
            while rows < end and rows[0] // NODE_ROWS == key:
                self.positions[filled] = rows[0] % NODE_ROWS
                filled += 1
                rows += 1
            self.put_positions(key, filled)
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
