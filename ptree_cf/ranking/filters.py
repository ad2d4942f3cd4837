"""Which items a list may have: `allow`, `deny` and `at_most`, as arrays over the items."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ptree import Column, PTree
from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.bsi.operations import to_codes
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.ranking._sifting import first_allowed
from ptree_cf.ranking.catalog import CatalogRows
from ptree_cf.ranking.recent import Recent

_NARROW_SHARE = 0.25  # A filter is narrow if it leaves at most this share of the items.


@dataclass(eq=False)
class Rules:
    """The filters of one call. Their arrays have an element for each item, and never change.

    Attributes:
        denied: 1 for each item that may not be listed, or None if all may.
        groups: The number of each item's group, or -1 if it has none. None if nothing is capped.
        cap: The most items of one group that a list may have.
    """

    denied: Array | None = None
    groups: Array | None = None
    cap: int = 0

    @cached_property
    def few_allowed(self) -> Array | None:
        """The allowed items in ascending order if the filter is narrow, and otherwise None."""
        if self.denied is None or self._n_allowed > _NARROW_SHARE * len(self.denied):
            return None
        return np.flatnonzero(self.denied == 0).astype(np.int32)

    @cached_property
    def longest(self) -> float:
        """A length that no list can exceed under these rules."""
        if self.groups is None:
            return self._n_allowed
        allowed = self.groups if self.denied is None else self.groups[self.denied == 0]
        sizes = np.bincount(allowed + 1, minlength=1)
        return int(sizes[0] + np.minimum(sizes[1:], self.cap).sum())

    def sift(self, items: Array, starts: Array, stops: Array, n: int) -> tuple[Array, Array]:
        """Choose the first `n` items that the rules let through, in each of some ranked lists.

        Returns:
            Their positions in `items`, list after list, and how many each list keeps.
        """
        n_groups = self._n_groups
        return first_allowed(items, starts, stops, n, self.denied, self.groups, n_groups, self.cap)

    def without_full_groups(self, lists: Array, lengths: Array) -> Rules:
        """Also deny the groups that are full in every one of some lists, but for their own items.

        Those lists come out the same under the result, which lets a search reach further down.
        """
        assert self.groups is not None
        rows, places = np.nonzero(np.arange(lists.shape[1]) < lengths[:, None])
        items, width = lists[rows, places], self._n_groups + 1
        pairs, counts = np.unique(rows * width + self.groups[items] + 1, return_counts=True)
        is_full = np.bincount(pairs[counts == self.cap] % width, minlength=width) == len(lists)
        denied = np.append(is_full[1:], False).take(self.groups).view(np.uint8)
        denied[items] = 0
        return replace(self, denied=denied if self.denied is None else denied | self.denied)

    @cached_property
    def _n_allowed(self) -> float:
        return (
            np.inf if self.denied is None else int(len(self.denied) - np.count_nonzero(self.denied))
        )

    @cached_property
    def _n_groups(self) -> int:
        return 0 if self.groups is None else int(self.groups.max(initial=-1)) + 1


NO_RULES = Rules()


class Filters:
    """Makes `Rules` over one sequence of items, and keeps those that come from a catalogue.

    Args:
        ids: Returns the items' ids.
        find: Returns the positions in that sequence of some ids, and leaves out unknown ones.
        must_match: Whether a catalogue that has none of the items is a mistake.
    """

    def __init__(
        self, ids: Callable[[], Array], find: Callable[[Any], Array], must_match: bool = False
    ) -> None:
        self._make_ids, self._find, self._must_match = ids, find, must_match
        self._rules: Recent[Rules] = Recent()
        self._rows: WeakKeyDictionary[CatalogRows, Array] = WeakKeyDictionary()

    @classmethod
    def by_popularity(cls, listed: ListedItems) -> Filters:
        """Return the filters of a model's items, numbered by popularity index."""

        def find(ids: Any) -> Array:
            indices = listed.find(ids)
            pop_indices: Array = listed.popularity_index[indices[indices != UNKNOWN]]
            return pop_indices

        return cls(lambda: listed.ids.values[listed.by_popularity], find, must_match=True)

    def rules(self, allow: Any, deny: Any, at_most: Any) -> Rules:
        """Check the arguments of a call. Unknown ids in `allow` or `deny` change nothing."""
        if allow is None and deny is None and at_most is None:
            return NO_RULES
        allowed = allow if isinstance(allow, PTree) else None
        denied = deny if isinstance(deny, PTree) else None
        cap, column = (0, None) if at_most is None else _checked_cap(at_most)
        # Each `catalog["brand"]` is a new view of the same trees.
        grouping = None if column is None else (id(column.slices), id(column.present))
        rules = self._rules.get(
            (id(allowed), id(denied), grouping, cap),
            lambda: self._from_catalog(allowed, denied, cap, column),
            (allowed, denied, column),
        )
        if allow is allowed and deny is denied:
            return rules
        flags = np.zeros(len(self._ids), np.uint8) if rules.denied is None else rules.denied.copy()
        if allow is not allowed:
            named, others = self._positions(allow), np.ones_like(flags)
            others[named] = flags[named]
            flags = others
        if deny is not denied:
            flags[self._positions(deny)] = 1
        return replace(rules, denied=flags)

    @cached_property
    def _ids(self) -> Array:
        return self._make_ids()

    def _positions(self, ids: Any) -> Array:
        if isinstance(ids, Column):
            raise TypeError("a Column is no filter: compare it, as in catalog['stock'] > 0")
        return self._find(list(ids) if isinstance(ids, set | frozenset) else ids)

    def _from_catalog(
        self, allow: PTree | None, deny: PTree | None, cap: int, column: Column | None
    ) -> Rules:
        denied = None if allow is None else ~self._members(allow, "allow")
        if deny is not None:
            members = self._members(deny, "deny")
            denied = members if denied is None else denied | members
        groups = None if column is None else self._groups(column)
        return Rules(None if denied is None else denied.view(np.uint8), groups, cap)

    def _members(self, tree: PTree, name: str) -> Array:
        # An item that the catalogue lacks has the row -1, and so takes the appended value.
        members: Array = np.append(tree.to_bools(), False).take(self._rows_in(tree, name))
        return members

    def _groups(self, column: Column) -> Array:
        rows, present = self._rows_in(column.present, "at_most"), column.present
        groups = np.full(len(column) + 1, -1, np.int32)
        codes = to_codes(column.slices, present)
        groups[present.to_indices()] = np.unique(codes, return_inverse=True)[1]
        return groups.take(rows)

    def _rows_in(self, tree: PTree, name: str) -> Array:
        """Return each item's row in the catalogue that `tree` is from, or UNKNOWN."""
        catalog = tree.row_order
        if not isinstance(catalog, CatalogRows):
            raise TypeError(f"{name} must come from a Catalog, which knows the item of each row")
        if (rows := self._rows.get(catalog)) is None:
            rows = catalog.find(self._ids)
            if self._must_match and (rows == UNKNOWN).all():
                raise ValueError(
                    f"the catalogue has none of the model's items: it has {catalog.ids.item(0)!r}, "
                    f"and they include {self._ids.item(0)!r}"
                )
            self._rows[catalog] = rows
        return rows


def _checked_cap(at_most: Any) -> tuple[int, Column]:
    if not (
        isinstance(at_most, tuple | list) and len(at_most) == 2 and isinstance(at_most[1], Column)
    ):
        raise TypeError("at_most must be a number and a column, such as (2, catalog['brand'])")
    cap = check_whole(at_most[0], "the number in at_most", 1)
    return min(cap, len(at_most[1])), at_most[1]
