"""Decoding the codes of a mask's rows one node at a time, so that they stay in cache."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free

from ptree.bsi._node_reader cimport NodeReader, allocate
from ptree.native._dispatch cimport NODE_ROWS, SLACK, Leaves, kernels

import numpy as np


@cython.final
cdef class Decoder:
    """Decodes codes from the trees of a NodeReader, whose first tree is the mask.

    Set the reader's key, call `select`, and then `read` each column.
    """

    def __init__(self, NodeReader reader):
        self.reader, self.node = reader, allocate(16 * NODE_ROWS + 2 * (NODE_ROWS + SLACK))
        self.codes = <uint64_t*>self.node + NODE_ROWS
        self.positions = <uint16_t*>(self.codes + NODE_ROWS)

    def __dealloc__(self):
        free(self.node)

    cdef int64_t select(self) noexcept nogil:
        """Find the mask's rows in the current node, and return how many there are."""
        cdef const Leaves* chosen = self.reader.at(0)
        self.live = chosen.full | chosen.mixed
        self.count = kernels().list_positions(chosen, self.positions) if ~chosen.full else NODE_ROWS
        return self.count

    cdef uint64_t* read(self, int64_t first, int64_t bits) noexcept nogil:
        """Return what `write` gives, in memory that the next call reuses."""
        self.write(first, bits, 0, self.codes)
        return self.codes

    cdef void write(
        self, int64_t first, int64_t bits, uint64_t origin, uint64_t* out
    ) noexcept nogil:
        """Write `origin` plus each of those rows' codes in `bits` slices from tree `first` on."""
        cdef int64_t plane, n_planes = 8 if bits > 32 else max((bits + 7) // 8, 1)
        cdef const uint16_t* positions = self.positions if self.count < NODE_ROWS else NULL
        cdef uint8_t* node = <uint8_t*>self.node
        if n_planes > 3:
            self.transpose(first, bits, 8 * n_planes, node)
        else:  # bytes are quicker to transpose than wider codes
            for plane in range(n_planes):
                self.transpose(first + 8 * plane, bits - 8 * plane, 8, node + plane * NODE_ROWS)
        # With a constant number of planes, each call compiles to a loop of its own.
        if n_planes == 1:
            widen(node, 1, positions, self.count, origin, out)
        elif n_planes == 2:
            widen(node, 2, positions, self.count, origin, out)
        elif n_planes == 3:
            widen(node, 3, positions, self.count, origin, out)
        elif n_planes == 4:
            widen(node, 4, positions, self.count, origin, out)
        else:
            widen(node, 8, positions, self.count, origin, out)

    cdef void transpose(self, int64_t first, int64_t bits, int width, void* out) noexcept nogil:
        cdef Leaves leaves[64]
        cdef int bit
        for bit in range(width):
            leaves[bit] = self.reader.at(first + bit)[0] if bit < bits else Leaves(0, 0, NULL)
        kernels().decode_slices(leaves, width, self.live, out)


cdef inline void widen(
    const uint8_t* node,
    int n_planes,
    const uint16_t* positions,
    int64_t count,
    uint64_t origin,
    uint64_t* out,
) noexcept nogil:
    cdef int64_t i
    if positions:
        for i in range(count):
            out[i] = origin + code_at(node, n_planes, positions[i])
    else:
        for i in range(NODE_ROWS):
            out[i] = origin + code_at(node, n_planes, i)


cdef inline uint64_t code_at(const uint8_t* node, int n_planes, int64_t row) noexcept nogil:
    if n_planes > 3:
        return (<const uint32_t*>node)[row] if n_planes == 4 else (<const uint64_t*>node)[row]
    cdef uint16_t low = node[row] | (node[NODE_ROWS + row] << 8 if n_planes > 1 else 0)
    return <uint32_t>(low | node[2 * NODE_ROWS + row] << 16) if n_planes == 3 else low


def decode_into(mask, columns, const uint16_t[:] keys, const uint16_t[:] counts, int64_t start):
    """Decode the mask's rows in some nodes, and write them to each column's output from `start` on.

    `keys` and `counts` describe those nodes. A column is a `Target` of `ptree.bsi.decoding`.
    """
    cdef NodeReader reader
    cdef Decoder decoder = Decoder(None)
    cdef uint16_t[::1] positions = np.empty(np.sum(counts, dtype=int) + SLACK, np.uint16)
    cdef bint are_listed = False
    cdef const Leaves* chosen
    cdef int64_t node, bits, width, i, n
    cdef uint64_t origin, step
    cdef double scale
    cdef uint8_t[::1] memory
    cdef uint8_t* out
    cdef uint64_t* codes
    for slices, array, origin, step, scale in columns:
        bits, width, memory = len(slices), array.itemsize, array.view("u1")
        decoder.reader = reader = NodeReader([mask, *slices], 0)
        out = &memory[0] + start * width
        with nogil:
            reader.rewind(keys[0])
            decoder.positions, n = &positions[0], 0
            for node in range(keys.shape[0]):
                decoder.positions += n
                reader.key, n = keys[node], counts[node]
                if are_listed:  # by the first column
                    chosen = reader.at(0)
                    decoder.live, decoder.count = chosen.full | chosen.mixed, n
                else:
                    decoder.select()
                if width == 8 and step == 1 and not scale:
                    decoder.write(1, bits, origin, <uint64_t*>out)
                    out += n * width
                    continue
                codes = decoder.read(1, bits)
                if width == 1:
                    for i in range(n):
                        out[i] = codes[i]
                elif width == 4:
                    for i in range(n):
                        (<uint32_t*>out)[i] = codes[i]
                elif scale:
                    for i in range(n):
                        (<double*>out)[i] = <int64_t>(origin + step * codes[i]) / scale
                else:
                    for i in range(n):
                        (<uint64_t*>out)[i] = origin + step * codes[i]
                out += n * width
        are_listed = True
