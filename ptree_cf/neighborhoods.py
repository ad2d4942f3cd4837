"""Item-by-item similarities under a memory budget. The budget changes time and never an answer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptree.arrays import Array, starts_of
from ptree.tasks import chunks
from ptree_cf._nearest import Nearest
from ptree_cf._similarity import Keeper
from ptree_cf.similarity import Similarity

KEPT_NEAREST = 100
_WORKING_BYTES = 64 << 20  # of rows that are computed, used and dropped
_STAGE = "similarities"


class Lists(NamedTuple):
    """List q is `starts[q]:starts[q + 1]` of the other arrays, nearest first."""

    starts: Array
    items: Array
    similarities: Array
    supports: Array

    def select(self, lists: Array, n: int) -> "Lists":
        """The first `n` of each of `lists`."""
        counts = np.minimum(np.diff(self.starts)[lists], n)
        starts = starts_of(counts)
        places = np.arange(starts[-1]) + np.repeat(self.starts[lists] - starts[:-1], counts)
        return Lists(starts, self.items[places], self.similarities[places], self.supports[places])


class Table(NamedTuple):
    """The similarity of ranks r and s is `cells[starts[r] + s]`; in a triangle, for s <= r only."""

    cells: Array
    starts: Array
    is_triangle: bool = False

    def at(self, rank: int, other: int) -> float:
        if self.is_triangle and other > rank:
            rank, other = other, rank
        return float(self.cells[self.starts[rank] + other])


class Neighborhoods:
    """Similarities by popularity rank.

    If they all fit `memory`, one pass computes them now, with every item's nearest. If not, an
    item's row is computed when it is asked for, and those of the most popular items are kept.
    """

    def __init__(self, similarity: Similarity, memory: int, threads: int | None) -> None:
        self._similarity, self._threads = similarity, threads
        self._columns = similarity.columns
        count = len(self._columns)
        self._ranks = np.arange(count, dtype=np.int32)
        starts = starts_of(self._ranks + 1)
        is_triangle = similarity.is_symmetric and 4 * starts[-1] <= memory
        if not is_triangle:
            rows = memory // (4 * count)
            starts = starts_of(
                np.full(count if rows >= count else min(rows, self._costly()), count)
            )
        self._kept = Table(np.zeros(starts[-1], np.float32), starts[:-1], is_triangle)
        self._known = np.zeros(count, bool)
        self._nearest: Lists | None = None
        if len(self._kept.starts) == count:
            self._nearest = self._find_all_nearest(KEPT_NEAREST, self._kept)
            self._known[:] = True

    def _costly(self) -> int:
        """How many rows take longer to compute than to write out. The rest are nearly empty."""
        reach = self._columns.reach(self._threads)
        return int(np.count_nonzero(reach * reach.sum() >= len(reach) / 2))

    def between(self, i: int, j: int) -> float:
        rank, other = self._columns.ranks[[i, j]]
        if self._known[rank] and i != j:
            return self._kept.at(rank, other)
        return self._similarity.of(i, j)

    def tables(self, ranks: Array) -> Iterator[tuple[slice, Table]]:
        """Cut rising `ranks`, which may repeat, into parts, each with a table that has its rows."""
        kept = int(ranks.searchsorted(len(self._kept.starts)))
        if kept:
            if self._nearest is None:
                missing = np.unique(ranks[:kept][~self._known[ranks[:kept]]])
                # Threads that race here write the same values.
                self._compute(missing, table=self._kept, stage=_STAGE)
                self._known[missing] = True
            yield slice(0, kept), self._kept
        if kept == len(ranks):
            return
        others, count = np.unique(ranks[kept:]), len(self._ranks)
        height = min(len(others), 1 + _WORKING_BYTES // (4 * count))
        table = Table(np.empty(height * count, np.float32), np.zeros(count, np.int64))
        for chunk in chunks(len(others), height):
            block = others[chunk]
            table.starts[block] = count * np.arange(len(block))
            table.cells.view(np.uint8).fill(0)  # as bytes, which is a memset
            self._compute(block, table=table)
            yield slice(*ranks.searchsorted([block[0], block[-1] + 1]).tolist()), table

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
        self._compute(ranks, nearest=nearest, stage=_STAGE)
        return Lists(*nearest.finish(ranks, self._threads)).select(back, n)

    def _find_all_nearest(self, n: int, table: Table | None = None) -> Lists:
        nearest = Nearest(self._ranks, len(self._ranks), n)
        self._compute(
            None if self._similarity.is_symmetric else self._ranks, table, nearest, _STAGE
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
