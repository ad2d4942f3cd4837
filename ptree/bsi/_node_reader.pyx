"""Reading many trees in step, one key at a time. A node is decoded only when it is asked for."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memcpy, memset
from posix.stdlib cimport posix_memalign

from ptree.native._dispatch cimport (
    FANOUT, LEAF_ROWS, LEAF_WORDS, NODE_WORDS, kernels, lowest_bit, prefetch
)
from ptree.tree._containers cimport FULL, RUN, Container, container_at, expand
from ptree.tree._ptree cimport PTree


cdef void* allocate(int64_t size) except NULL:
    """Return memory that starts a cache line, for `free`. NumPy would take as long as a query."""
    cdef void* memory
    if posix_memalign(&memory, 64, size + 1):
        raise MemoryError()
    return memory


@cython.final
cdef class NodeReader:
    """Gives the node of each of `trees` at the current key, and `blocks` blocks to work in.

    Set `key`, and then ask for a tree by its index. To go back to a lower key, call `rewind`.
    """

    def __init__(self, trees, int64_t blocks):
        self.owners, self.count = trees, len(trees)
        cdef int64_t i, bytes_per_tree = 8 * NODE_WORDS + 2 * sizeof(Tree) + sizeof(Leaves) + 8
        cdef int64_t n_bytes = blocks * sizeof(Block) + self.count * bytes_per_tree
        self.blocks = <Block*>allocate(n_bytes)
        self.scratch = <uint64_t*>(self.blocks + blocks)
        self.trees = <Tree*>(self.scratch + self.count * NODE_WORDS)
        self.leaves = <Leaves*>(self.trees + 2 * self.count)
        self.read_at = <int64_t*>(self.leaves + self.count)
        for i in range(self.count):
            self.trees[self.count + i] = (<PTree?>trees[i]).ready().tree
        self.rewind(0)

    def __dealloc__(self):
        free(self.blocks)

    cdef void rewind(self, int64_t key) noexcept nogil:
        cdef int64_t i, half
        cdef Tree* tree
        for i in range(self.count):
            tree = &self.trees[i]
            tree[0], self.read_at[i] = self.trees[self.count + i], -1
            half = (tree.end - tree.node) // 2
            while half:  # a binary search that gets close to the key; `seek` does the rest
                while tree.end - tree.node > half and tree.node[half].key <= key:
                    tree.node += half
                half //= 2
        self.key = key

    cdef const Leaves* at(self, int64_t tree) noexcept nogil:
        """Return the leaves of a tree's node at the current key."""
        cdef Leaves* leaves = &self.leaves[tree]
        cdef Container container
        cdef Tree ahead
        cdef int last_leaf
        if self.read_at[tree] != self.key:
            self.read_at[tree] = self.key
            leaves.full = leaves.mixed = 0
            if seek(&self.trees[tree], self.key):
                container = container_at(&self.trees[tree])
                ahead = self.trees[tree]
                ahead.node += 1
                if ahead.node < ahead.end:
                    prefetch(container_at(&ahead).data)
                if container.kind == FULL:
                    leaves.full = ~(<uint64_t>0)
                else:
                    leaves[0] = expand(&container, self.scratch + tree * NODE_WORDS)
                if container.kind == RUN:  # all the rows of a small table are one short run
                    last_leaf = (container.data[container.data[0]] - 1) // LEAF_ROWS
                    leaves.mixed &= ~(<uint64_t>0) >> FANOUT - 1 - last_leaf
        return leaves

    cdef const Leaves* span(self, int64_t first, int64_t count) noexcept nogil:
        """Return the leaves of `count` trees from `first` on, one after another."""
        cdef int64_t tree
        for tree in range(first, first + count):
            self.at(tree)
        return self.leaves + first

    cdef bint load(self, int64_t tree, Block* block) noexcept nogil:
        """Copy a tree's rows at the current key into `block`, and return whether there are any."""
        cdef const Leaves* leaves = self.at(tree)
        cdef const uint64_t* words = leaves.words
        cdef uint64_t remaining = leaves.full
        while remaining:
            memset(block.words + LEAF_WORDS * lowest_bit(remaining), 0xff, 8 * LEAF_WORDS)
            remaining &= remaining - 1
        block.live = leaves.full | leaves.mixed
        remaining = leaves.mixed
        while remaining:
            memcpy(block.words + LEAF_WORDS * lowest_bit(remaining), words, 8 * LEAF_WORDS)
            remaining &= remaining - 1
            words += LEAF_WORDS
        return block.live != 0

    cdef void expect(self, int64_t tree, uint64_t live) noexcept nogil:
        """Prefetch the leaves of a tree that the mask `live` marks."""
        if self.read_at[tree] != self.key:
            kernels().prefetch_leaves(self.at(tree), live)


cdef inline bint seek(Tree* tree, int64_t key) noexcept nogil:
    while tree.node < tree.end and tree.node.key < key:
        tree.node += 1
    return tree.node < tree.end and tree.node.key == key
