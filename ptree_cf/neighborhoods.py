"""Item-by-item similarities under a memory budget. The budget changes time and never an answer."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ptree.arrays import Array, starts_of
from ptree.tasks import chunks, run_all
from ptree_cf._nearest import Nearest
from ptree_cf._similarity import Keeper, mirror
from ptree_cf.similarity import Similarity

KEPT_NEAREST = 100
_WORKING_BYTES = 64 << 20  # of rows that are computed, used and dropped
_STAGE = "Similarities"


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


class Neighborhoods:
    """Rows of similarities, by popularity rank.

    If all the rows fit `memory`, one pass computes them now, with every item's nearest. If not,
    rows are computed when they are asked for, and those of the most popular items are kept.
    """

    def __init__(self, similarity: Similarity, memory: int, threads: int | None) -> None:
        self._similarity, self._threads = similarity, threads
        self._columns = similarity.columns
        count = len(self._columns)
        self._ranks = np.arange(count, dtype=np.int32)
        self._rows = np.zeros((min(count, memory // (4 * count)), count), np.float32)
        self._known = np.zeros(count, bool)
        self._nearest: Lists | None = None
        if len(self._rows) == count:
            self._nearest = self._find_all_nearest(KEPT_NEAREST, self._rows)
            if similarity.is_symmetric:
                run_all(partial(mirror, self._rows), chunks(count, 256), threads)
            self._known[:] = True

    def between(self, i: int, j: int) -> float:
        rank, other = self._columns.ranks[[i, j]]
        if self._known[rank] and i != j:
            return float(self._rows[rank, other])
        return self._similarity.of(i, j)

    def rows(self, ranks: Array) -> Iterator[tuple[slice, Array, Array]]:
        """For rising `ranks`, which may repeat: a part of them, a table, and their rows in it."""
        kept = int(ranks.searchsorted(len(self._rows)))
        if kept:
            if self._nearest is None:
                missing = np.unique(ranks[:kept][~self._known[ranks[:kept]]])
                # Threads that race here write the same values.
                self._compute(missing, self._ranks, rows=self._rows, stage=_STAGE)
                self._known[missing] = True
            yield slice(0, kept), self._rows, ranks[:kept]
        if kept == len(ranks):
            return
        others, count = np.unique(ranks[kept:]), len(self._ranks)
        height = min(len(others), 1 + _WORKING_BYTES // (4 * count))
        table, slots = np.empty((height, count), np.float32), np.zeros(count, np.int32)
        for chunk in chunks(len(others), height):
            block = others[chunk]
            slots[block] = np.arange(len(block))
            table.fill(0)
            self._compute(block, slots, rows=table)
            part = slice(*ranks.searchsorted([block[0], block[-1] + 1]).tolist())
            yield part, table, slots[ranks[part]]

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
        nearest = Nearest(len(ranks), n)
        self._compute(ranks, slots, nearest=nearest, stage=_STAGE)
        return Lists(*nearest.finish(slots[ranks], self._threads)).select(back, n)

    def _find_all_nearest(self, n: int, rows: Array | None = None) -> Lists:
        nearest = Nearest(len(self._ranks), n)
        ranks = None if self._similarity.is_symmetric else self._ranks
        self._compute(ranks, self._ranks, rows=rows, nearest=nearest, stage=_STAGE)
        return Lists(*nearest.finish(self._columns.ranks, self._threads))

    def _compute(
        self,
        ranks: Array | None,
        slots: Array,
        rows: Array | None = None,
        nearest: Nearest | None = None,
        stage: str | None = None,
    ) -> None:
        if ranks is None or len(ranks):
            similarity, order = self._similarity, self._columns.order
            keeper = Keeper(similarity.measure, order, slots, rows, nearest, ranks is None)
            similarity.sums.reduce(keeper, ranks, threads=self._threads, stage=stage)
