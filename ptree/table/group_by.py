"""GroupBy: aggregates of a table's columns for each combination of key values.

The slices of all the keys are stacked into one combined key, whose codes `ptree.bsi.group_by`
groups by. This module turns the records that it returns into frames of values.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.bsi import operations
from ptree.bsi.group_by import aggregate, distinct_keys, sorted_codes_at
from ptree.encoding.encodings import Floats
from ptree.table.decoding import float_values, series_of_codes
from ptree.table.frames import polars_series
from ptree.table.names import resolve_name
from ptree.table.quantiles import check_quantile, interpolate
from ptree.table.sliced import SlicedColumn, check_mask, present_rows
from ptree.tree._ptree import PTree, built

if TYPE_CHECKING:
    import polars as pl

_MAX_KEY_SLICES = 64  # a combined key is one 64-bit code


class _Key(NamedTuple):
    """One key column and its slices within the combined key.

    If the column has missing rows, they are the last of `slices`, so that they sort last. If the
    key was renumbered to take fewer slices, `original_codes` maps the new codes back.
    """

    column: SlicedColumn
    slices: operations.Slices
    original_codes: Array | None = None


class GroupBy:
    """The rows of a table in groups, as `Table.group_by` returns them.

    Each aggregate returns a Polars frame with a row for each group, sorted ascending by the keys.
    The keys come first. The last column holds the aggregate and is named after the aggregated
    column, with `_value` added if that is also a key. As in SQL, the rows with a missing key form a
    group, whose key is null and sorts last. A group without values has a count and a sum of 0, and
    null for the other aggregates.

    Args:
        columns: The table's columns by name.
        keys: The names of the columns to group by.

    Examples:
        >>> table = ptree.Table({"cover": ["crop", "water", "crop"], "red": [40, 10, 60]})
        >>> table.group_by("cover").mean("red", where=table["red"] > 20).to_dicts()
        [{'cover': 'crop', 'red': 50.0}]
    """

    def __init__(self, columns: Mapping[str, SlicedColumn], keys: list[str]) -> None:
        if not keys:
            raise ValueError("group_by needs at least one column")
        self._columns = columns
        self._keys = {name: _key(columns[name], columns[name].slices) for name in keys}
        if sum(len(key.slices) for key in self._keys.values()) > _MAX_KEY_SLICES:
            self._keys = {name: _renumbered(columns[name]) for name in keys}
        # The first key takes the highest bits, so the groups sort by it first.
        self._slices = [tree for key in reversed(self._keys.values()) for tree in key.slices]
        if len(self._slices) > _MAX_KEY_SLICES:
            raise ValueError("these keys have more than 2^64 combinations of values")

    def count(self, column: str | int | None = None, where: PTree | None = None) -> pl.DataFrame:
        """Count the rows in each group.

        Args:
            column: The name or position of a column. If it is given, only the rows that have a
                value in it are counted.
            where: The rows to include. The default is all of them.

        Returns:
            A frame of the keys and a column named `count`.

        Examples:
            >>> ptree.Table({"key": ["a", "b", "a"]}).group_by("key").count().rows()
            [('a', 2), ('b', 1)]
        """
        if isinstance(column, PTree):  # called as count(where)
            column, where = None, column
        value_trees = [] if column is None else [self._column(column).present]
        groups = aggregate(self._slices, self._rows(where), value_trees)
        counts = groups["count" if value_trees else "rows"]
        return self._frame(groups, "count", counts.astype(np.int64))

    def sum(self, column: str | int, where: PTree | None = None) -> pl.DataFrame:
        """Add up a column in each group.

        Args:
            column: The name or position of a column of numbers.
            where: The rows to include. The default is all of them.

        Returns:
            A frame of the keys and the sums. Integer sums take 128 bits if 64 are too few.

        Examples:
            >>> table = ptree.Table({"key": ["a", "b", "a"], "x": [1, 5, 3]})
            >>> table.group_by("key").sum("x").rows()
            [('a', 4), ('b', 5)]
        """
        groups, totals, scale = self._sums(self._column(column), self._rows(where))
        return self._frame(
            groups, column, _sums_for_frame(totals if scale == 1 else totals / scale)
        )

    def mean(self, column: str | int, where: PTree | None = None) -> pl.DataFrame:
        """Compute the arithmetic mean of a column in each group.

        Args:
            column: The name or position of a column of numbers.
            where: The rows to include. The default is all of them.

        Returns:
            A frame of the keys and the means.

        Examples:
            >>> table = ptree.Table({"key": ["a", "b", "a"], "x": [1, 5, 3]})
            >>> table.group_by("key").mean("x").rows()
            [('a', 2.0), ('b', 5.0)]
        """
        groups, totals, scale = self._sums(self._column(column), self._rows(where))
        means = totals / (groups["count"].clip(1).astype(totals.dtype) * scale)
        return self._frame(groups, column, means.astype(np.float64), groups["count"] == 0)

    def min(self, column: str | int, where: PTree | None = None) -> pl.DataFrame:
        """Find the lowest value of a column in each group.

        Args:
            column: The name or position of a column.
            where: The rows to include. The default is all of them.

        Returns:
            A frame of the keys and the lowest values.

        Examples:
            >>> table = ptree.Table({"key": ["a", "b", "a"], "x": [1, 5, 3]})
            >>> table.group_by("key").min("x").rows()
            [('a', 1), ('b', 5)]
        """
        return self._extreme(column, where, "min")

    def max(self, column: str | int, where: PTree | None = None) -> pl.DataFrame:
        """Find the highest value of a column in each group.

        Args:
            column: The name or position of a column.
            where: The rows to include. The default is all of them.

        Returns:
            A frame of the keys and the highest values.

        Examples:
            >>> table = ptree.Table({"key": ["a", "b", "a"], "x": [1, 5, 3]})
            >>> table.group_by("key").max("x").rows()
            [('a', 3), ('b', 5)]
        """
        return self._extreme(column, where, "max")

    def var(self, column: str | int, where: PTree | None = None, ddof: int = 0) -> pl.DataFrame:
        """Compute the variance of a column in each group.

        Args:
            column: The name or position of a column of numbers.
            where: The rows to include. The default is all of them.
            ddof: The sum of squared deviations is divided by the count less this number.

        Returns:
            A frame of the keys and the variances, with null where a group has too few values.

        Examples:
            >>> table = ptree.Table({"key": ["a", "b", "a"], "x": [1, 5, 3]})
            >>> table.group_by("key").var("x").rows()
            [('a', 1.0), ('b', 0.0)]
        """
        values, rows = self._column(column), self._rows(where)
        groups, group_of_row = self._assign_rows(values, rows)
        known = present_rows(values, rows)
        counts = groups["count"].astype(np.int64)
        if isinstance(values.coding, Floats):
            deviations = float_values(values, known)
        else:
            # Floats would lose the low digits of large numbers, so subtract each group's minimum
            # while the values are still whole codes.
            minima = aggregate(self._slices, rows, _value_trees(values), extremes=True)["min"]
            _, step = values.grid.intercept_and_slope
            deviations = (operations.to_codes(values.slices, known) - minima[group_of_row]) * step
        with np.errstate(all="ignore"):
            means = np.bincount(group_of_row, deviations, len(groups)) / counts
            deviations -= means[group_of_row]
            squares = np.bincount(group_of_row, deviations**2, len(groups))
            variances = squares / (counts - check_whole(ddof, "ddof", 0))
        return self._frame(groups, column, variances, counts <= ddof)

    def median(self, column: str | int, where: PTree | None = None) -> pl.DataFrame:
        """Find the median of a column in each group.

        Args:
            column: The name or position of a column.
            where: The rows to include. The default is all of them.

        Returns:
            A frame of the keys and the medians.

        Examples:
            >>> table = ptree.Table({"key": ["a", "b", "a"], "x": [1, 5, 3]})
            >>> table.group_by("key").median("x").rows()
            [('a', 2.0), ('b', 5.0)]
        """
        return self.quantile(column, 0.5, where)

    def quantile(self, column: str | int, q: float, where: PTree | None = None) -> pl.DataFrame:
        """Find a quantile of a column in each group, interpolating as `Column.quantile` does.

        Args:
            column: The name or position of a column.
            q: A number from 0 to 1.
            where: The rows to include. The default is all of them.

        Returns:
            A frame of the keys and the quantiles.

        Examples:
            >>> table = ptree.Table({"key": ["a", "b", "a"], "x": [1, 5, 3]})
            >>> table.group_by("key").quantile("x", 0.25).rows()
            [('a', 1.5), ('b', 5.0)]
        """
        values, rows = self._column(column), self._rows(where)
        numerator, denominator = check_quantile(q).as_integer_ratio()
        groups = aggregate(self._slices, rows, [values.present])
        has_values = groups["count"] > 0
        filled = groups[has_values]

        # A group's quantile is at (count - 1) * q among its sorted values, in exact arithmetic.
        positions = (filled["count"].astype(object) - 1) * numerator
        lower, remainders = positions // denominator, positions % denominator
        indices = np.array([lower, lower + (remainders > 0)], np.int64)
        known = present_rows(values, rows)
        code_pairs = sorted_codes_at(self._slices, values.slices, known, filled, indices)
        quantiles = interpolate(values, code_pairs, remainders, denominator)

        index_in_filled = polars_series(np.cumsum(has_values) - 1)
        index_in_filled = index_in_filled.set(polars_series(~has_values), None)
        return self._frame(groups, column, quantiles.gather(index_in_filled))

    def _column(self, column: str | int) -> SlicedColumn:
        return self._columns[resolve_name(self._columns, column)]

    def _rows(self, where: PTree | None) -> PTree:
        present = next(iter(self._columns.values())).present
        if where is None:
            return PTree.full(len(present))
        return built(check_mask(where, len(present), present.row_order))

    def _sums(self, values: SlicedColumn, rows: PTree) -> tuple[Array, Array, int]:
        """Return the groups, their totals, and the scale by which the totals must be divided.

        The totals of numbers on a grid are Python's integers, so they are exact.
        """
        if isinstance(values.coding, Floats):
            groups, group_of_row = self._assign_rows(values, rows)
            floats = float_values(values, present_rows(values, rows))
            return groups, np.bincount(group_of_row, floats, len(groups)).astype(float), 1
        grid = values.grid
        groups = aggregate(self._slices, rows, _value_trees(values))
        count, low, high = (groups[name].astype(object) for name in ("count", "low", "high"))
        return groups, grid.origin * count + grid.step * (low + (high << 32)), 10**grid.decimals

    def _extreme(self, column: str | int, where: PTree | None, field: str) -> pl.DataFrame:
        values = self._column(column)
        groups = aggregate(self._slices, self._rows(where), _value_trees(values), extremes=True)
        is_empty = groups["count"] == 0
        codes = groups[field] * ~is_empty  # an empty group's code may stand for no value
        return self._frame(groups, column, series_of_codes(values, codes), is_empty)

    def _assign_rows(self, values: SlicedColumn, rows: PTree) -> tuple[Array, Array]:
        """Return the groups, and the index of its group for each row that has a value."""
        groups = aggregate(self._slices, rows, [values.present])
        distinct, indices = distinct_keys(self._slices, present_rows(values, rows))
        return groups, groups["code"].searchsorted(distinct)[indices]

    def _frame(
        self, groups: Array, column: str | int, results: Any, is_null: Array | None = None
    ) -> pl.DataFrame:
        """Make the frame of each group's keys and its result."""
        import polars as pl

        frame = {}
        shift = len(self._slices)
        for name, key in self._keys.items():
            shift -= len(key.slices)
            codes = (groups["code"] >> np.uint64(shift)) & np.uint64(2 ** len(key.slices) - 1)
            frame[name] = _key_values(key, codes)
        name = "count" if column == "count" else resolve_name(self._columns, column)
        series = pl.Series(results, strict=False)
        if is_null is not None and is_null.any():
            series = series.scatter(np.flatnonzero(is_null), None)
        return pl.DataFrame(frame | {f"{name}_value" if name in frame else name: series})


