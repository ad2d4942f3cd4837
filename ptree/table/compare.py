"""Comparing a column with a value, or with another column row by row.

Comparisons run on codes. A value is first placed among the column's codes, and two columns are
first given codes on a common scale. Only columns that have no such scale are decoded.
"""

import math
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree.bsi import operations
from ptree.bsi.operations import Slices
from ptree.encoding.encodings import Categories, Coding, Numbers
from ptree.encoding.fixed_point import EXACT_IN_FLOAT
from ptree.table.decoding import all_values
from ptree.table.sliced import SlicedColumn
from ptree.tree._ptree import PTree, in_order


def code_range(column: SlicedColumn, value: Any) -> tuple[int, int]:
    """Return the lowest code that is not below `value`, and the highest that is not above it.

    They are the same code if the column has the value, and further apart for a partial date. Each
    is at most one step outside the codes that the slices can hold.
    """
    coding = column.coding
    if isinstance(coding, Categories) and (period := coding.period(value)):
        return period
    position = coding.position(value)
    if position != position:  # NaN; math.isnan would overflow on a huge fraction
        raise ValueError(f"{value!r} is not one of this column's ordered categories")
    position = min(max(position, -1), 1 << len(column.slices))
    return math.ceil(position), math.floor(position)


def rows_in_range(column: SlicedColumn, low: int = 0, high: int | None = None) -> PTree:
    """Return the rows whose code lies from `low` to `high`, with both ends included."""
    if high is None:  # a range that ends at all ones is decided by the fewest slices
        high = (1 << len(column.slices)) - 1
    return operations.within(column.slices, column.present, [(low, high)])


def rows_above(x: SlicedColumn, y: SlicedColumn, or_equal: bool) -> PTree:
    """Return the rows in which x is above y, or equal to it if `or_equal`."""
    rows = x.present & y.present
    if not _can_compare_codes(x.coding, y.coding):
        xs, ys = _as_floats(x), _as_floats(y)
        return in_order(PTree.from_bools(xs >= ys if or_equal else xs > ys), None) & rows
    if not rows.count():
        return rows
    x_slices, y_slices = _on_one_coding(x, y)
    return operations.above(x_slices, y_slices, rows, or_equal)


def _can_compare_codes(a: Coding, b: Coding) -> bool:
    """Return False for two codings of numbers that have no common scale.

    The codes of floats share no scale with those of other numbers. Nor do decimals that came from
    floats of different widths, because 0.1 as a float32 is not 0.1 as a float64.
    """
    if isinstance(a, Numbers) and isinstance(b, Numbers):
        return a.kind == b.kind or not (a.grid.decimals and b.grid.decimals)
    return a == b or isinstance(a, Categories) or isinstance(b, Categories)


def _as_floats(column: SlicedColumn) -> Array:
    """Decode a column to floats that are wide enough to keep all the digits of its integers."""
    values = all_values(column)
    is_integer = values.dtype.kind in "iu"
    is_large = is_integer and np.abs(values, dtype=float).max(initial=0) >= EXACT_IN_FLOAT
    return values.astype(np.longdouble if is_large else np.float64, copy=False)


def _on_one_coding(x: SlicedColumn, y: SlicedColumn) -> list[Slices]:
    """Return slices for x and for y whose codes compare as the values do."""
    a, b = x.coding, y.coding
    if a == b:
        return [x.slices, y.slices]
    if isinstance(a, Numbers) and isinstance(b, Numbers):
        return _on_one_grid(x, y)
    if not isinstance(a, Categories) or not isinstance(b, Categories) or a.name != b.name:
        raise TypeError(
            f"a column of {a.name} values cannot be compared with one of {b.name} values"
        )
    if not (a.is_sorted and b.is_sorted):
        raise TypeError("these columns of categories do not have one order")
    # A full slice below x's slices turns its code c into 2c + 1. Each label of y then takes the odd
    # code of the same label in x, or the even code between its two neighbours.
    new_codes = a.keys.searchsorted(b.keys) + a.keys.searchsorted(b.keys, "right")
    y_codes = new_codes.astype(np.uint32)[operations.to_codes(y.slices, PTree.full(len(y)))]
    return [[PTree.full(len(x)), *x.slices], operations.from_codes(y_codes, len(x.slices) + 2)]


def _on_one_grid(x: SlicedColumn, y: SlicedColumn) -> list[Slices]:
    """Return the slices of both columns' codes on a grid that holds all their values."""
    decimals = max(x.grid.decimals, y.grid.decimals)
    scales = [10 ** (decimals - column.grid.decimals) for column in (x, y)]
    origins = [x.grid.origin * scales[0], y.grid.origin * scales[1]]
    steps = [x.grid.step * scales[0], y.grid.step * scales[1]]
    unit = math.gcd(*steps, origins[0] - origins[1])
    return [
        _multiply_add(column, step // unit, (origin - min(origins)) // unit)
        for column, step, origin in zip((x, y), steps, origins, strict=True)
    ]


def _multiply_add(column: SlicedColumn, factor: int, addend: int) -> Slices:
    """Return the slices of `factor * code + addend`, computed by shifts and ripple-carry adders."""
    if (factor, addend) == (1, 0):
        return column.slices
    zeros = PTree.from_indices([], len(column))
    bits = (factor * column.grid.top + addend).bit_length()
    total = [column.present if addend >> i & 1 else zeros for i in range(bits)]
    for shift in range(factor.bit_length()):
        if factor >> shift & 1:
            carry = zeros
            for i in range(shift, bits):
                bit = column.slices[i - shift] if i - shift < len(column.slices) else zeros
                half_sum = total[i] ^ bit
                next_carry = (total[i] & bit) | (half_sum & carry)
                total[i] = half_sum ^ carry
                carry = next_carry
    return total
