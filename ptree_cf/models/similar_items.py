"""The base of the models that can list each item's nearest."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree import Column, PTree
from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import check_whole
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress, without_progress
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.models.base import Model
from ptree_cf.ranking.filters import NO_RULES, Rules
from ptree_cf.similarity.neighbors import N_CACHED_NEIGHBORS, NeighborLists

if TYPE_CHECKING:
    import polars as pl

_GROWTH = 16  # Each round under a filter looks this many times as far.
_BLOCK_NEIGHBORS = 1 << 22  # The most neighbours that are held in memory to be filtered.

Nearest = Callable[[Array | None, int], NeighborLists]


class ComparesItems(Model):
    """The base of the models that have `similar_items`. Their `Fitted` defines `nearest`.

    Args:
        threads: The most threads to use. By default, all the CPUs that the process may use.
    """

    def similar_items(
        self,
        items: Any = None,
        n: int = 10,
        *,
        allow: Iterable[int | str] | PTree | None = None,
        deny: Iterable[int | str] | PTree | None = None,
        at_most: tuple[int, Column] | None = None,
    ) -> pl.DataFrame:
        """List the nearest items, by the model's `similarity`. Ties go to the lower id.

        Args:
            items: One item id, or several, among which unknown ones are left out. By default, all.
            n: The most neighbours to list for each. Only similarities above 0 count.
            allow: Only these items may be listed: ids, or a tree of a `Catalog`.
            deny: These items may not be listed. Like `allow`, it applies before the cut to `n`.
            at_most: A cap on the neighbours that share a value, such as `(2, catalog["brand"])`.

        Returns:
            A frame of item, neighbor, similarity and support.

        Examples:
            >>> log = cf.Ratings([1, 1, 2, 2, 2, 3], ["tea", "jam", "tea", "jam", "egg", "egg"])
            >>> model = cf.ItemKNN().fit(log)
            >>> model.similar_items("tea").select("neighbor", "support").rows()
            [('jam', 2), ('egg', 1)]
            >>> model.similar_items("tea", n=1, deny=["jam"])["neighbor"].to_list()
            ['egg']
        """
        maker, nearest = self._lists(), self.fitted.nearest
        listed, n = maker.listed_items, check_whole(n, "n", 1)
        indices = np.arange(len(listed), dtype=np.int32) if items is None else listed.known(items)
        n, rules = min(n, len(listed)), maker.filters.rules(allow, deny, at_most)
        if rules is NO_RULES or not len(indices):
            lists: NeighborLists = nearest(None if items is None else indices, n)
        else:
            depth = self.fitted.n_kept_nearest or max(N_CACHED_NEIGHBORS, 2 * n)
            lists = _nearest_allowed(nearest, listed, rules, indices, n, depth)
        return lists.table(listed.ids, indices)


def _nearest_allowed(
    nearest: Nearest, listed: ListedItems, rules: Rules, items: Array, n: int, depth: int
) -> NeighborLists:
    """Filter each item's `depth` nearest, and look further where too few of them stay."""
    depth = min(depth, len(listed))

    def for_block(block: Array) -> NeighborLists:
        indptr, *arrays = nearest(block, depth)
        kept, counts = rules.sift(listed.popularity_index[arrays[0]], indptr[:-1], indptr[1:], n)
        lists = NeighborLists(indptr_of(counts), *(array[kept] for array in arrays))
        short = np.flatnonzero((counts < n) & (np.diff(indptr) == depth))
        if not len(short) or depth == len(listed):
            return lists
        if not len(short := short[counts[short] < rules.longest]):
            return lists
        further = _nearest_allowed(nearest, listed, rules, block[short], n, _GROWTH * depth)
        chosen = np.arange(len(block))
        chosen[short] = len(block) + np.arange(len(short))
        return NeighborLists.joined([lists, further]).select(chosen, n)

    if len(items) == 1:
        return for_block(items)
    progress, parts = Progress("similarities", len(items)), []
    for block in chunks(len(items), 1 + _BLOCK_NEIGHBORS // depth):
        with without_progress():
            parts.append(for_block(items[block]))
        progress.advance(block.stop - block.start)
    return NeighborLists.joined(parts)
