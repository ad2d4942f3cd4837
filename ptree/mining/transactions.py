"""What itemsets are mined from: baskets in their various forms, or the values of a table."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from fractions import Fraction
from itertools import pairwise
from operator import length_hint
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of, is_missing
from ptree._util.validation import check_whole
from ptree.encoding.encodings import Categories, Floats
from ptree.mining._eclat import encode_baskets
from ptree.readers.baskets import pair_names
from ptree.table.column import Column
from ptree.table.table import Table
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    import polars as pl

Form = Literal["auto", "baskets", "pairs", "columns"]
Intervals = int | Mapping[str | int, int | Sequence[float]] | None

_INTERVALS, _MOST_INTERVALS = 4, 1024


class Purchases(NamedTuple):
    """Basket b has the items `names[codes[starts[b]:starts[b + 1]]]`. The names are sorted."""

    names: pl.Series
    codes: Array
    starts: Array

    @property
    def size(self) -> int:
        return len(self.starts) - 1


class Attributes(NamedTuple):
    """An item is a value or an interval of a column, and has the tree of its rows."""

    names: pl.Series
    trees: list[PTree]
    size: int


def read_items(
    source: Any, form: Form, intervals: Intervals, fewest: Any
) -> Purchases | Attributes:
    """`fewest(size)` is the count below which an item of a table needs no tree."""
    if form not in ("auto", "baskets", "pairs", "columns"):
        raise ValueError(f"form must be 'auto', 'baskets', 'pairs' or 'columns', not {form!r}")
    form = implied(form, intervals)
    if isinstance(source, str | os.PathLike):
        from ptree.mining.transaction_files import read_file

        source, form = read_file(source, form)
    if isinstance(source, Mapping) and (
        form == "baskets" or (form == "auto" and _is_ragged(source))
    ):
        return _from_lists(source.values())
    if not isinstance(source, Table | Mapping) and not hasattr(source, "columns"):
        if form in ("auto", "baskets"):
            return _from_lists(source)
        if isinstance(source, list | tuple):
            source = dict(enumerate(zip(*source, strict=True)))
    if form == "baskets":
        raise ValueError("a table is not a list of baskets: its form is 'pairs' or 'columns'")
    table = source if isinstance(source, Table) else Table(source)
    if form == "pairs" or (form == "auto" and _is_pairs(table, isinstance(source, Mapping))):
        return _from_pairs(table)
    return _from_columns(table, _INTERVALS if intervals is None else intervals, fewest)


def implied(form: Form, intervals: Intervals) -> Form:
    """Only columns have intervals."""
    return "columns" if form == "auto" and intervals is not None else form


def _is_ragged(mapping: Mapping[Any, Any]) -> bool:
    lengths = {-1 if isinstance(each, Set) else length_hint(each) for each in mapping.values()}
    return lengths == {-1} or len(lengths) > 1


def _is_pairs(table: Table, is_mapping: bool) -> bool:
    if type(table) is not Table or all(table[name].coding.name == "boolean" for name in table):
        return False
    if pair_names(table.columns):
        return True
    if is_mapping:
        raise ValueError(
            "a mapping can be read in three ways: choose form='baskets', 'pairs' or 'columns'"
        )
    if len(table.columns) == 2 and len(table[0].value_counts()) == len(table) > 1:
        raise ValueError(
            f"no value of {table.columns[0]!r} comes twice, so it hardly names baskets: "
            "choose form='columns' or 'pairs'"
        )
    return len(table.columns) == 2


def _from_lists(baskets: Any) -> Purchases:
    import polars as pl

    if isinstance(baskets, np.ndarray) and baskets.dtype == bool:
        raise TypeError("for a matrix of flags, pass ptree.Table(matrix)")
    if not hasattr(baskets, "__iter__"):
        raise TypeError(f"expected baskets, a table or a path, not {type(baskets).__name__}")
    items, codes, starts = encode_baskets(
        baskets.to_list() if isinstance(baskets, pl.Series) else baskets
    )
    kinds = {int if issubclass(kind, int | np.integer) else kind for kind in set(map(type, items))}
    if kinds - {int} and not all(issubclass(kind, str) for kind in kinds):
        if any(map(is_missing, items)):
            raise ValueError("a basket has a missing item, None or NaN: leave it out")
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise TypeError(f"items must be all int or all str, not {names}")
    plain = list(map(int if kinds <= {int} else str, items))
    distinct = pl.Series(plain, dtype=pl.Int64 if kinds <= {int} else pl.String)
    order = distinct.arg_sort().to_numpy()
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return Purchases(distinct.gather(order), places[codes], starts)


def basket_and_item(columns: list[str]) -> list[str]:
    """The two columns of a table of pairs, by their names or else in order."""
    names = pair_names(columns) or columns
    if len(names) != 2:
        raise ValueError(f"pairs have two columns, a basket and an item, not {', '.join(names)}")
    return names


def _from_pairs(table: Table) -> Purchases:
    names = basket_and_item(table.columns)
    for name in names:
        if table[name].count() < len(table):
            raise ValueError(f"row {(~table[name].present).to_indices()[0]} has no {name}")
    baskets, items = (table[name].to_series() for name in names)
    rows, codes = (each.rank("dense").to_numpy().astype(np.int32) - 1 for each in (baskets, items))
    return Purchases(
        items.unique().sort(), codes[rows.argsort(kind="stable")], indptr_of(np.bincount(rows))
    )


def _from_columns(table: Table, intervals: Intervals, fewest: Any) -> Attributes:
    import polars as pl

    rows = getattr(table, "valid", None)  # a scene's pixels count only if they have every band
    cuts: dict[str, Any]
    if isinstance(intervals, Mapping):
        cuts = dict.fromkeys(table, _INTERVALS) | {
            table.name_of(k): v for k, v in intervals.items()
        }
    else:
        cuts = dict.fromkeys(table, intervals)
    size = table.count(rows)
    items = [
        (name, tree if rows is None else tree & rows)
        for column in table
        for name, tree in _items_of(column, table[column], rows, cuts[column], fewest(size))
    ]
    return Attributes(
        pl.Series([name for name, _ in items], dtype=pl.String), [tree for _, tree in items], size
    )


def _items_of(
    name: str, column: Column, rows: PTree | None, cuts: Any, fewest: int
) -> Iterator[tuple[str, PTree]]:
    """The items of one column share no row, so no two of them are ever frequent together."""
    if column.coding.name == "boolean":
        yield name, column.isin([True])
    elif isinstance(column.coding, Categories):
        for value, count in column.value_counts(rows).rows():
            if count >= fewest:
                yield f"{name}={value}", column == value
    elif column.count(rows):
        is_whole = not isinstance(column.coding, Floats) and not column.grid.decimals
        edges = _edges(column, rows, cuts, is_whole)
        for low, high in pairwise(edges):
            is_last = high == edges[-1]
            if is_whole:
                low = low if math.isinf(low) else math.ceil(low)
                if not math.isinf(high):
                    high = math.floor(high) if is_last else math.ceil(high) - 1
            if is_whole or is_last:
                text = f"{low}" if low == high else f"[{low}, {high}]"
                yield f"{name}={text}", column.between(low, high)
            else:
                yield f"{name}=[{low}, {high})", (column >= low) & (column < high)


def _edges(column: Column, rows: PTree | None, cuts: Any, is_whole: bool) -> list[Any]:
    """Each interval has its lower edge, and the last has its upper one too."""
    if not isinstance(cuts, int | np.integer):
        edges = np.asarray(cuts).tolist()
        if np.ndim(edges) != 1 or len(edges) < 2 or not all(a < b for a, b in pairwise(edges)):
            raise ValueError(f"the edges of intervals must be two or more that rise, not {cuts!r}")
        return list(edges)
    if check_whole(cuts, "intervals", 1) > _MOST_INTERVALS:
        raise ValueError(f"intervals must be at most {_MOST_INTERVALS:,}, not {cuts:,}")
    finite = column.between(-np.finfo(float).max, np.finfo(float).max)
    low, high = (
        end(finite if rows is None else finite & rows) or 0 for end in (column.min, column.max)
    )
    if is_whole:  # an interval may start at the highest value
        starts = {low + (high + 1 - low) * at // int(cuts) for at in range(cuts)}
        return [*sorted(starts), high + Fraction(1, 2)]
    width = (Fraction(high) - Fraction(low)) / int(cuts)
    decimals = 4 - math.floor(math.log10(width.numerator or 1) - math.log10(width.denominator))
    inner = {float(round(Fraction(low) + width * at, decimals)) for at in range(1, cuts)}
    return [low, *sorted(edge for edge in inner if low < edge < high), high]
