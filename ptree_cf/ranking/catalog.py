"""Catalog: the items' attributes as a table, whose trees and columns know their items."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Sequence
from functools import cached_property
from heapq import nsmallest
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree import Column, PTree, Table
from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.storage import container
from ptree.table.sliced import check_mask
from ptree.tree._ptree import built, in_order
from ptree.tree.row_order import Listed
from ptree_cf.data.id_index import UNKNOWN, IdIndex, ids_as_series
from ptree_cf.data.raw_ids import as_ids
from ptree_cf.ranking.recent import Recent

if TYPE_CHECKING:
    import polars as pl

# The files of MovieLens and the Netflix Prize that have no header, and their archives.
_PUBLISHED = r"(movies\.dat|u\.item|movie_titles\.\w+)(\.gz)?$|\.zip$"


class CatalogRows:
    """The item of each row of a catalogue. It is the `row_order` of all the catalogue's trees."""

    def __init__(self, ids: Any) -> None:
        self._index, indices = IdIndex.encode(ids, "item")
        if not len(indices):
            raise ValueError("the catalogue has no rows")
        if len(self._index) < len(indices):
            repeated = self._index.values.item(np.bincount(indices).argmax())
            raise ValueError(
                f"the catalogue has several rows for the item {repeated!r}: keep one for each"
            )
        self.ids, self._rows = self._index.values[indices], indices.argsort()
        self.ids.flags.writeable = False

    def find(self, raw: Array) -> Array:
        """Return the row of each id, or UNKNOWN.

        One file may have only numbers for ids where another also has codes such as "POST". So if
        the types differ, a number matches its own text.
        """
        index, rows = self._index, self._rows
        if len(raw) and (raw.dtype == object) != (index.type is str):
            if index.type is str:
                raw = _as_text(raw)
            else:
                index, indices = IdIndex.encode(_as_text(self.ids), "item")
                rows = indices.argsort()
        found = index.find(raw)
        return np.where(found == UNKNOWN, UNKNOWN, rows[found])

    def shared_with(self, other: Any) -> CatalogRows:
        if other is Listed.ORDER or (
            isinstance(other, CatalogRows) and np.array_equal(self.ids, other.ids)
        ):
            return self
        raise ValueError("these trees are not over the same items: take them from one Catalog")


