"""Checks on arguments and on arrays read from files."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ptree._util.arrays import Array

MAX_ROWS = 2**31 - 2**15  # a node's key must fit in 16 bits, and a row number in 31


def check_whole(value: Any, name: str, least: int) -> int:
    """Return the argument `name` as an int, or raise unless it is an integer of `least` or more."""
    if isinstance(value, bool) or not isinstance(value, int | numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def check_size(size: Any) -> int:
    """Return a number of rows as an int, or raise if a tree cannot have that many."""
    rows = check_whole(size, "size", 0)
    if rows > MAX_ROWS:
        raise ValueError(f"a tree holds at most {MAX_ROWS:,} rows, not {rows:,}")
    return rows


def checked_array(array: Any, dtype: DTypeLike, shape: tuple[int, ...]) -> Array:
    """Return `array` unchanged, or raise unless it has exactly this type and shape."""
    if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (dtype, shape):
        raise ValueError(f"expected an array of {np.dtype(dtype)} with the shape {shape}")
    return array
