"""Comparing two columns row by row, slice by slice."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ptree._util.arrays import Array
from ptree.bsi import operations
from ptree.bsi.operations import Slices
from ptree.encoding.encodings import Categories, Coding, Numbers
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    from ptree.table.column import Column


def above(x: Column, y: Column, or_equal: bool) -> PTree:
    rows = x.present & y.present
    if not _share_codes(x.coding, y.coding):
        xs, ys = map(_as_floats, (x, y))
        return PTree.from_bools(xs >= ys if or_equal else xs > ys) & rows
    if not rows.count():
        return rows
    x_slices, y_slices = _on_one_coding(x, y)
    return operations.above(x_slices, y_slices, rows, or_equal)


def _share_codes(a: Coding, b: Coding) -> bool:
    """Floats share no scale with other numbers, and 0.1 as a float32 is not 0.1."""
    if isinstance(a, Numbers) and isinstance(b, Numbers):
        return a.kind == b.kind or not (a.grid.decimals and b.grid.decimals)
    return a == b or isinstance(a, Categories) or isinstance(b, Categories)


def _as_floats(column: Column) -> Array:
    values = column._every_value()
    is_large = values.dtype.kind in "iu" and np.abs(values, dtype=float).max(initial=0) >= 2**53
    return values.astype(np.longdouble if is_large else np.float64, copy=False)


def _on_one_coding(x: Column, y: Column) -> list[Slices]:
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
    # x's labels take the odd codes, and y's fall on or between them.
    places = (a.keys.searchsorted(b.keys) + a.keys.searchsorted(b.keys, "right")).astype(np.uint32)
    codes = places[operations.to_codes(y.slices, PTree.full(len(y)))]
    return [[PTree.full(len(x)), *x.slices], operations.from_codes(codes, len(x.slices) + 2)]


def _on_one_grid(x: Column, y: Column) -> list[Slices]:
    """The slices of both columns' codes on a grid that holds them both."""
    decimals = max(x.grid.decimals, y.grid.decimals)
    scales = [10 ** (decimals - column.grid.decimals) for column in (x, y)]
    origins = [x.grid.origin * scales[0], y.grid.origin * scales[1]]
    steps = [x.grid.step * scales[0], y.grid.step * scales[1]]
    unit = math.gcd(*steps, origins[0] - origins[1])
    return [
        _multiply_add(column, step // unit, (origin - min(origins)) // unit)
        for column, step, origin in zip((x, y), steps, origins, strict=True)
    ]


def _multiply_add(column: Column, factor: int, addend: int) -> Slices:
    """The slices of factor * code + addend, by shifts and ripple-carry adders."""
    if (factor, addend) == (1, 0):
        return column.slices
    none = PTree.from_indices([], len(column))
    bits = (factor * column.grid.top + addend).bit_length()
    total = [column.present if addend >> i & 1 else none for i in range(bits)]
    for shift in range(factor.bit_length()):
        if factor >> shift & 1:
            carry = none
            for i in range(shift, bits):
                bit = column.slices[i - shift] if i - shift < len(column.slices) else none
                odd = total[i] ^ bit
                total[i], carry = odd ^ carry, total[i] & bit | odd & carry
    return total
