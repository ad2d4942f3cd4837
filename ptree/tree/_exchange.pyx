"""Converting between trees and NumPy arrays of packed bits or of row numbers."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdint cimport uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ptree.native._dispatch cimport NODE_ROWS, NODE_WORDS, SLACK, Leaves, kernels
from ptree.tree._containers cimport FULL, Container, container_at, expand, list_rows

import numpy as np

from ptree._util.arrays import as_vector

cdef enum:
    NODE_BYTES = NODE_ROWS // 8


cdef Writer write_bytes(const uint8_t[::1] packed):
    """Write a tree from bits packed lowest first. Any bits after the last row must be zeros."""
    cdef Writer writer = Writer()
    cdef int64_t key, filled
    with nogil:
        for key in range((packed.shape[0] + NODE_BYTES - 1) // NODE_BYTES):
            filled = min(NODE_BYTES, packed.shape[0] - key * NODE_BYTES)
            memcpy(writer.words, &packed[key * NODE_BYTES], filled)
            memset(<uint8_t*>writer.words + filled, 0, NODE_BYTES - filled)
            writer.put_words(key)
    return writer


cdef Writer write_indices(indices, int64_t size):
    """Check a caller's row numbers, which may repeat and be in any order, and write their tree."""
    indices = as_vector(indices, "indices")
    if indices.size and indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < size:
            raise ValueError(f"index {index} is outside a tree of {size} rows")
    indices = indices.astype(np.uint32)
    if not (indices[1:] > indices[:indices.size - 1]).all():
        indices.sort()
        indices = indices[np.diff(indices, prepend=-1) > 0]
    cdef const uint32_t[::1] rows = indices
    cdef Writer writer = Writer()
    with nogil:
        writer.put_rows(&rows[0], rows.shape[0])
    return writer


cdef Writer write_full(int64_t size):
    """Write a tree of `size` ones."""
    cdef Writer writer = Writer()
    cdef uint16_t last_run[2 + SLACK]
    cdef int key
    last_run[0], last_run[1] = 0, size % NODE_ROWS
    for key in range(size // NODE_ROWS):
        writer.put(key, FULL, NODE_ROWS, 0)
    if size % NODE_ROWS:
        writer.put_edges(size // NODE_ROWS, last_run, 2)
    return writer


cdef to_bytes(Tree tree, int64_t size):
    """Return the bits of a tree of `size` rows, packed lowest first and padded to whole nodes."""
    packed = np.zeros((size + NODE_ROWS - 1) // NODE_ROWS * NODE_WORDS, np.uint64)
    cdef uint64_t[::1] words = packed
    cdef uint64_t scratch[NODE_WORDS]
    cdef Leaves leaves
    cdef Container contents
    with nogil:
        while tree.node < tree.end:
            contents = container_at(&tree)
            leaves = expand(&contents, scratch)
            kernels().spread_leaves(&leaves, &words[tree.node.key * NODE_WORDS])
            tree.node += 1
    return packed.view(np.uint8)


cdef first_rows(Tree tree, int64_t count):
    """Return the row numbers of a tree's first `count` ones. It must have that many."""
    indices = np.empty(count + NODE_ROWS + SLACK, np.uint32)
    cdef uint32_t[::1] rows = indices
    cdef int64_t filled = 0
    with nogil:
        while filled < count:
            filled += list_rows(&tree, &rows[filled])
            tree.node += 1
    return indices[:count]


@cython.final
cdef class Borrowed:
    """Read-only bytes, which stay valid as long as their owner lives."""

    cdef object owner
    cdef const void* start
    cdef int64_t n_bytes

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, <void*>self.start, self.n_bytes, True, flags)


cdef read_only_view(owner, const void* start, int64_t n_bytes, dtype):
    """Return an array over memory that `owner` holds. The array keeps the owner alive."""
    cdef Borrowed memory = Borrowed()
    memory.owner, memory.start, memory.n_bytes = owner, start, n_bytes
    return np.frombuffer(memory, dtype)
