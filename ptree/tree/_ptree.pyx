"""PTree: an immutable, compressed bit vector.

The result of a comparison starts as a *deferred* tree: a tuple of terms whose AND has not been
computed yet. Several conditions and an aggregate can then run together in one pass over the data.
A deferred tree is built as soon as its bits are needed.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport uint16_t, uint64_t

from ptree.native._dispatch cimport AND, NODE_ROWS, OR, SLACK, XOR
from ptree.tree._algebra cimport FEW_TREES, combine, count_shared, root_count
from ptree.tree._containers cimport Node, Writer, finish
from ptree.tree._exchange cimport (
    first_rows, read_only_view, to_bytes, write_bytes, write_full, write_indices,
)

import numpy as np

from ptree._util.arrays import as_vector
from ptree._util.validation import check_size
from ptree.storage import container
from ptree.tree._packing import check_trees, pack_trees
from ptree.tree.row_order import Listed, shared_order

ROWS_PER_NODE = NODE_ROWS

cdef enum:
    SHOWN_ROWS = 5
    WORTH_RELEASING_GIL = 4096  # with fewer payload words, a count is too short to release it


cdef PTree wrap(int64_t size, nodes, payload):
    """Make a tree over arrays that a Writer made. The payload must end with SLACK spare words."""
    cdef const uint64_t[::1] node_view = nodes
    cdef const uint16_t[::1] payload_view = payload
    cdef PTree self = PTree.__new__(PTree)
    self.size, self.node_array, self.payload_array = size, nodes, payload
    nodes.flags.writeable = payload.flags.writeable = False
    self.tree.node = <const Node*>&node_view[0]
    self.tree.end = self.tree.node + node_view.shape[0]
    self.tree.payload = &payload_view[0]
    self.payload_size = payload_view.shape[0] - SLACK
    self.ones = root_count(self.tree)
    return self


cdef PTree written(int64_t size, Writer writer):
    """Make a tree over a Writer's own memory. Making arrays takes longer than a small operation."""
    writer.close()
    cdef PTree self = PTree.__new__(PTree)
    self.size, self.owner, self.payload_size = size, writer, writer.payload_size
    self.tree = Tree(writer.nodes, writer.nodes + writer.node_count, writer.payload)
    self.ones = root_count(self.tree)
    return self


def joined(size, writers):
    """Join the nodes of several Writers, which must be in key order, into one tree."""
    nodes, payload = finish(writers)
    return wrap(size, nodes, payload)


def deferred(size, terms, evaluate, row_order):
    """Make a deferred tree, which `evaluate(size, terms)` builds when it is needed.

    Until then, an AND with this tree only adds terms. `evaluate(size, terms, trees)` must return
    the tree's root count, followed by the root count of its AND with each of `trees`.
    """
    cdef PTree self = PTree.__new__(PTree)
    self.size, self.terms, self.evaluate = size, terms, evaluate
    self.row_order = row_order
    return self


cpdef tuple terms_of(PTree self):
    """Return the terms of a deferred tree, or `(self,)` for a tree that is built.

    A deferred tree is built on its second use, so that its terms are not evaluated again and again.
    """
    if self.is_reused:
        self.ready()
    self.is_reused = True
    return (self,) if self.terms is None else self.terms


def built(PTree tree not None):
    """Build a tree if it is deferred, and return it. Call this before using a tree repeatedly."""
    return tree.ready()


def in_order(PTree tree not None, row_order):
    """Return a tree that shares this one's bits, and has another `row_order`."""
    return restore(tree.size, tree.nodes, tree.payload, row_order)


cdef PTree as_listed(PTree new):
    """Mark a new tree as listed by the caller, unless it is the same in any order."""
    if 0 < new.ones < new.size:
        new.row_order = Listed.ORDER
    return new


cdef check_same_rows(PTree a, PTree b, row_order):
    """Check `b` against the size of `a` and against `row_order`, and return the shared order."""
    if a.size != b.size:
        raise ValueError(f"trees of unequal size: {a.size} and {b.size} rows")
    return row_order if row_order is b.row_order else shared_order(row_order, b.row_order)


