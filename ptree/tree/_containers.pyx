"""The forms of a node: choosing one, writing it, and reading it back."""

cimport cython
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, realloc
from libc.string cimport memset

from ptree.native._dispatch cimport LEAF_ROWS, LEAF_WORDS, Survey, kernels, lowest_bit, popcount

import numpy as np

from ptree._util.arrays import aligned_empty

cdef enum:
    LEAF_SIZE = 32  # in payload words; also a cache line

# Leaves are several times quicker to count than lists, which is worth this much more room.
cdef double LEAVES_ALLOWANCE = 1.4


cdef inline int choose_form(int count, int edges, int mixed, double allowance) noexcept nogil:
    if count == NODE_ROWS:
        return FULL
    if MASK_WORDS + LEAF_SIZE * mixed <= allowance * min(count, edges + 1):
        return LEAVES
    return LIST if count <= edges + 1 else RUNS


cdef inline int64_t stored_size(const Part* part) noexcept nogil:
    if part.kind == LEAVES:
        return MASK_WORDS + LEAF_SIZE * popcount(leaves_of(part).mixed)
    if part.kind == RUNS:
        return 1 + part.data[0]
    return part.count if part.kind == LIST else 0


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


cdef void clear_gaps(const Part* runs, uint64_t* words) noexcept nogil:
    """AND a node's bits with a RUNS node."""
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


cdef Leaves expand(const Part* part, uint64_t* scratch) noexcept nogil:
    """Any node as leaves. `scratch` holds NODE_WORDS."""
    if part.kind == LEAVES:
        return leaves_of(part)
    if part.kind == LIST:
        set_positions(part.data, part.count, scratch)
    else:
        memset(scratch, 0xff, 8 * NODE_WORDS)
        if part.kind == RUNS:
            clear_gaps(part, scratch)
    return plain_leaves(scratch)


cdef int list_rows(const Tree* tree, uint32_t* rows) noexcept nogil:
    """Write the rows of the tree's first node, and return their number."""
    cdef uint64_t scratch[NODE_WORDS]
    cdef Part part = part_at(tree)
    cdef uint32_t first_row = tree.node.key * NODE_ROWS
    cdef Leaves leaves
    if part.kind == LIST:
        kernels().widen_rows(part.data, part.count, first_row, rows)
        return part.count
    leaves = expand(&part, scratch)
    return kernels().list_rows(&leaves, first_row, rows)


cdef bint is_rising(const uint16_t* values, int count, int limit) noexcept nogil:
    cdef int i, falls = 0
    for i in range(1, count):
        falls |= values[i] <= values[i - 1]
    return count > 0 and not falls and values[count - 1] <= limit


