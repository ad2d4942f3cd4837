"""Bring every source of itemsets into one of the two forms that the miner takes.

Lists of baskets, and rows of a basket and an item, become `Purchases`. Any other table becomes
`Attributes`, whose items are the values or the intervals of its columns.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from fractions import Fraction
from itertools import pairwise
from operator import length_hint
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of, is_missing
from ptree._util.validation import check_whole
from ptree.encoding.encodings import Categories, Floats
from ptree.mining._eclat import encode_baskets
from ptree.mining.transaction_files import Form as Form
from ptree.mining.transaction_files import read_file
from ptree.readers.baskets import basket_and_item
from ptree.readers.column_roles import find_basket_and_item
from ptree.table.column import Column
from ptree.table.table import Table
from ptree.tree._ptree import PTree

if TYPE_CHECKING:
    import polars as pl

Intervals = int | Mapping[str | int, int | Sequence[float]] | None

_DEFAULT_INTERVALS, _MOST_INTERVALS = 4, 1024
_EDGE_DIGITS = 4  # an edge is rounded to this many digits below the first of an interval's width


class Purchases(NamedTuple):
    """Baskets in CSR form: basket b has the items `names[codes[starts[b]:starts[b + 1]]]`.

    The names are sorted ascending.
    """

    names: pl.Series
    codes: Array
    starts: Array

    @property
    def size(self) -> int:
        """The number of baskets."""
        return len(self.starts) - 1


class Attributes(NamedTuple):
    """The items of a table of `size` rows, such as `cover=crop`, and each one's tree of rows."""

    names: pl.Series
    trees: list[PTree]
    size: int


def encode_transactions(
    source: Any, form: Form, intervals: Intervals, min_count: Callable[[int], int]
) -> Purchases | Attributes:
    """Encode baskets, a table or a file. `frequent_itemsets` describes `form` and `intervals`.

    `min_count` takes the number of rows, and returns the count below which an item is infrequent.
    Such a value of a table needs no tree.
    """
    if form not in ("auto", "baskets", "pairs", "columns"):
        raise ValueError(f"form must be 'auto', 'baskets', 'pairs' or 'columns', not {form!r}")
    form = implied(form, intervals)
    if isinstance(source, str | os.PathLike):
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
    return _from_columns(table, _DEFAULT_INTERVALS if intervals is None else intervals, min_count)


def implied(form: Form, intervals: Intervals) -> Form:
    """Return the form, which is "columns" if it is not named and there are intervals."""
    return "columns" if form == "auto" and intervals is not None else form


def _is_ragged(mapping: Mapping[Any, Any]) -> bool:
    """Tell whether the values are sets or differ in length, so that they cannot be columns."""
    lengths = {-1 if isinstance(each, Set) else length_hint(each) for each in mapping.values()}
    return lengths == {-1} or len(lengths) > 1


def _is_pairs(table: Table, is_mapping: bool) -> bool:
    """Tell whether each row is a basket and an item. A scene or a table of flags never is."""
    if type(table) is not Table or all(table[name].coding.name == "boolean" for name in table):
        return False
    if find_basket_and_item(table.columns):
        return True
    if is_mapping:
        raise ValueError(
            "a mapping can be read in three ways: choose form='baskets', 'pairs' or 'columns'"
        )
    if len(table.columns) == 2 and len(table[0].value_counts().drop_nulls()) == len(table) > 1:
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
    items, codes, indptr = encode_baskets(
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
    sorted_index = np.empty(len(order), np.int32)
    sorted_index[order] = np.arange(len(order))
    return Purchases(distinct.gather(order), sorted_index[codes], indptr)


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


def _from_columns(
    table: Table, intervals: Intervals, min_count: Callable[[int], int]
) -> Attributes:
    import polars as pl

    rows = getattr(table, "valid", None)  # a scene's pixels count only if they have every band
    cuts: dict[str, Any]
    if isinstance(intervals, Mapping):
        cuts = dict.fromkeys(table, _DEFAULT_INTERVALS) | {
            table.name_of(k): v for k, v in intervals.items()
        }
    else:
        cuts = dict.fromkeys(table, intervals)
    size = table.count(rows)
    items = [
        (name, tree if rows is None else tree & rows)
        for column in table
        for name, tree in _items_of(column, table[column], rows, cuts[column], min_count(size))
    ]
    return Attributes(
        pl.Series([name for name, _ in items], dtype=pl.String), [tree for _, tree in items], size
    )


def _items_of(
    name: str, column: Column, rows: PTree | None, cuts: Any, min_count: int
) -> Iterator[tuple[str, PTree]]:
    """Yield the name and the tree of each item of a column. No two of them share a row."""
    if column.coding.name == "boolean":
        yield name, column.isin([True])
    elif isinstance(column.coding, Categories):
        for value, count in column.value_counts(rows).drop_nulls().rows():
            if count >= min_count:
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
    """Return the edges of a column's intervals. `cuts` is their number, or the edges themselves.

    An interval includes its lower edge, and the last includes its upper edge too.
    """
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
    if is_whole:  # the last interval may start at the highest value, so its end lies past that
        lower_edges = {low + (high + 1 - low) * at // int(cuts) for at in range(cuts)}
        return [*sorted(lower_edges), high + Fraction(1, 2)]
    width = (Fraction(high) - Fraction(low)) / int(cuts)
    magnitude = math.floor(math.log10(width.numerator or 1) - math.log10(width.denominator))
    decimals = _EDGE_DIGITS - magnitude
    inner = {float(round(Fraction(low) + width * at, decimals)) for at in range(1, cuts)}
    return [low, *sorted(edge for edge in inner if low < edge < high), high]