cdef inline int64_t likely_size(int operation, PTree a, PTree b) noexcept nogil:
    """Guess the payload size of a result, a little high, so that it seldom has to be moved."""
    cdef int64_t size = min(a.payload_size + b.payload_size, a.size // 16)
    if operation == AND:
        size = min(a.payload_size, b.payload_size)
    return size + size // 16


cdef combined(int operation, PTree a, other):
    if not isinstance(other, PTree):
        return NotImplemented
    cdef PTree b = other
    row_order = check_same_rows(a, b, a.row_order)
    evaluate = a.evaluate or b.evaluate
    if operation == AND and evaluate is not None:
        terms = terms_of(a) + terms_of(b)
        if a.terms is not None or b.terms is not None:
            return deferred(a.size, terms, evaluate, row_order)
    cdef Writer writer = Writer()
    a, b = a.ready(), b.ready()
    with nogil:
        writer.reserve(likely_size(operation, a, b))
        combine(operation, a.tree, b.tree, writer)
    cdef PTree result = written(a.size, writer)
    result.row_order = row_order
    return result


@cython.final
cdef class PTree:
    """An immutable, compressed bit vector, which stands for a set of rows.

    Make one with `from_bools`, `from_indices`, `from_bitarray` or `full`, or by comparing a
    `Column` with a value. Trees of the same size combine with `&`, `|`, `^` and `~`. `len(tree)`
    is the number of rows, and `==` says whether two trees have the same bits.

    `~` is the complement: every row that the tree lacks. So `~(x > 15)` includes the rows in which
    x is missing, and `x <= 15` does not.

    Examples:
        >>> wet = ptree.PTree.from_bools([True, True, False, False])
        >>> green = ptree.PTree.from_indices([1, 2], size=4)
        >>> wet | green
        PTree(3 of 4 rows: [0, 1, 2])
        >>> (wet & ~green).to_indices()
        array([0])
    """

    def __init__(self, *arguments):
        raise TypeError("make a PTree with from_bools, from_indices, from_bitarray or full")

    @staticmethod
    def from_bools(bools):
        """Make a tree with one row for each boolean.

        Args:
            bools: A one-dimensional sequence of booleans, or of the integers 0 and 1.

        Returns:
            A tree with a one wherever `bools` is true.

        Examples:
            >>> ptree.PTree.from_bools(np.arange(10) % 3 == 0)
            PTree(4 of 10 rows: [0, 3, 6, 9])
        """
        bools = as_vector(bools, "bools")
        size = check_size(len(bools))
        if bools.size and bools.dtype != bool:
            if bools.dtype.kind not in "iu":
                raise TypeError(f"bools must be booleans, or 0 and 1, not {bools.dtype}")
            if bools.min() < 0 or bools.max() > 1:
                raise ValueError("bools must be booleans, or 0 and 1; for rows use from_indices")
        packed = np.packbits(bools.astype(bool, copy=False), bitorder="little")
        return as_listed(written(size, write_bytes(packed)))

    @staticmethod
    def from_indices(indices, size):
        """Make a tree from the row numbers of its ones.

        Args:
            indices: Row numbers, counted from 0. They may repeat, and be in any order.
            size: The number of rows in the tree.

        Returns:
            A tree with ones at `indices` and zeros elsewhere.

        Raises:
            ValueError: If an index is negative, or is not below `size`.

        Examples:
            >>> ptree.PTree.from_indices([7, 2, 7], size=1000)
            PTree(2 of 1,000 rows: [2, 7])
        """
        size = check_size(size)
        return as_listed(written(size, write_indices(indices, size)))

    @staticmethod
    def from_bitarray(bits):
        """Make a tree from a `bitarray`.

        Args:
            bits: A `bitarray` of either endianness.

        Returns:
            A tree with the same bits.

        Examples:
            >>> from bitarray import bitarray
            >>> ptree.PTree.from_bitarray(bitarray("0110"))
            PTree(2 of 4 rows: [1, 2])
        """
        from bitarray import bitarray

        if not isinstance(bits, bitarray):
            raise TypeError(f"bits must be a bitarray, not {type(bits).__name__}")
        size = check_size(len(bits))
        return as_listed(written(size, write_bytes(bitarray(bits, endian="little").tobytes())))

    @staticmethod
    def full(size):
        """Make a tree in which every row is a one.

        Args:
            size: The number of rows.

        Returns:
            The full tree. Its complement, `~tree`, is the empty one.

        Examples:
            >>> ptree.PTree.full(5)
            PTree(5 of 5 rows: [0, 1, 2, 3, 4])
        """
        size = check_size(size)
        return written(size, write_full(size))

    cdef PTree ready(self):
        """Build this tree if it is deferred, and return it."""
        if self.terms is None:
            return self
        cdef PTree result = self.evaluate(self.size, self.terms)
        # Another thread may have built it meanwhile, and may be reading the arrays that it made.
        if self.terms is not None:
            self.owner = result.owner
            self.node_array, self.payload_array = result.node_array, result.payload_array
            self.tree, self.ones, self.payload_size = result.tree, result.ones, result.payload_size
            self.terms = self.evaluate = None
        return self

    def count(self):
        """Count the ones.

        Returns:
            The number of ones, which is called the root count.

        Examples:
            >>> ptree.PTree.from_bools([1, 0, 1]).count()
            2
        """
        evaluate = self.evaluate
        if evaluate is None:
            return self.ones
        terms = terms_of(self)
        return self.ones if terms[0] is self else int(evaluate(self.size, terms, ())[0])

    @property
    def nodes(self):
        """The stored nodes, as a read-only array of one 64-bit word each."""
        if self.ready().node_array is None:
            count = self.tree.end - self.tree.node
            self.node_array = read_only_view(self.owner, self.tree.node, 8 * count, np.uint64)
        return self.node_array

    @property
    def payload(self):
        """The contents of the nodes, as a read-only array of 16-bit words."""
        if self.ready().payload_array is None:
            count = self.payload_size + SLACK
            self.payload_array = read_only_view(self.owner, self.tree.payload, 2 * count, np.uint16)
        return self.payload_array

    @property
    def nbytes(self):
        """The number of bytes that the nodes and their payload take."""
        return self.nodes.nbytes + 2 * self.payload_size

    def to_bools(self):
        """Decompress the tree.

        Returns:
            A NumPy array with one boolean for each row.

        Examples:
            >>> ptree.PTree.from_indices([1], size=3).to_bools()
            array([False,  True, False])
        """
        packed = to_bytes(self.ready().tree, self.size)
        return np.unpackbits(packed, count=self.size, bitorder="little").view(bool)

    def to_indices(self):
        """List the rows that are ones.

        Returns:
            A NumPy array of row numbers, sorted ascending.

        Examples:
            >>> ptree.PTree.from_bools([1, 0, 1]).to_indices()
            array([0, 2])
        """
        cdef Tree tree = self.ready().tree
        return first_rows(tree, self.ones).astype(np.int64)

    def to_bitarray(self):
        """Decompress the tree to packed bits.

        Returns:
            A little-endian `bitarray` with one bit for each row.

        Examples:
            >>> ptree.PTree.from_indices([1], size=3).to_bitarray()
            bitarray('010')
        """
        from bitarray import bitarray

        bits = bitarray(endian="little")
        bits.frombytes(to_bytes(self.ready().tree, self.size))
        del bits[self.size:]
        return bits

    def save(self, path):
        """Write the tree to one file, which `ptree.load` opens.

        Args:
            path: The file to write. An existing file is replaced once the new one is complete.

        Examples:
            >>> ptree.PTree.full(5).save("tree.ptree")
            >>> ptree.load("tree.ptree")
            PTree(5 of 5 rows: [0, 1, 2, 3, 4])
        """
        container.write(path, "tree", *self.to_stored())

    def to_stored(self):
        """Return the metadata and the arrays from which `from_stored` rebuilds this tree."""
        return {"size": self.size}, pack_trees([self])

    @staticmethod
    def from_stored(metadata, arrays):
        """Rebuild a tree from the result of `to_stored`.

        Args:
            metadata: The tree's size.
            arrays: Its nodes and payload. They are checked, and not copied.

        Returns:
            The tree.
        """
        (tree,) = unpack_trees(metadata["size"], arrays)
        return tree

    def __and__(self, other):
        return combined(AND, self, other)

    def __or__(self, other):
        return combined(OR, self, other)

    def __xor__(self, other):
        return combined(XOR, self, other)

    def __invert__(self):
        return combined(XOR, self, written(self.size, write_full(self.size)))

    def __eq__(self, other):
        if not isinstance(other, PTree):
            return NotImplemented
        if (<PTree>other).row_order is not self.row_order:  # Only the bits are compared.
            other = in_order(other, self.row_order)
        return len(other) == self.size and count_all(self, other) == self.count() == other.count()

    def __hash__(self):
        return hash((self.size, self.count()))

    def __len__(self):
        return self.size

    def __bool__(self):
        raise TypeError("a PTree has no truth value: use count(), or &, | and ~ to combine trees")

    def __repr__(self):
        cdef Tree tree = self.ready().tree
        shown = [str(row) for row in first_rows(tree, min(self.ones, SHOWN_ROWS))]
        shown += ["..."] * (self.ones > SHOWN_ROWS)
        return f"PTree({self.count():,} of {len(self):,} rows: [{', '.join(shown)}])"

    def __reduce__(self):
        return restore, (self.size, self.nodes, self.payload, self.row_order)


def unpack_trees(size, arrays):
    """Check arrays that `pack_trees` made, and return their trees, which share that memory."""
    size = check_size(size)
    check_trees(size, arrays)
    node_starts, payload_starts = arrays["node_starts"], arrays["payload_starts"]
    trees = []
    for i in range(len(node_starts) - 1):
        nodes = arrays["nodes"][node_starts[i]:node_starts[i + 1]]
        payload = arrays["payload"][payload_starts[i]:payload_starts[i + 1] + SLACK]
        trees.append(wrap(size, nodes, payload))
    return trees


def restore(size, nodes, payload, row_order=None):
    """Rebuild a pickled tree."""
    cdef PTree tree = wrap(size, nodes, payload)
    tree.row_order = row_order
    return tree


def count_all(*trees):
    """Count the rows that are ones in every tree, without building the AND of the trees.

    Args:
        *trees: One or more trees of the same size.

    Returns:
        The root count of the AND of the trees.

    Raises:
        ValueError: If there are no trees, or if their sizes differ.

    Examples:
        >>> rows = np.arange(100)
        >>> even = ptree.PTree.from_bools(rows % 2 == 0)
        >>> thirds = ptree.PTree.from_bools(rows % 3 == 0)
        >>> ptree.count_all(even, thirds)
        17
    """
    cdef Py_ssize_t i, count = len(trees)
    cdef Tree few[FEW_TREES]
    cdef int64_t total
    if count == 0:
        raise ValueError("count_all needs at least one tree")
    cdef Tree* cursors = few
    if count > FEW_TREES:
        cursors = <Tree*>PyMem_Malloc(count * sizeof(Tree))
        if cursors == NULL:
            raise MemoryError()
    row_order = None
    try:
        for i in range(count):
            if not isinstance(trees[i], PTree):
                raise TypeError(f"count_all takes PTrees, not {type(trees[i]).__name__}")
            row_order = check_same_rows(<PTree>trees[0], <PTree>trees[i], row_order)
            cursors[i] = (<PTree>trees[i]).ready().tree
        if (<PTree>trees[0]).payload_size < WORTH_RELEASING_GIL:
            return count_shared(cursors, count)
        with nogil:
            total = count_shared(cursors, count)
        return total
    finally:
        if cursors != few:
            PyMem_Free(cursors)
