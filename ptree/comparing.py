"""Comparing two columns row by row, slice by slice."""

from __future__ import annotations

import math
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from ptree import slices
from ptree._tree import PTree
from ptree.codings import Categories, Floats, Numbers
from ptree.slices import Slices

if TYPE_CHECKING:
    from ptree.column import Column


def above(x: Column, y: Column, or_equal: bool) -> PTree:
    rows, none = x.present & y.present, PTree.from_indices([], len(x))
    found = rows if or_equal else none
    for p, q in zip_longest(*_on_one_coding(x, y), fillvalue=none):
        found ^= (p ^ q) & (p ^ found)  # where the bits differ, the higher one decides
    return found & rows


def _on_one_coding(x: Column, y: Column) -> list[Slices]:
    a, b = x.coding, y.coding
    if a == b:
        return [x.slices, y.slices]
    if isinstance(a, Numbers) and isinstance(b, Numbers):
        return _on_one_grid(x, y)
    if not isinstance(a, Categories) and not isinstance(b, Categories):
        wide = Floats("float64")
        codes = [wide.codes(each._every_value().astype(np.float64)) for each in (x, y)]
        return [slices.from_codes(each, 64) for each in codes]
    if not isinstance(a, Categories) or not isinstance(b, Categories) or a.name != b.name:
        raise TypeError(
            f"a column of {a.name} values cannot be compared with one of {b.name} values"
        )
    if not (a.is_sorted and b.is_sorted):
        raise TypeError("these columns of categories do not have one order")
    labels = np.union1d(a.labels, b.labels)
    codes = [labels.searchsorted(each._every_value()).astype(np.uint32) for each in (x, y)]
    return [slices.from_codes(each, len(labels).bit_length()) for each in codes]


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
