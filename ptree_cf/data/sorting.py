"""Sorting COO triples."""

from itertools import pairwise

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import CHUNK, chunks
from ptree.parallel.threads import run_all, thread_count
from ptree_cf.data._counting_sort import counting_sort

_WORTH_THREADS = 1 << 20  # rows
_FITS_CACHE = 1 << 19  # rows


def sort_coo(major: Array, minor: Array, *carried: Array) -> list[Array]:
    """Sort by `major`, then `minor`, then input order. Returns every array in that order.

    Both keys are int32 and not negative.
    """
    if len(major) > _WORTH_THREADS:
        sort = _sort_within_groups if _is_sorted(major) else _sort_whole
    else:
        sort = _sort_by_counting if _suits_counting(major, minor) else _sort_whole
    return sort(major, minor, *carried)


def _suits_counting(major: Array, minor: Array) -> bool:
    """Tell whether the keys are dense, and the rows either fit the cache or need just one pass."""
    are_dense = len(major) > 0 and all(
        keys.dtype == np.int32 and keys.view(np.uint32).max() < len(keys) for keys in (major, minor)
    )
    return are_dense and (len(major) <= _FITS_CACHE or _is_sorted(minor))


def _sort_by_counting(major: Array, minor: Array, *carried: Array) -> list[Array]:
    order = None if _is_sorted(minor) else counting_sort(minor, minor.max() + 1)[0]
    order, counts = counting_sort(major, major.max() + 1, order)
    rows = order.astype(np.intp)
    others = (array.take(rows, mode="clip") for array in (minor, *carried))
    return [np.arange(len(counts), dtype=np.int32).repeat(counts), *others]


def _is_sorted(keys: Array) -> bool:
    parts = (keys[chunk.start : chunk.stop + 1] for chunk in chunks(len(keys)))
    return all((part[:-1] <= part[1:]).all() for part in parts)


def _sort_within_groups(major: Array, *others: Array) -> list[Array]:
    """Sort rows whose `major` is already sorted, a few groups at a time so as to stay in cache."""
    out = [np.empty(len(major), array.dtype) for array in others]

    def sort(part: slice) -> None:
        _, *found = _sort_whole(major[part], *(array[part] for array in others))
        for whole, own in zip(out, found, strict=True):
            whole[part] = own

    cuts = np.unique(major.searchsorted(major[:: CHUNK // 2])).tolist()
    run_all(sort, [slice(start, stop) for start, stop in pairwise([*cuts, len(major)])])
    return [major, *out]


def _sort_whole(major: Array, minor: Array, *carried: Array) -> list[Array]:
    count = len(major)
    row_bits, minor_bits = count.bit_length(), int(minor.max(initial=0)).bit_length()
    if row_bits + minor_bits + int(major.max(initial=0)).bit_length() > 63:
        order = np.lexsort((minor, major))
        return [array[order] for array in (major, minor, *carried)]

    # Sorting integers that pack both keys and the row number is several times quicker than argsort.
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
    _parallel_sort(keys)
    run_all(unpack, chunks(count))
    return out


def _parallel_sort(keys: Array) -> None:
    """Sort in place: split at medians until every thread has a part, then sort the parts."""

    def halve(part: Array) -> list[Array]:
        part.partition(len(part) // 2)
        return np.split(part, [len(part) // 2])

    parts = [keys]
    while len(parts) < thread_count(None) and len(parts[0]) > _WORTH_THREADS:
        parts = [half for halves in run_all(halve, parts) for half in halves]
    run_all(np.ndarray.sort, parts)
