"""Reading the nodes of many trees as leaves, each only when it is asked for."""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ptree.native._dispatch cimport LEAF_WORDS, NODE_WORDS, kernels, lowest_bit, prefetch
from ptree.tree._containers cimport FULL, Part, expand, part_at
from ptree.tree._ptree cimport PTree

from ptree._util.arrays import aligned_empty


@cython.final
cdef class Reader:
    """Set `key`, which must not fall without a `rewind`, and then ask for trees by their place."""

    def __init__(self, trees, int64_t blocks):
        self.owners, self.count = trees, len(trees)
        cdef int64_t i, each = 8 * NODE_WORDS + 2 * sizeof(Tree) + sizeof(Leaves) + 8
        cdef uint8_t[::1] memory = aligned_empty(blocks * sizeof(Block) + self.count * each, "u1")
        self.memory, self.blocks = memory, <Block*>&memory[0]
        self.scratch = <uint64_t*>(self.blocks + blocks)
        self.trees = <Tree*>(self.scratch + self.count * NODE_WORDS)
        self.leaves = <Leaves*>(self.trees + 2 * self.count)
        self.read_at = <int64_t*>(self.leaves + self.count)
        for i in range(self.count):
            self.trees[self.count + i] = (<PTree?>trees[i]).ready().tree
        self.rewind(0)

    cdef void rewind(self, int64_t key) noexcept nogil:
        cdef int64_t i, half
        cdef Tree* tree
        for i in range(self.count):
            tree = &self.trees[i]
            tree[0], self.read_at[i] = self.trees[self.count + i], -1
            half = (tree.end - tree.node) // 2
            while half:  # close enough: `seek` does the rest
                while tree.end - tree.node > half and tree.node[half].key <= key:
                    tree.node += half
                half //= 2
        self.key = key

    cdef const Leaves* at(self, int64_t tree) noexcept nogil:
        cdef Leaves* leaves = &self.leaves[tree]
        cdef Part part
        cdef Tree ahead
        if self.read_at[tree] != self.key:
            self.read_at[tree], leaves.full, leaves.mixed = self.key, 0, 0
            if seek(&self.trees[tree], self.key):
                part, ahead = part_at(&self.trees[tree]), self.trees[tree]
                ahead.node += 1
                if ahead.node < ahead.end:
                    prefetch(part_at(&ahead).data)
                if part.kind == FULL:
                    leaves.full = ~(<uint64_t>0)
                else:
                    leaves[0] = expand(&part, self.scratch + tree * NODE_WORDS)
        return leaves

    cdef bint load(self, int64_t tree, Block* block) noexcept nogil:
        """Make `block` the tree's rows. Returns whether there are any."""
        cdef const Leaves* leaves = self.at(tree)
        cdef const uint64_t* words = leaves.words
        cdef uint64_t left = leaves.full
        while left:
            memset(block.words + LEAF_WORDS * lowest_bit(left), 0xff, 8 * LEAF_WORDS)
            left &= left - 1
        left, block.live = leaves.mixed, leaves.full | leaves.mixed
        while left:
            memcpy(block.words + LEAF_WORDS * lowest_bit(left), words, 8 * LEAF_WORDS)
            left, words = left & left - 1, words + LEAF_WORDS
        return block.live != 0

    cdef void expect(self, int64_t tree, uint64_t live) noexcept nogil:
        """Start to fetch these leaves of a tree."""
        if self.read_at[tree] != self.key:
            kernels().fetch(self.at(tree), live)


cdef inline bint seek(Tree* tree, int64_t key) noexcept nogil:
    while tree.node < tree.end and tree.node.key < key:
        tree.node += 1
    return tree.node < tree.end and tree.node.key == key
