"""Quantiles. Codes keep the order of their values, so the k-th code gives the k-th value."""

from __future__ import annotations

import numbers
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree.bsi import operations
from ptree.encoding.encodings import Categories, Floats
from ptree.encoding.fixed_point import EXACT_IN_FLOAT
from ptree.table.aggregation.sums import as_column_number
from ptree.table.decoding import series_of_codes
from ptree.table.frames import polars_series
from ptree.table.sliced import SlicedColumn
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    import polars as pl

_as_fraction = lru_cache(maxsize=128)(Fraction)  # parsing takes as long as a small query


def check_quantile(q: Any) -> Fraction:
    """Return `q` as the exact decimal that it prints as, if it is a number from 0 to 1."""
    if not isinstance(q, numbers.Real) or not 0 <= float(q) <= 1:
        raise ValueError(f"q must be a number from 0 to 1, not {q!r}")
    return _as_fraction(str(q + 0))  # adding 0 turns a bool into an int


def quantile_of(column: SlicedColumn, rows: PTree, q: Any) -> Any:
    """Return one quantile over `rows`, which must all have a value, or None if there are none."""
    numerator, denominator = check_quantile(q).as_integer_ratio()
    if not rows.count():
        return None
    index, remainder = divmod(numerator * (rows.count() - 1), denominator)
    coding = column.coding
    lower, upper = operations.codes_at(column.slices, rows, index, index + (remainder > 0))
    if lower == upper or isinstance(coding, Categories):
        return coding.scalar(lower)
    fraction = Fraction(remainder, denominator)
    value = (1 - fraction) * coding.exact(lower) + fraction * coding.exact(upper)
    return as_column_number(column, value) if value % 1 == 0 else float(value)


def interpolate(
    column: SlicedColumn, code_pairs: Array, numerators: Array, denominator: int
) -> pl.Series:
    """Return the values that lie `numerators / denominator` of the way between pairs of codes.

    `code_pairs` has the lower codes in its first row and the upper codes in its second. Text and
    dates take the lower value.
    """
    lower_codes, upper_codes = code_pairs
    if isinstance(column.coding, Categories) or (lower_codes == upper_codes).all():
        return series_of_codes(column, lower_codes)
    if isinstance(column.coding, Floats):
        low, high = column.coding.values(code_pairs).astype(float)
        weights = (numerators / denominator).astype(float)
        with np.errstate(all="ignore"):
            return polars_series(np.where(low == high, low, (1 - weights) * low + weights * high))
    grid = column.grid
    # Python's integers keep the arithmetic exact where floats would not.
    is_small = max(2 * grid.magnitude, grid.step, 10**grid.decimals) * denominator < EXACT_IN_FLOAT
    low, high = code_pairs.astype(np.int64 if is_small else object)
    numerators = numerators.astype(low.dtype)
    units = grid.origin * denominator + grid.step * (low * denominator + (high - low) * numerators)
    return polars_series((units / (denominator * 10**grid.decimals)).astype(float))