cdef bint is_sound(Tree tree, int64_t payload_size, int64_t size, uint32_t* scratch) noexcept nogil:
    """Whether a tree from outside is safe to use. `scratch` holds a node's rows, with SLACK."""
    cdef int key = -1
    cdef int64_t room
    cdef Part part
    while tree.node < tree.end:
        room = payload_size - (tree.node.place & OFFSET_MASK)
        if tree.node.key <= key or tree.node.count == 0 or room < 0:
            return False
        key = tree.node.key
        part = part_at(&tree)
        # The payload is followed by SLACK, so a header can be read before it is known to fit.
        if stored_size(&part) > room:
            return False
        if part.kind == LIST and not (
            part.count <= MAX_LIST and is_rising(part.data, part.count, NODE_ROWS - 1)
        ):
            return False
        if part.kind == RUNS and not (
            part.data[0] % 2 == 0 and is_rising(part.data + 1, part.data[0], NODE_ROWS)
        ):
            return False
        if part.kind == LEAVES and (
            <size_t>part.data % 8 or leaves_of(&part).full & leaves_of(&part).mixed
        ):
            return False
        if list_rows(&tree, scratch) != part.count or scratch[part.count - 1] >= size:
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
    """Takes nodes in key order and stores each in its best form.

    `put_words` reads the node from `words`, and `put_positions` from `positions`. To write
    several trees, set `tree_start` to `payload_size` before each.
    """

    def __cinit__(self, double allowance=LEAVES_ALLOWANCE):
        self.allowance = allowance
        self.words = &self.padded_words[8]  # survey() reads a zero before them

    def __dealloc__(self):
        free(self.nodes)
        free(self.payload)

    cdef uint16_t* put(self, int key, int kind, int count, int64_t size) except NULL nogil:
        """Add a node, and return the place for its payload."""
        cdef int64_t padding = -(self.payload_size + MASK_WORDS) & (LEAF_SIZE - 1)
        cdef int64_t start = self.payload_size + (padding if kind == LEAVES else 0)
        if self.node_count == self.node_room:
            self.nodes = <Node*>grow(self.nodes, (2 * self.node_room + 64) * sizeof(Node))
            self.node_room = 2 * self.node_room + 64
        if start + size >= self.payload_room:
            self.payload = <uint16_t*>grow(self.payload, 4 * (start + size + SLACK))
            self.payload_room = 2 * (start + size + SLACK)
        memset(self.payload + self.payload_size, 0, 2 * (start - self.payload_size))
        self.nodes[self.node_count] = Node(
            key, count, <uint32_t>kind << KIND_SHIFT | (start - self.tree_start)
        )
        self.node_count += 1
        self.payload_size = start + size
        return self.payload + start

    cdef int put_part(self, int key, const Part* part) except -1 nogil:
        cdef int64_t size = stored_size(part)
        memcpy(self.put(key, part.kind, part.count, size), part.data, 2 * size)
        return 0

    cdef int put_words(self, int key) except -1 nogil:
        cdef Survey survey
        cdef uint16_t* out
        cdef uint64_t bits, left
        cdef int word, kind, mixed
        kernels().survey(self.words, &survey)
        if survey.count == 0:
            return 0
        mixed = popcount(survey.mixed)
        kind = choose_form(survey.count, survey.edges, mixed, self.allowance)
        if kind == FULL:
            self.put(key, FULL, NODE_ROWS, 0)
        elif kind == LEAVES:
            out = self.put(key, LEAVES, survey.count, MASK_WORDS + LEAF_SIZE * mixed)
            memcpy(out, &survey.full, 8)
            memcpy(out + 4, &survey.mixed, 8)
            out += MASK_WORDS
            left = survey.mixed
            while left:
                memcpy(out, self.words + LEAF_WORDS * lowest_bit(left), 2 * LEAF_SIZE)
                out += LEAF_SIZE
                left &= left - 1
        else:
            out = self.put(
                key, kind, survey.count, survey.count if kind == LIST else 1 + survey.edges
            )
            if kind == RUNS:
                out[0] = survey.edges
                out[survey.edges] = NODE_ROWS  # overwritten unless the last run ends there
                out += 1
            for word in range(NODE_WORDS):
                bits = self.words[word]
                if kind == RUNS:
                    bits ^= bits << 1 | self.words[word - 1] >> 63
                while bits:
                    out[0] = 64 * word + lowest_bit(bits)
                    out += 1
                    bits &= bits - 1
        return 0

    cdef int put_block(self, int key, const Block* block) except -1 nogil:
        cdef uint64_t dead = ~block.live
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
        if count <= MAX_LIST:
            for i in range(1, count):
                runs += at[i] != at[i - 1] + 1
                leaves += (at[i] ^ at[i - 1]) >= LEAF_ROWS
            if choose_form(count, 2 * runs, leaves, self.allowance) == LIST:
                memcpy(self.put(key, LIST, count, count), at, 2 * count)
                return 0
        set_positions(at, count, self.words)
        return self.put_words(key)

    cdef int put_rows(self, const uint32_t* rows, int64_t count) except -1 nogil:
        """Add a whole tree. The rows must rise."""
        cdef const uint32_t* end = rows + count
        cdef uint32_t key
        cdef int held
        while rows < end:
            key = rows[0] // NODE_ROWS
            held = 0
            while rows < end and rows[0] // NODE_ROWS == key:
                self.positions[held] = rows[0] % NODE_ROWS
                held += 1
                rows += 1
            self.put_positions(key, held)
        return 0


cdef tuple finish(writers):
    """The nodes and the payload of these in turn. It starts a cache line and ends with SLACK."""
    cdef Writer writer
    cdef int64_t at, node_count = 0, start = 0
    for writer in writers:
        start += -start & (LEAF_SIZE - 1)
        node_count, start = node_count + writer.node_count, start + writer.payload_size
    nodes, payload = np.empty(node_count, np.uint64), aligned_empty(start + SLACK, np.uint16)
    cdef uint64_t[::1] node_view = nodes
    cdef uint16_t[::1] payload_view = payload
    cdef Node* node = <Node*>&node_view[0]
    start = 0
    for writer in writers:
        start += -start & (LEAF_SIZE - 1)
        for at in range(writer.node_count):
            node[0] = writer.nodes[at]
            node.place += start
            node += 1
        if writer.node_count:
            memcpy(&payload_view[start], writer.payload, 2 * writer.payload_size)
        start += writer.payload_size
        memset(&payload_view[start], 0, 2 * SLACK)
    return nodes, payload
