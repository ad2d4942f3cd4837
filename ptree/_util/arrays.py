"""Small NumPy helpers: aligned allocation, input conversion and offsets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

CACHE_LINE = 64  # bytes


def aligned_empty(count: int, dtype: DTypeLike) -> Array:
    """Allocate an uninitialised vector whose first element starts a cache line."""
    return _aligned(np.empty, count, dtype)


def aligned_zeros(count: int, dtype: DTypeLike) -> Array:
    """Allocate a vector of zeros whose first element starts a cache line."""
    return _aligned(np.zeros, count, dtype)


def _aligned(allocate: Callable[[int, DTypeLike], Array], count: int, dtype: DTypeLike) -> Array:
    size = count * np.dtype(dtype).itemsize
    block = allocate(size + CACHE_LINE, np.uint8)
    start = -block.__array_interface__["data"][0] % CACHE_LINE
    aligned: Array = block[start : start + size].view(dtype)
    return aligned


def as_vector(values: Any, name: str) -> Array:
    """Return `values` as a one-dimensional array that is aligned and in native byte order.

    Masked entries and other shapes raise ValueError, whose message calls the values `name`.
    """
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries")
    if type(getattr(values, "dtype", None)).__name__ in ("Int128", "UInt128"):
        values = values.to_list()  # Polars has these types, and NumPy has not
    array = np.asarray(values)
    if array.ndim != 1:
        found = f"shape {array.shape}" if array.ndim else type(values).__name__
        raise ValueError(f"{name} must be a one-dimensional sequence, not {found}")
    is_plain = array.dtype.isnative and array.flags.aligned
    return array if is_plain else array.astype(array.dtype.newbyteorder("="))


def is_missing(value: Any) -> bool:
    """Return whether a Python object is None, NaN, or one of pandas' nulls."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "NaN", "<NA>", "NaT")


def indptr_of(counts: Array) -> Array:
    """Return the offsets of consecutive groups of these sizes, like a CSR matrix's `indptr`."""
    indptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=indptr[1:])
    return indptr
