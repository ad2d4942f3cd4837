# A tree is a sorted list of nodes, each over NODE_ROWS rows. A pure-0 node is not stored.
# The rest point into a payload of 16-bit words, in one of these forms:
#
#   FULL    nothing: pure-1
#   LIST    the positions of the ones
#   RUNS    the number of edges, then the edges: each run's start and end
#   LEAVES  a pure-1 mask and a mixed mask over 64 leaves, then the mixed leaves' bits

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ptree.native._dispatch cimport NODE_ROWS, NODE_WORDS, SLACK, Block, Leaves

cdef enum:
    FULL, LIST, RUNS, LEAVES

cdef enum:
    KIND_SHIFT = 30
    OFFSET_MASK = (1 << 30) - 1
    MASK_WORDS = 8  # the two masks of a LEAVES node, in payload words
    MAX_LIST = 2048  # past this, leaves are always smaller

cdef struct Node:
    uint16_t key  # first row / NODE_ROWS
    uint16_t count
    uint32_t place  # the form above KIND_SHIFT, the payload offset below

cdef struct Tree:
    const Node* node
    const Node* end
    const uint16_t* payload

# A node with its payload found.
cdef struct Part:
    int kind
    int count
    const uint16_t* data


cdef inline Part part_at(const Tree* tree) noexcept nogil:
    cdef Part part
    part.kind = tree.node.place >> KIND_SHIFT
    part.count = tree.node.count
    part.data = tree.payload + (tree.node.place & OFFSET_MASK)
    return part


cdef inline Leaves leaves_of(const Part* part) noexcept nogil:
    cdef Leaves leaves
    memcpy(&leaves.full, part.data, 8)
    memcpy(&leaves.mixed, part.data + 4, 8)
    leaves.words = <const uint64_t*>(part.data + MASK_WORDS)
    return leaves


cdef inline Leaves plain_leaves(const uint64_t* words) noexcept nogil:
    cdef Leaves leaves
    leaves.full = 0
    leaves.mixed = ~(<uint64_t>0)
    leaves.words = words
    return leaves


cdef void clear_gaps(const Part* runs, uint64_t* words) noexcept nogil
cdef Leaves expand(const Part* part, uint64_t* scratch) noexcept nogil
cdef int list_rows(const Tree* tree, uint32_t* rows) noexcept nogil
cdef bint is_sound(Tree tree, int64_t payload_size, int64_t size, uint32_t* scratch) noexcept nogil


cdef class Writer:
    cdef Node* nodes
    cdef uint16_t* payload
    cdef int64_t node_count, node_room, payload_size, payload_room, tree_start
    cdef double allowance
    cdef uint64_t padded_words[8 + NODE_WORDS]
    cdef uint64_t* words
    cdef uint16_t positions[NODE_ROWS + SLACK]

    cdef uint16_t* put(self, int key, int kind, int count, int64_t size) except NULL nogil
    cdef int put_part(self, int key, const Part* part) except -1 nogil
    cdef int put_words(self, int key) except -1 nogil
    cdef int put_block(self, int key, const Block* block) except -1 nogil
    cdef int put_positions(self, int key, int count) except -1 nogil
    cdef int put_rows(self, const uint32_t* rows, int64_t count) except -1 nogil


cdef tuple finish(writers)
