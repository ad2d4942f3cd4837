"""Aggregates of a table by group."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.bsi import operations
from ptree.bsi.group_by import codes_at, groups, numbered
from ptree.encoding.encodings import Categories, Floats
from ptree.table.column import Column, as_share
from ptree.table.frames import polars_series
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    import polars as pl

    from ptree.table.table import Table

Name = str | int
_MOST_SLICES = 64


class GroupBy:
    """Each aggregate gives a frame of the keys, rising, and a column named after the one asked for.

    A row with a missing key is in no group.
    """

    def __init__(self, table: Table, keys: list[str]) -> None:
        self._table, self._keys = table, {name: table[name] for name in keys}
        if not keys:
            raise ValueError("group_by needs at least one column")
        is_wide = sum(len(key.slices) for key in self._keys.values()) > _MOST_SLICES
        self._ranked = [
            _ranked(key) if is_wide else (key.slices, None) for key in self._keys.values()
        ]
        self._slices = [tree for trees, _ in reversed(self._ranked) for tree in trees]
        if len(self._slices) > _MOST_SLICES:
            raise ValueError("these keys have more than 2^64 combinations of values")

    def count(self, column: Name | None = None, where: PTree | None = None) -> pl.DataFrame:
        """The rows in each group, or those that have a value in `column`."""
        if isinstance(column, PTree):
            column, where = None, column
        values = [] if column is None else [self._table[column].present]
        found = groups(self._slices, self._rows(where), values)
        return self._frame(found, "count", found["count" if values else "rows"].astype(np.int64))

    def sum(self, column: Name, where: PTree | None = None) -> pl.DataFrame:
        found, totals, units = self._sums(self._table[column], self._rows(where))
        return self._frame(found, column, _listed(totals if units == 1 else totals / units))

    def mean(self, column: Name, where: PTree | None = None) -> pl.DataFrame:
        found, totals, units = self._sums(self._table[column], self._rows(where))
        means = totals / (found["count"].clip(1).astype(totals.dtype) * units)
        return self._frame(found, column, means.astype(np.float64), found["count"] == 0)

    def min(self, column: Name, where: PTree | None = None) -> pl.DataFrame:
        return self._extreme(column, where, "min")

    def max(self, column: Name, where: PTree | None = None) -> pl.DataFrame:
        return self._extreme(column, where, "max")

    def var(self, column: Name, where: PTree | None = None, ddof: int = 0) -> pl.DataFrame:
        values, rows = self._table[column], self._rows(where)
        found, places = self._places(values, rows)
        known, counts = values._rows(rows), found["count"].astype(np.int64)
        if isinstance(values.coding, Floats):
            gaps = values._floats(known)
        else:  # from each group's least, as floats would lose the low digits of large numbers
            least = groups(self._slices, rows, [values.present, *values.slices], True)["min"]
            gaps = (operations.to_codes(values.slices, known) - least[places]) * values.grid.line[1]
        with np.errstate(all="ignore"):
            gaps -= (np.bincount(places, gaps, len(found)) / counts)[places]
            spreads = np.bincount(places, gaps**2, len(found)) / (
                counts - check_whole(ddof, "ddof", 0)
            )
        return self._frame(found, column, spreads, counts <= ddof)

    def median(self, column: Name, where: PTree | None = None) -> pl.DataFrame:
        return self.quantile(column, 0.5, where)

    def quantile(self, column: Name, q: float, where: PTree | None = None) -> pl.DataFrame:
        values, rows, share = self._table[column], self._rows(where), as_share(q)
        found = groups(self._slices, rows, [values.present])
        filled = found[found["count"] > 0]
        steps = (filled["count"].astype(object) - 1) * share.numerator
        lower, parts = steps // share.denominator, steps % share.denominator
        places = np.array([lower, lower + (parts > 0)], np.int64)
        ends = codes_at(self._slices, values.slices, values._rows(rows), filled, places)
        series = _interpolated(values, ends, parts, share.denominator)
        at = polars_series(np.cumsum(found["count"] > 0) - 1).set(
            polars_series(found["count"] == 0), None
        )
        return self._frame(found, column, series.gather(at))

    def _rows(self, where: PTree | None) -> PTree:
        for key in self._keys.values():
            where = key._rows(where)
        assert where is not None
        return where

    def _sums(self, values: Column, rows: PTree) -> tuple[Array, Array, int]:
        """The groups, their sums, and the units in 1. Sums on a grid are Python's integers."""
        if isinstance(values.coding, Floats):
            found, places = self._places(values, rows)
            totals = np.bincount(places, values._floats(values._rows(rows)), len(found))
            return found, totals.astype(float), 1
        grid = values.grid
        found = groups(self._slices, rows, [values.present, *values.slices])
        count, low, high = (found[name].astype(object) for name in ("count", "low", "high"))
        return found, grid.origin * count + grid.step * (low + (high << 32)), 10**grid.decimals

    def _extreme(self, column: Name, where: PTree | None, end: str) -> pl.DataFrame:
        values = self._table[column]
        trees = [values.present, *values.slices]
        found = groups(self._slices, self._rows(where), trees, extremes=True)
        is_empty = found["count"] == 0
        return self._frame(found, column, values._series(found[end] * ~is_empty), is_empty)

    def _places(self, values: Column, rows: PTree) -> tuple[Array, Array]:
        """The groups, and the place among them of each row that has a value."""
        found = groups(self._slices, rows, [values.present])
        distinct, places = numbered(self._slices, values._rows(rows))
        return found, found["code"].searchsorted(distinct)[places]

    def _frame(
        self, found: Array, column: Name, values: Any, is_null: Array | None = None
    ) -> pl.DataFrame:
        import polars as pl

        table, below = {}, len(self._slices)
        for (name, key), (trees, distinct) in zip(self._keys.items(), self._ranked, strict=True):
            below -= len(trees)
            codes = found["code"] >> np.uint64(below) & np.uint64(2 ** len(trees) - 1)
            table[name] = key._series(codes if distinct is None else distinct[codes])
        name = "count" if column == "count" else self._table.name_of(column)
        series = pl.Series(values, strict=False)
        if is_null is not None and is_null.any():
            series = series.scatter(np.flatnonzero(is_null), None)
        return pl.DataFrame(table | {f"{name}_value" if name in table else name: series})


