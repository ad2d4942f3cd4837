"""Writing sparse columns into a forest, and checking the input and the stored arrays."""

import numpy as np

from ptree._util.arrays import Array, aligned_empty, indptr_of
from ptree.encoding.fixed_point import Grid
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.threads import run_all
from ptree.sparse.sums import TASK_ENTRIES
from ptree.tree._forest import ARRAY_SLACK, SLICE_SLACK, Forest, write_trees

_MAX_UNITS = 2**40  # so that a value less its offsets fits in 64 bits beside a 16-bit label


def build_forest(
    indptr: Array, rows: Array, codes: Array, size: int, bits: int, threads: int | None = None
) -> Forest:
    """Store the columns of a CSC matrix, whose values are codes of `bits` bits."""

    def write(part: slice) -> tuple[Array, Array, Array, Array]:
        return write_trees(indptr[part.start : part.stop + 1], rows)

    written = run_all(write, balanced_chunks(np.diff(indptr), TASK_ENTRIES), threads)
    node_counts, payload_sizes, nodes, payloads = zip(*written, strict=True)
    payload = aligned_empty(sum(map(len, payloads)) + ARRAY_SLACK, np.uint16)
    arrays = {
        "entry_starts": indptr,
        "node_starts": indptr_of(np.concatenate(node_counts)),
        "payload_starts": indptr_of(np.concatenate(payload_sizes)),
        "nodes": np.concatenate(nodes),
        "payload": np.concatenate([*payloads, np.zeros(ARRAY_SLACK, np.uint16)], out=payload),
        "slices": _pack_slices(codes, bits, threads),
    }
    return Forest(size, bits, arrays)


def _pack_slices(codes: Array, bits: int, threads: int | None) -> Array:
    slices = np.zeros((bits, (len(codes) + 7) // 8 + SLICE_SLACK), np.uint8)

    def pack(part: slice) -> None:
        for bit in range(bits):
            packed = np.packbits(codes[part] & (1 << bit) != 0, bitorder="little")
            slices[bit, part.start // 8 :][: len(packed)] = packed

    run_all(pack, chunks(len(codes)), threads)
    return slices.ravel()


def checked_layout(indptr: Array, rows: Array, size: int) -> tuple[Array, Array]:
    """A caller's `starts` and `rows`, in the types that `build_forest` takes."""
    if indptr.dtype.kind not in "iu" or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError("starts and rows must be integers")
    indptr = indptr.astype(np.int64)
    if len(indptr) < 2 or indptr[0] != 0 or indptr[-1] != len(rows) or np.diff(indptr).min() < 0:
        raise ValueError("starts must rise from 0 to the number of rows given")
    if rows.size and not 0 <= rows.min() <= rows.max() < size:
        raise ValueError(f"rows must be from 0 to {size - 1}")
    return indptr, np.ascontiguousarray(rows, np.uint32)


def check_value_range(grid: Grid) -> None:
    if max(-grid.origin, grid.highest) > _MAX_UNITS:
        largest = _MAX_UNITS // 10**grid.decimals
        raise ValueError(f"values with {grid.decimals} decimals must lie within ±{largest:,}")


def check_stored_codes(slices: Array, grid: Grid) -> None:
    """Raise if any code in the packed slices is above the grid's top."""
    is_above = np.zeros(1, np.uint8)  # a bit for each entry, comparing from the lowest slice up
    for bit, ones in enumerate(slices.reshape(grid.bits, -1) if grid.bits else ()):
        is_above = is_above & ones if grid.top >> bit & 1 else is_above | ones
    if is_above.any():
        raise ValueError("a value is above the stated highest")
