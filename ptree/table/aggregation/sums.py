"""Sums, variances and dot products of columns.

For numbers on a fixed-point grid, these come from root counts of the slices. They are exact
fractions until the result is rounded, once. Other floats are added in float64.
"""

from fractions import Fraction
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ptree._util.validation import check_whole
from ptree.bsi import operations
from ptree.encoding.encodings import Floats
from ptree.table.decoding import float_values, floats_under
from ptree.table.sliced import SlicedColumn, deferred_present_rows, present_rows
from ptree.tree._ptree import PTree

T = TypeVar("T")


class Sums(NamedTuple, Generic[T]):
    """The six sums of two columns x and y, over the rows in which both have a value.

    They are all that a correlation, a cosine or a least-squares line needs. Each field is a number
    for one pair of columns, or an array for many pairs.

    Attributes:
        n: The number of those rows.
        x: The sum of x.
        y: The sum of y.
        xx: The sum of the squares of x.
        yy: The sum of the squares of y.
        xy: The sum of the products of x and y.

    Examples:
        >>> sums = ptree.Column([1, 2, None]).pair_sums(ptree.Column([3, 4, 5]))
        >>> sums.n, sums.xy
        (2, 11)
    """

    n: T
    x: T
    y: T
    xx: T
    yy: T
    xy: T


def as_column_number(column: SlicedColumn, value: Fraction | float) -> int | float:
    """Convert an exact result to an int for a column of integers, and otherwise to a float."""
    is_fractional = isinstance(column.coding, Floats) or column.grid.decimals
    return float(value) if is_fractional else int(value)


def count_and_sum(column: SlicedColumn, where: PTree | None) -> tuple[int, Fraction | float]:
    """Return the number of values in the rows of `where`, and their sum."""
    coding = column.coding
    if isinstance(coding, Floats):
        rows = present_rows(column, where)
        if coding.kind != "float16":
            return rows.count(), operations.sum_floats(column.slices, rows)
        with np.errstate(all="ignore"):
            return rows.count(), float(float_values(column, rows).sum())
    grid = column.grid
    count, code_sum = operations.count_and_sum_codes(
        column.slices, deferred_present_rows(column, where)
    )
    return count, Fraction(grid.origin * count + grid.step * code_sum, 10**grid.decimals)


def variance(column: SlicedColumn, rows: PTree, ddof: int) -> float | None:
    """Return the variance over `rows`, which must all have a value, or None if they are too few."""
    n = rows.count()
    if isinstance(column.coding, Floats):
        return _squared_deviations(column, rows) / (n - ddof) if n > ddof else None
    grid = column.grid
    if n <= (ddof := check_whole(ddof, "ddof", 0)):
        return None
    x, _, xx = operations.sums_of_pair(column.slices, column.slices, rows)
    spread: float = (n * xx - x * x) * grid.step**2 / (n * (n - ddof) * 100**grid.decimals)
    return spread


def _squared_deviations(column: SlicedColumn, rows: PTree) -> float:
    """Add up the squares of the floats' distances from their mean."""
    mean = count_and_sum(column, rows)[1] / max(rows.count(), 1)

    def of_piece(keys: slice) -> float:
        with np.errstate(all="ignore"):
            deviations = floats_under(column, rows, keys)
            deviations -= float(mean)
            return float(np.square(deviations, out=deviations).sum())

    return operations.add_up(operations.map_pieces(of_piece, len(rows)))


def dot_product(x: SlicedColumn, y: SlicedColumn, rows: PTree) -> int | float:
    """Return the sum of products over `rows`, in all of which both columns must have a value."""
    if isinstance(x.coding, Floats) or isinstance(y.coding, Floats):
        with np.errstate(all="ignore"):
            return float((float_values(x, rows) * float_values(y, rows)).sum())
    # Each value is origin + step × code, so the products expand into sums of the codes.
    a, b = x.grid, y.grid
    xs, ys, xy = operations.sums_of_pair(x.slices, y.slices, rows)
    units = a.step * b.step * xy + a.origin * b.step * ys + b.origin * a.step * xs
    product = Fraction(units + a.origin * b.origin * rows.count(), 10 ** (a.decimals + b.decimals))
    return float(product) if b.decimals else as_column_number(x, product)
