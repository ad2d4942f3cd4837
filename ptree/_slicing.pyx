"""From codes to slices, and back."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from ptree._blocks cimport Reader
from ptree._isa cimport NODE_ROWS, NODE_WORDS, OR, SLACK, Leaves, kernels
from ptree._nodes cimport Writer

import numpy as np

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    PIECE = 16  # bits of a code that are turned at once
    FEW_ROWS = 2000  # of a node, that are sooner picked out than found by turning them all

cdef double ALLOWANCE = 5  # for leaves over a smaller form, which every query would have to expand


def pack(const Code[::1] codes, int bits, slice keys):
    """A Writer of each slice, under `keys`."""
    cdef uint32_t[::1] piece = np.empty(NODE_ROWS, np.uint32)
    cdef int64_t key, row, count
    cdef int bit
    cdef Writer writer
    writers = [Writer(ALLOWANCE) for _ in range(bits)]
    for key in range(keys.start, keys.stop):
        count = min(NODE_ROWS, codes.shape[0] - key * NODE_ROWS)
        for bit, writer in enumerate(writers):
            with nogil:
                if bit % 32 == 0:
                    for row in range(count):
                        piece[row] = <uint64_t>codes[key * NODE_ROWS + row] >> bit
                    memset(&piece[count], 0, 4 * (NODE_ROWS - count))
                kernels().pack_slice(&piece[0], bit % 32, writer.words)
                writer.put_words(key)
    return writers


cdef void read_piece(
    const uint64_t* words, int bits, const uint32_t* rows, int64_t count, int32_t* codes
) noexcept nogil:
    """The codes of some rows of a node, from its slices as plain bits."""
    cdef int64_t i, bit
    if count < FEW_ROWS:
        for i in range(count):
            codes[i] = 0
            for bit in range(bits):
                codes[i] |= (words[bit * NODE_WORDS + rows[i] // 64] >> rows[i] % 64 & 1) << bit
        return
    kernels().unpack_codes(<uint8_t*>words, 8 * NODE_WORDS, bits, 0, rows[count - 1] + 1, codes)
    for i in range(count if count < NODE_ROWS else 0):
        codes[i] = codes[rows[i]]


def unpack(mask, slices, slice keys, Code[::1] out):
    """Write the codes of the mask's rows under `keys`. Returns how many they are."""
    cdef Reader reader = Reader([mask, *slices], 0)
    cdef uint64_t[:, ::1] words = np.zeros((PIECE + 1, NODE_WORDS), np.uint64)
    cdef int32_t[::1] piece = np.empty(NODE_ROWS + SLACK, np.int32)
    cdef uint32_t[::1] rows = np.empty(NODE_ROWS + SLACK, np.uint32)
    cdef int64_t key, low, bit, i, count, held = 0, bits = len(slices)
    cdef int64_t first = keys.start, stop = keys.stop
    cdef const Leaves* leaves
    with nogil:
        reader.rewind(first)
        for key in range(first, stop):
            reader.key, low = key, 0
            count = kernels().list_rows(reader.at(0), 0, &rows[0])
            memset(&out[held], 0, count * sizeof(Code))
            while count and low < bits:
                for bit in range(min(PIECE, bits - low)):
                    leaves = reader.at(1 + low + bit)
                    kernels().combine(OR, leaves, leaves, &words[bit, 0])
                read_piece(&words[0, 0], min(PIECE, bits - low), &rows[0], count, &piece[0])
                for i in range(count):
                    out[held + i] |= <uint64_t>piece[i] << low
                low += PIECE
            held += count
    return held
