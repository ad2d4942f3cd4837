"""Sorting ratings into their cells, and settling a cell that is given twice."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import CHUNK, chunks
from ptree.parallel.threads import run_all, thread_count

Duplicates = Literal["first", "last", "mean"]

_WORTH_THREADS = 1 << 20


def sort_coo(major: Array, minor: Array, *carried: Array) -> list[Array]:
    """Sort by `major`, then `minor`, then input order. Returns every array in that order.

    Both keys are int32 and not negative.
    """
    if len(major) > _WORTH_THREADS and _rises(major):
        return _sort_within_groups(major, minor, *carried)
    return _sort_whole(major, minor, *carried)


def _rises(keys: Array) -> bool:
    parts = (keys[chunk.start : chunk.stop + 1] for chunk in chunks(len(keys)))
    return all((part[:-1] <= part[1:]).all() for part in parts)


def _sort_within_groups(major: Array, *others: Array) -> list[Array]:
    """Rows that come grouped are sorted a few groups at a time, in cache and with no large keys."""
    out = [np.empty(len(major), array.dtype) for array in others]

    def sort(part: slice) -> None:
        _, *found = _sort_whole(major[part], *(array[part] for array in others))
        for whole, own in zip(out, found, strict=True):
            whole[part] = own

    cuts = np.unique(major.searchsorted(major[:: CHUNK // 2])).tolist()
    run_all(sort, list(map(slice, cuts, [*cuts[1:], len(major)])))
    return [major, *out]


def _sort_whole(major: Array, minor: Array, *carried: Array) -> list[Array]:
    count = len(major)
    row_bits, minor_bits = count.bit_length(), int(minor.max(initial=0)).bit_length()
    if row_bits + minor_bits + int(major.max(initial=0)).bit_length() > 63:
        order = np.lexsort((minor, major))
        return [array[order] for array in (major, minor, *carried)]

    # Sorting whole numbers that carry their own row is several times quicker than an argsort.
    keys = np.empty(count, np.int64)
    out = [np.empty(count, array.dtype) for array in (major, minor, *carried)]

    def pack(chunk: slice) -> None:
        key = keys[chunk]
        key[:] = major[chunk]
        key <<= minor_bits
        key |= minor[chunk]
        key <<= row_bits
        key |= np.arange(chunk.start, chunk.stop)

    def unpack(chunk: slice) -> None:
        key = keys[chunk]
        rows = key & (2**row_bits - 1)
        for array, result in zip(carried, out[2:], strict=True):
            array.take(rows, out=result[chunk], mode="clip")
        key >>= row_bits
        out[1][chunk] = key & (2**minor_bits - 1)
        out[0][chunk] = key >> minor_bits

    run_all(pack, chunks(count))
    _sort(keys)
    run_all(unpack, chunks(count))
    return out


def _sort(keys: Array) -> None:
    """Split at medians until every thread has a part, then sort the parts."""

    def halve(part: Array) -> list[Array]:
        part.partition(len(part) // 2)
        return np.split(part, [len(part) // 2])

    parts = [keys]
    while len(parts) < thread_count(None) and len(parts[0]) > _WORTH_THREADS:
        parts = [half for halves in run_all(halve, parts) for half in halves]
    run_all(np.ndarray.sort, parts)


def settle(
    repeats: Array,
    values: Array,
    times: Array | None,
    duplicates: Duplicates | None,
    name_cell: Callable[[int], str],
) -> tuple[Array, Array | None]:
    """One value and time for each cell. `repeats` marks the rows in the same cell as the last."""
    firsts = np.flatnonzero(~repeats)
    cells = np.cumsum(~repeats) - 1
    rows = np.arange(len(values))
    if times is not None:
        latest = np.maximum.reduceat(times, firsts)
        rows, times = rows[times == latest[cells]], latest
        firsts = np.flatnonzero(np.diff(cells[rows], prepend=-1))
    values, ends = values[rows], np.append(firsts[1:], len(rows))

    lowest, highest = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    differ = lowest != highest
    if duplicates is None and differ.any():
        cell = differ.argmax()
        raise ValueError(
            f"{name_cell(rows[firsts[cell]])} both {lowest[cell]} and {highest[cell]}"
            f"{'' if times is None else ' at the same time'}: "
            "pass duplicates='last', 'first' or 'mean'"
        )
    if duplicates == "mean":
        rising = values[np.lexsort((values, cells[rows]))]  # so that row order cannot matter
        means = np.add.reduceat(rising, firsts, dtype=np.float64) / (ends - firsts)
        return np.where(differ, means, lowest), times
    return values[ends - 1 if duplicates == "last" else firsts], times
