"""Converting an array of codes to bit slices and back, which transposes a matrix of bits."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from ptree.bsi._node_reader cimport NodeReader
from ptree.native._dispatch cimport (
    FANOUT, LEAF_ROWS, LEAF_WORDS, NODE_ROWS, NODE_WORDS, SLACK, Leaves, kernels
)
from ptree.tree._containers cimport Writer

import numpy as np

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

# How many times larger than the smallest container a bitset may be. Every query would have to
# expand any other container of a slice into a bitset.
cdef double BITSET_ALLOWANCE = 5
cdef int64_t MOST_NODE_WORDS = (FANOUT + 1) * LEAF_ROWS // 16  # of a payload: masks and leaves


def new_writers(int count, double allowance, slice keys):
    """Return Writers with room for any nodes under `keys`, since growing copies a payload."""
    cdef Writer writer
    writers = [Writer(allowance) for _ in range(count)]
    for writer in writers:
        writer.reserve((keys.stop - keys.start) * MOST_NODE_WORDS)
    return writers


def pack(pieces, int bits, slice keys):
    """Return a Writer for each of the `bits` slices of the arrays of codes under `keys`.

    Each array but the last must fill whole nodes.
    """
    cdef uint64_t last_codes[LEAF_ROWS]
    cdef uint64_t* words[64]
    cdef void* targets[64]
    cdef const uint8_t[::1] codes
    cdef const uint8_t* node
    cdef int64_t key = keys.start, start, size, n_leaves, leaf_bytes
    cdef int bit, width
    cdef Writer writer
    writers = new_writers(bits, BITSET_ALLOWANCE, keys)
    for bit, writer in enumerate(writers):
        targets[bit] = <void*>writer
    for piece in pieces:
        codes, width = piece.view(np.uint8), 8 * piece.itemsize
        leaf_bytes, start = LEAF_ROWS * width // 8, 0
        with nogil:
            while start < codes.shape[0]:
                node, size = &codes[start], min(FANOUT * leaf_bytes, codes.shape[0] - start)
                n_leaves = size // leaf_bytes
                for bit in range(bits):
                    words[bit] = (<Writer>targets[bit]).words
                    if n_leaves < FANOUT:
                        memset(words[bit], 0, 8 * NODE_WORDS)
                kernels().pack_slices(node, width, n_leaves, min(bits, width), words)
                if size % leaf_bytes:  # the kernel reads whole leaves
                    memset(last_codes, 0, leaf_bytes)
                    memcpy(last_codes, node + n_leaves * leaf_bytes, size % leaf_bytes)
                    for bit in range(bits):
                        words[bit] += n_leaves * LEAF_WORDS
                    kernels().pack_slices(last_codes, width, 1, min(bits, width), words)
                for bit in range(min(bits, width)):
                    (<Writer>targets[bit]).put_words(key)
                start, key = start + size, key + 1
    return writers


def unpack(mask, slices, slice keys, Code[::1] out):
    """Write the codes of the mask's rows under `keys` to `out`, and return how many there are."""
    cdef NodeReader reader = NodeReader([mask, *slices], 0)
    cdef Code[::1] node = np.empty(NODE_ROWS, f"u{sizeof(Code)}")
    cdef uint32_t[::1] rows = np.empty(NODE_ROWS + SLACK, np.uint32)
    cdef int64_t key, bit, i, count, written = 0, bits = len(slices)
    cdef int64_t first = keys.start, stop = keys.stop
    cdef const Leaves* chosen
    cdef Leaves leaves[64]
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key = key
            chosen = reader.at(0)
            if not chosen.full | chosen.mixed:
                continue
            for bit in range(<int64_t>(8 * sizeof(Code))):
                leaves[bit] = reader.at(1 + bit)[0] if bit < bits else Leaves(0, 0, NULL)
            if not ~chosen.full:
                kernels().decode_slices(leaves, 8 * sizeof(Code), chosen.full, &out[written])
                written += NODE_ROWS
                continue
            kernels().decode_slices(leaves, 8 * sizeof(Code), chosen.full | chosen.mixed, &node[0])
            count = kernels().list_rows(chosen, 0, &rows[0])
            for i in range(count):
                out[written + i] = node[rows[i]]
            written += count
    return written
