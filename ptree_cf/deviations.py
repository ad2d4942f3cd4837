"""How much higher each item is rated than each other, by the users who rated both."""

import numpy as np

from ptree import ColumnSet, PairSums
from ptree.arrays import Array
from ptree_cf._deviations import NARROW_LIMIT, WIDE_WORDS, DeviationKeeper, sum_terms
from ptree_cf.histories import Histories
from ptree_cf.pair_tables import PairTables, Table


class Deviations(PairTables):
    stage = "deviations"

    def __init__(self, columns: ColumnSet, memory: int, threads: int | None) -> None:
        grid, count = columns.grid, len(columns)
        self._sums = PairSums(columns, column_offsets=np.full(count, grid.origin))
        is_wide = columns.counts[columns.order] >= NARROW_LIMIT / max(grid.top, 1)
        self._wide_rows = int(is_wide.sum())
        super().__init__(columns, np.where(is_wide, WIDE_WORDS, 1), True, memory, threads)

    def _fill(self, ranks: Array | None, table: Table, stage: str | None) -> None:
        keeper = DeviationKeeper(table, self._wide_rows, self._columns.grid.step)
        self._sums.reduce(keeper, ranks, threads=self._threads, stage=stage)

    def votes(self, users: Array, items: Array, weighted: bool) -> Array:
        """Σ w (r_uj + dev_ij), Σ w and the number of terms, each an array over the queries."""
        histories = Histories.of(self._columns, self._threads)
        shape = len(self._columns), self._wide_rows

        def work(table: Table, ranks: Array, users: Array) -> Array:
            return sum_terms(table, ranks, users, *histories[:3], *shape, weighted)

        weights, codes, deviations, found = self.look_up(work, items, users).T
        ratings = histories.lowest * weights + histories.step * codes
        return np.array([ratings + self._columns.grid.line[1] * deviations, weights, found])
