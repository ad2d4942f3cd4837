# A tree is a list of nodes, sorted by key. Each node covers NODE_ROWS rows, and a pure-0 node is
# not stored. A stored node points at its container, in a payload of 16-bit words. There are four
# kinds of container, which take their names from CRoaring:
#
#   FULL    nothing: the node is pure-1
#   ARRAY   the sorted positions of the ones
#   RUN     the number of edges, then the edges: the start and the end of each run of ones
#   BITSET  two 64-bit masks that mark the pure-1 and the mixed leaves, then the mixed leaves' bits

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ptree.native._dispatch cimport Block, Leaves

cdef enum:
    FULL, ARRAY, RUN, BITSET  # files store these numbers

cdef enum:
    KIND_SHIFT = 30
    OFFSET_MASK = (1 << 30) - 1
    MASK_WORDS = 8  # the two masks of a bitset container, in payload words
    MAX_ARRAY = 2048  # with more ones than this, a bitset is always chosen over an array

cdef struct Node:
    uint16_t key  # first row / NODE_ROWS
    uint16_t count  # the number of ones
    uint32_t kind_and_offset  # the kind of container from bit KIND_SHIFT up, and its offset below

# A cursor over a tree: the nodes from `node` up to `end` have not been read yet.
cdef struct Tree:
    const Node* node
    const Node* end
    const uint16_t* payload

# The contents of one node, located in the payload.
cdef struct Container:
    int kind
    int count
    const uint16_t* data


cdef inline Container container_at(const Tree* tree) noexcept nogil:
    cdef Container container
    container.kind = tree.node.kind_and_offset >> KIND_SHIFT
    container.count = tree.node.count
    container.data = tree.payload + (tree.node.kind_and_offset & OFFSET_MASK)
    return container


cdef inline Leaves leaves_of(const Container* container) noexcept nogil:
    cdef Leaves leaves
    memcpy(&leaves.full, container.data, 8)
    memcpy(&leaves.mixed, container.data + 4, 8)
    leaves.words = <const uint64_t*>(container.data + MASK_WORDS)
    return leaves


cdef inline Leaves plain_leaves(const uint64_t* words) noexcept nogil:
    """View a node's uncompressed bits as 64 mixed leaves."""
    cdef Leaves leaves
    leaves.full = 0
    leaves.mixed = ~(<uint64_t>0)
    leaves.words = words
    return leaves


cdef inline int ones_between(const uint16_t* edges, int n_edges) noexcept nogil:
    cdef uint16_t ones = 0  # a narrow sum lets the compiler take more runs at a time
    cdef int run
    for run in range(n_edges // 2):
        ones += edges[2 * run + 1] - edges[2 * run]
    return ones


cdef void clear_gaps(const uint16_t* edges, int n_edges, uint64_t* words) noexcept nogil
cdef Leaves expand(const Container* container, uint64_t* scratch) noexcept nogil
cdef int list_rows(const Tree* tree, uint32_t* rows) noexcept nogil
cdef bint is_well_formed(
    Tree tree, int64_t payload_size, int64_t size, uint32_t* scratch
) noexcept nogil


cdef class Writer:
    cdef Node* nodes
    cdef uint16_t* payload  # starts the first whole cache line of `allocation`
    cdef char* allocation
    cdef int64_t node_count, node_capacity, payload_size, payload_capacity, tree_start
    cdef double allowance  # how many times larger than the smallest container a bitset may be
    cdef uint64_t* words

    cdef int reserve(self, int64_t size) except -1 nogil
    cdef uint16_t* put(self, int key, int kind, int count, int64_t size) except NULL nogil
    cdef int put_container(self, int key, const Container* container) except -1 nogil
    cdef int put_combined(
        self, int key, int operation, const Leaves* a, const Leaves* b, double allowance
    ) except -1 nogil
    cdef int put_words(self, int key) except -1 nogil
    cdef int put_block(self, int key, const Block* block) except -1 nogil
    cdef int put_positions(self, int key, const uint16_t* positions, int count) except -1 nogil
    cdef int put_edges(self, int key, const uint16_t* edges, int n_edges) except -1 nogil
    cdef int put_rows(self, const uint32_t* rows, int64_t count) except -1 nogil
    cdef int close(self) except -1


cdef tuple finish(writers)
