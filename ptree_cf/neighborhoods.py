"""Item-by-item similarities, and each item's nearest."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree.arrays import Array, check_whole, starts_of
from ptree_cf._nearest import Nearest
from ptree_cf._similarity import Keeper
from ptree_cf.ids import Ids
from ptree_cf.pair_tables import PairTables, Table
from ptree_cf.similarity import Similarity

if TYPE_CHECKING:
    import polars as pl

KEPT_NEAREST = 100


class Lists(NamedTuple):
    """List q is `starts[q]:starts[q + 1]` of the other arrays, nearest first."""

    starts: Array
    items: Array
    similarities: Array
    supports: Array

    def select(self, lists: Array, n: int) -> Lists:
        """The first `n` of each of `lists`."""
        counts = np.minimum(np.diff(self.starts)[lists], n)
        starts = starts_of(counts)
        places = np.arange(starts[-1]) + np.repeat(self.starts[lists] - starts[:-1], counts)
        return Lists(starts, self.items[places], self.similarities[places], self.supports[places])


class Neighborhoods(PairTables):
    """Similarities by popularity rank. If they all fit, the pass also finds each one's nearest."""

    stage = "similarities"

    def __init__(self, similarity: Similarity, memory: int, threads: int | None) -> None:
        self._similarity = similarity
        self._nearest: Lists | None = None
        words = np.ones(len(similarity.columns), np.int64)
        super().__init__(similarity.columns, words, similarity.is_symmetric, memory, threads)

    def _fill_all(self, table: Table) -> None:
        self._nearest = self._find_all_nearest(KEPT_NEAREST, table)

    def _fill(self, ranks: Array | None, table: Table, stage: str | None) -> None:
        self._compute(ranks, table, None, stage)

    def between(self, i: int, j: int) -> float:
        rank, other = self._columns.ranks[[i, j]]
        if not self._known[rank] or i == j:
            return self._similarity.of(i, j)
        cells, starts, is_triangle = self._kept
        if is_triangle and other > rank:
            rank, other = other, rank
        return float(cells.view(np.float32)[starts[rank] + other])

    def table(self, ids: Ids, asked: Any, n: int) -> pl.DataFrame:
        """The `n` nearest of one id, several or all, with their similarities and co-supports."""
        import polars as pl

        places = None if asked is None else ids.places(asked)
        lists = self.nearest(places, check_whole(n, "n", 1))
        owners = np.arange(len(ids)) if places is None else places
        return pl.DataFrame(
            {
                ids.role: ids.series(owners.repeat(np.diff(lists.starts))),
                "neighbor": ids.series(lists.items),
                "similarity": lists.similarities,
                "support": lists.supports,
            }
        )

    def nearest(self, items: Array | None, n: int) -> Lists:
        """The `n` most similar to each of `items`, or to every item, among those above 0."""
        n = min(n, len(self._ranks))
        if self._nearest is not None and n <= KEPT_NEAREST:
            if items is None and n == KEPT_NEAREST:
                return self._nearest
            return self._nearest.select(self._ranks if items is None else items, n)
        if items is None:
            return self._find_all_nearest(n)
        ranks, back = np.unique(self._columns.ranks[items], return_inverse=True)
        slots = np.zeros(len(self._ranks), np.int32)
        slots[ranks] = np.arange(len(ranks))
        nearest = Nearest(slots, len(ranks), n)
        self._compute(ranks, nearest=nearest, stage=self.stage)
        return Lists(*nearest.finish(ranks, self._threads)).select(back, n)

    def _find_all_nearest(self, n: int, table: Table | None = None) -> Lists:
        nearest = Nearest(self._ranks, len(self._ranks), n)
        self._compute(
            None if self._similarity.is_symmetric else self._ranks, table, nearest, self.stage
        )
        return Lists(*nearest.finish(self._columns.ranks, self._threads))

    def _compute(
        self,
        ranks: Array | None,
        table: Table | None = None,
        nearest: Nearest | None = None,
        stage: str | None = None,
    ) -> None:
        if ranks is None or len(ranks):
            similarity = self._similarity
            keeper = Keeper(similarity.measure, self._columns.order, table, nearest, ranks is None)
            keeper.emptiest_first = ranks is None and similarity.favors_rare_items(self._threads)
            similarity.sums.reduce(keeper, ranks, threads=self._threads, stage=stage)
