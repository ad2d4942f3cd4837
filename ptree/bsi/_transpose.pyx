"""Converting an array of codes to bit slices and back, which transposes a matrix of bits."""

from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from ptree.bsi._node_reader cimport NodeReader
from ptree.native._dispatch cimport NODE_ROWS, SLACK, Leaves, kernels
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


def pack(const Code[::1] codes, int bits, slice keys):
    """Return a Writer for each of the `bits` slices, holding its nodes under `keys`."""
    cdef uint32_t[::1] piece = np.empty(NODE_ROWS, np.uint32)
    cdef int64_t key, row, count
    cdef int bit
    cdef Writer writer
    writers = [Writer(BITSET_ALLOWANCE) for _ in range(bits)]
    for key in range(keys.start, keys.stop):
        count = min(NODE_ROWS, codes.shape[0] - key * NODE_ROWS)
        for bit, writer in enumerate(writers):
            with nogil:
                if bit % 32 == 0:  # the kernel takes 32 bits of each code at a time
                    for row in range(count):
                        piece[row] = <uint64_t>codes[key * NODE_ROWS + row] >> bit
                    memset(&piece[count], 0, 4 * (NODE_ROWS - count))
                kernels().pack_slice(&piece[0], bit % 32, writer.words)
                writer.put_words(key)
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