def _value_trees(column: SlicedColumn) -> list[PTree]:
    return [column.present, *column.slices]


def _key(column: SlicedColumn, slices: operations.Slices, codes: Array | None = None) -> _Key:
    missing = [built(~column.present)] if column.present.count() < len(column) else []
    return _Key(column, [*slices, *missing], codes)


def _key_values(key: _Key, codes: Array) -> pl.Series:
    """Return the values that a key's codes stand for, with null for the missing rows."""
    is_missing = np.zeros(len(codes), bool)
    if key.column.present.count() < len(key.column):
        is_missing = codes >= np.uint64(2 ** (len(key.slices) - 1))
        codes = codes * ~is_missing
    if key.original_codes is not None:
        codes = key.original_codes[codes]
    values = series_of_codes(key.column, codes)
    return values.scatter(np.flatnonzero(is_missing), None) if is_missing.any() else values


def _renumbered(column: SlicedColumn) -> _Key:
    """Number a key's distinct codes from 0, which keeps their order and takes fewer slices."""
    codes = operations.to_codes(column.slices, PTree.full(len(column)))
    distinct, new_codes = np.unique(codes, return_inverse=True)
    slices = operations.from_codes(new_codes.astype(np.uint32), len(distinct).bit_length())
    return _key(column, slices, distinct)


def _sums_for_frame(totals: Array) -> Array | pl.Series:
    """Give floats 64 bits, and give integers 64 bits if they all fit, or else 128."""
    import polars as pl

    values = totals.tolist()
    if totals.dtype != object or (values and isinstance(values[0], float)):
        return totals.astype(np.float64)
    return pl.Series(values, dtype=pl.Int64 if all(abs(v) < 2**63 for v in values) else pl.Int128)
