"""Comparing a column with a value, or with another column row by row.

Comparisons run on codes. A value is first placed among the column's codes. Computed columns, and
columns on two grids, are compared by the sign of their difference. Only columns that have no common
scale are decoded.
"""

import math
import operator
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree.bsi import operations
from ptree.bsi.operations import Slices
from ptree.encoding.encodings import Categories, Coding, Numbers, codes_of
from ptree.encoding.fixed_point import EXACT_IN_FLOAT
from ptree.table.decoding import all_values
from ptree.table.rowwise.computed import ComputedColumn, exact_value
from ptree.table.rowwise.formulas import Comparison, Formula
from ptree.table.sliced import SlicedColumn
from ptree.tree._ptree import PTree, in_order

_TYPED_DIGITS = 12  # a float with more digits than this is taken to be the result of rounding


def rows_comparing(column: ComputedColumn, comparison: Comparison, other: Any) -> PTree:
    """Return the rows in which a column compares so with a value, or with another column."""
    is_column = isinstance(other, ComputedColumn)
    if difference := _exact_difference(column, other):
        return difference.rows_against_zero(comparison)
    if comparison is operator.ne:
        rows = column.present & other.present if is_column else column.present
        return rows ^ rows_comparing(column, operator.eq, other)
    if not is_column:
        return _rows_against_value(column, comparison, other)
    if comparison is operator.eq:
        return rows_above(column, other, or_equal=True) ^ rows_above(column, other, or_equal=False)
    x, y = (column, other) if comparison(1, 0) else (other, column)
    return rows_above(x, y, or_equal=comparison(0, 0))


def _exact_difference(column: ComputedColumn, other: Any) -> Formula | None:
    """Return `column - other`, if one is a formula and they are to be compared without storing it.

    A rounded float, such as a quotient's own maximum, is compared with the rounded values instead.
    """
    columns = [each for each in (column, other) if isinstance(each, ComputedColumn)]
    formulas = [each.formula_for_query() for each in columns]
    if not any(formulas):
        return None
    if isinstance(other, float) and float(f"{other:.{_TYPED_DIGITS}g}") != other:
        return None
    x, y = exact_value(column), exact_value(other)
    difference = x - y if x and y else None
    return None if difference is None or difference.is_too_large else difference


def _rows_against_value(column: SlicedColumn, comparison: Comparison, value: Any) -> PTree:
    if comparison is operator.eq and column.coding.name != "date":
        return operations.among(column.slices, column.present, codes_of(column.coding, [value]))
    low, high = code_range(column, value)  # a period is one range of codes, however many it has
    match comparison:
        case operator.ge:
            return rows_in_range(column, low=low)
        case operator.gt:
            return rows_in_range(column, low=high + 1)
        case operator.le:
            return rows_in_range(column, high=high)
        case operator.lt:
            return rows_in_range(column, high=low - 1)
    return rows_in_range(column, low, high)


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
    if isinstance(x.coding, Numbers) and isinstance(y.coding, Numbers):
        a, b = x.grid, y.grid
        if (a.origin, a.step, a.decimals) == (b.origin, b.step, b.decimals):
            return operations.above(x.slices, y.slices, rows, or_equal)
        difference = Formula.of_column(x) - Formula.of_column(y)
        return difference.rows_against_zero(operator.ge if or_equal else operator.gt)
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
    if not isinstance(a, Categories) or not isinstance(b, Categories) or a.name != b.name:
        raise TypeError(
            f"a column of {a.name} values cannot be compared with one of {b.name} values"
        )
    if not (a.is_sorted and b.is_sorted):
        raise TypeError("these columns of categories do not have one order")
    # A full slice below x's slices turns its code c into 2c + 1. Each label of y then takes the odd
    # code of the same label in x, or the even code between its two neighbours.
    new_codes = a.keys.searchsorted(b.keys) + a.keys.searchsorted(b.keys, "right")
    ys = operations.recoded(y.slices, len(y), new_codes.astype(np.uint32).take, len(x.slices) + 2)
    return [[PTree.full(len(x)), *x.slices], ys]