class Catalog(Table):
    """The attributes of items: a `ptree.Table` with a row for each item.

    Its trees, such as `catalog.where("stock > 0")` or `catalog["price"] < 5`, are filters for
    `allow=` and `deny=` with any model, and combine with `&`, `|` and `~`. Its columns are groups
    for `at_most=`. An item that the catalogue lacks is in no tree and no group.

    Args:
        source: Anything that `ptree.Table` takes, such as a frame or a path, or the item file,
            folder or zip of MovieLens or the Netflix Prize.
        item: The name of the column of item ids, if it has no usual name.
        title: The name of the column of titles, if it has no usual name.

    Attributes:
        item_column: The name of the column of ids.
        title_column: The name of the column of titles, or None if there is none.

    Raises:
        ValueError: If there is no column of ids, or an id is missing or in several rows.

    Examples:
        >>> log = cf.Ratings([1, 1, 1, 2, 2, 2, 3], ["tea", "jam", "egg"] * 2 + ["tea"])
        >>> catalog = cf.Catalog({"item": ["tea", "jam", "egg"], "stock": [4, 9, 0]})
        >>> in_stock = catalog.where("stock > 0")
        >>> cf.ItemKNN().fit(log).recommend(3, allow=in_stock)["item"].to_list()
        ['jam']
    """

    def __init__(self, source: Any, *, item: str | None = None, title: str | None = None) -> None:
        from ptree.readers.column_roles import find_column, find_item_id  # to keep start-up quick

        table = Table(_opened(source))
        item = find_item_id(table.columns) if item is None else table.name_of(item)
        if item is None:
            raise ValueError(f"no item column among {table.columns}: name it with item=")
        others = [name for name in table if name != item]
        self.item_column = item
        self.title_column = find_column(others, "title") if title is None else table.name_of(title)
        self._rows = CatalogRows(table[item].to_numpy())
        self._title_values = None if self.title_column is None else table[self.title_column]
        super().__init__({name: _over_rows(table[name], self._rows) for name in table})

    @property
    def items(self) -> Array:
        """The id of each row's item."""
        return self._rows.ids

    def where(self, condition: str) -> PTree:
        """Select the items that meet a condition. The trees of recent conditions are kept.

        Args:
            condition: A condition on the columns, as in `ptree.Table.where`.

        Returns:
            A tree for `allow=` or `deny=`. A model prepares it on first use, and keeps that too.
        """
        select = super().where
        return self._trees.get(condition, lambda: in_order(built(select(condition)), self._rows))

    def titles(self, items: Any) -> list[str | None]:
        """Look up titles.

        Args:
            items: One item id or several, such as the `item` column of a list.

        Returns:
            The title of each, or None if it has none.

        Examples:
            >>> cf.Catalog({"id": [7, 8], "name": ["Heat", "Up"]}).titles([8, 9])
            ['Up', None]
        """
        titles, rows = self._titles, self._rows.find(as_ids(items, "item"))
        return [None if row == UNKNOWN else titles[row] for row in rows.tolist()]

    def search(self, text: str, n: int = 10, *, where: PTree | None = None) -> pl.DataFrame:
        """Find the items that have this id, or whose title has all these words, in any case.

        Args:
            text: An id, or words or parts of words.
            n: The most items to return.
            where: The only rows to search. By default, all.

        Returns:
            A frame of item and title. The item with that id is first, then the titles that start
            with the text, and then the rest. Among equals, shorter titles come first.

        Examples:
            >>> catalog = cf.Catalog({"id": [1, 2, 3], "name": ["Red mug", "Jam", "Mug, red"]})
            >>> catalog.search("mug").rows()
            [(3, 'Mug, red'), (1, 'Red mug')]
        """
        import polars as pl

        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        n, titles, words = check_whole(n, "n", 1), self._folded_titles, text.casefold().split()
        rows: Sequence[int] = range(len(self))
        if where is not None:
            rows = check_mask(where, len(self), self._rows).to_indices().tolist()
        named = self._row_by_text.get(text.strip())
        first = [named] if named is not None and named in rows else []
        for word in dict.fromkeys(words):
            rows = [row for row in rows if word in titles[row]]
        if words:
            start = " ".join(words)
            rows = nsmallest(
                n, rows, key=lambda at: (not titles[at].startswith(start), len(titles[at]))
            )
        best = list(dict.fromkeys([*first, *rows[:n]]))[:n]
        shown = pl.Series("title", [self._titles[row] for row in best], pl.String)
        return pl.DataFrame([ids_as_series(self.items[best], "item"), shown])

    @cached_property
    def _trees(self) -> Recent[PTree]:
        return Recent()

    @cached_property
    def _titles(self) -> list[str | None]:
        if self._title_values is None:
            return [None] * len(self)
        titles = self._title_values.to_series().to_list()
        return [None if title is None else str(title) for title in titles]

    @cached_property
    def _folded_titles(self) -> list[str]:
        return [(title or "").casefold() for title in self._titles]

    @cached_property
    def _row_by_text(self) -> dict[str, int]:
        return {str(item): row for row, item in enumerate(self.items.tolist())}


def _opened(source: Any) -> Any:
    """Return what `Table` can take, with the ids in a column."""
    if isinstance(source, str | os.PathLike) and not container.is_stored(source):
        if os.path.isdir(source) or re.search(_PUBLISHED, os.fspath(source).lower()):
            from ptree_cf.reading.items import read_items  # on first use, to keep start-up quick

            return read_items(source)
    elif hasattr(source, "reset_index") and source.index.name not in (None, *source.columns):
        return source.reset_index()  # A named index of pandas is likely to hold the ids.
    return source


def _over_rows(column: Column, rows: CatalogRows) -> Column:
    """Return a column that shares this one's bits, and whose trees know their items."""
    placed = copy.copy(column)
    placed.present = in_order(column.present, rows)
    placed.slices = tuple(in_order(tree, rows) for tree in column.slices)
    return placed


def _as_text(ids: Array) -> Array:
    return np.array(list(map(str, ids.tolist())), object)
