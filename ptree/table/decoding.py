"""Turning a column's slices and codes back into values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptree._util.arrays import Array
from ptree.bsi import operations
from ptree.encoding.encodings import Categories, Floats, Numbers
from ptree.encoding.fixed_point import EXACT_IN_FLOAT
from ptree.table.frames import polars_series
from ptree.table.sliced import SlicedColumn
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    import polars as pl


def all_values(column: SlicedColumn) -> Array:
    """Return a value for every row. A missing row gets an arbitrary one."""
    return _decode(column, operations.to_codes(column.slices, PTree.full(len(column))))


def values_with_missing(column: SlicedColumn) -> Array:
    """Return a value for every row, marking the missing rows as `Column.to_numpy` describes."""
    values = all_values(column)
    if column.present.count() == len(column):
        return values
    present, coding = column.present.to_bools(), column.coding
    if isinstance(coding, Categories):
        return np.where(present, values, np.array(None, values.dtype))
    if isinstance(coding, Numbers) and coding.grid.magnitude > EXACT_IN_FLOAT:
        return np.ma.MaskedArray(values, mask=~present)
    return np.where(present, values, np.nan)


def float_values(column: SlicedColumn, rows: PTree) -> Array:
    """Return the numbers in `rows` as float64. Text and dates raise TypeError."""
    return _as_floats(column, operations.to_codes(column.slices, rows))


def floats_under(column: SlicedColumn, rows: PTree, keys: slice) -> Array:
    """Like `float_values`, for the rows under a few keys."""
    return _as_floats(column, operations.codes_under(column.slices, rows, keys))


def _as_floats(column: SlicedColumn, codes: Array) -> Array:
    coding = column.coding if isinstance(column.coding, Floats) else column.grid
    return coding.values(codes).astype(np.float64, copy=False)


def series_of_codes(column: SlicedColumn, codes: Array) -> pl.Series:
    """Return the values that `codes` stand for in this column."""
    return polars_series(_decode(column, codes))


def _decode(column: SlicedColumn, codes: Array) -> Array:
    coding = column.coding
    if isinstance(coding, Categories) and not len(coding.labels):  # every row is missing
        return np.full(len(codes), None, coding.labels.dtype)
    return coding.values(codes)
