"""Checks and allocations that the whole engine shares."""

import numbers
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

CACHE_LINE = 64
MAX_ROWS = 2**31 - 2**15  # a node's key has 16 bits, and a row number 31


def aligned_empty(count: int, dtype: DTypeLike) -> Array:
    """An uninitialised vector that starts a cache line."""
    return _aligned(np.empty, count, dtype)


def aligned_zeros(count: int, dtype: DTypeLike) -> Array:
    return _aligned(np.zeros, count, dtype)


def _aligned(allocate: Callable[[int, DTypeLike], Array], count: int, dtype: DTypeLike) -> Array:
    size = count * np.dtype(dtype).itemsize
    block = allocate(size + CACHE_LINE, np.uint8)
    start = -block.__array_interface__["data"][0] % CACHE_LINE
    aligned: Array = block[start : start + size].view(dtype)
    return aligned


def as_vector(values: Any, name: str) -> Array:
    """`values` as an aligned one-dimensional array in native order, with nothing masked."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries")
    array = np.asarray(values)
    if array.ndim != 1:
        found = f"shape {array.shape}" if array.ndim else type(values).__name__
        raise ValueError(f"{name} must be a one-dimensional sequence, not {found}")
    is_plain = array.dtype.isnative and array.flags.aligned
    return array if is_plain else array.astype(array.dtype.newbyteorder("="))


def is_missing(value: Any) -> bool:
    """Whether a Python object is None, NaN, or one of pandas' nulls."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "NaN", "<NA>", "NaT")


def check_whole(value: Any, name: str, least: int) -> int:
    """`value` as an int, if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def check_size(size: Any) -> int:
    rows = check_whole(size, "size", 0)
    if rows > MAX_ROWS:
        raise ValueError(f"a tree holds at most {MAX_ROWS:,} rows, not {rows:,}")
    return rows


def starts_of(counts: Array) -> Array:
    """Where each of consecutive groups of these sizes starts, and where the last ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def checked_array(array: Any, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    """`array` itself, if a kernel can take it as one of this type and shape."""
    if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (dtype, shape):
        raise ValueError(f"expected an array of {np.dtype(dtype)} with the shape {shape}")
    return array


def pack_texts(texts: Iterable[str]) -> tuple[Array, Array]:
    """Where each string starts, and all their bytes in UTF-8."""
    encoded = [text.encode() for text in texts]
    starts = starts_of(np.array([len(text) for text in encoded], np.int64))
    return starts, np.frombuffer(b"".join(encoded), np.uint8)


def unpack_texts(starts: Array, packed: Array) -> Array:
    text = packed.tobytes()
    return np.array([text[a:b].decode() for a, b in pairwise(starts.tolist())], object)


def as_series(values: Array | list[Any]) -> Any:
    """A Polars series, which holds times in fewer units than NumPy does."""
    import polars as pl

    if isinstance(values, list):
        times = (each for each in values if isinstance(each, np.datetime64 | np.timedelta64))
        if (first := next(times, None)) is None:
            return pl.Series(values, strict=False)
        values = np.array(values, first.dtype)
    if values.dtype == object:
        return pl.Series(values.tolist(), dtype=pl.String)
    if values.dtype.kind in "Mm" and values.dtype not in ("M8[D]", "M8[ns]", "m8[ns]"):
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(values)