def _ranked(key: Column) -> tuple[operations.Slices, Array | None]:
    """Fewer slices in the same order: those of each row's place among the distinct codes."""
    distinct, ranks = np.unique(
        operations.to_codes(key.slices, PTree.full(len(key))), return_inverse=True
    )
    return operations.from_codes(ranks.astype(np.uint32), len(distinct).bit_length()), distinct


def _interpolated(column: Column, ends: Array, parts: Array, whole: int) -> Any:
    """For each pair of codes, the value that lies `part / whole` of the way between them."""
    if isinstance(column.coding, Categories) or (ends[0] == ends[1]).all():
        return column._series(ends[0])
    if isinstance(column.coding, Floats):
        (low, high), shares = (
            column.coding.values(ends).astype(float),
            (parts / whole).astype(float),
        )
        with np.errstate(all="ignore"):
            return polars_series(np.where(low == high, low, (1 - shares) * low + shares * high))
    grid, (low, high) = column.grid, ends.astype(object)
    units = grid.origin * whole + grid.step * (low * whole + (high - low) * parts)
    return polars_series((units / (whole * 10**grid.decimals)).astype(float))


def _listed(totals: Array) -> Any:
    """Whole numbers in 64 bits if they fit, and else in 128."""
    import polars as pl

    values = totals.tolist()
    if totals.dtype != object or any(isinstance(value, float) for value in values[:1]):
        return totals.astype(np.float64)
    return pl.Series(values, dtype=pl.Int64 if all(abs(v) < 2**63 for v in values) else pl.Int128)
