"""How much higher each item is rated than each other, by the users who rated both."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.pairwise.sharded import pair_sums
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.id_index import IdIndex
from ptree_cf.data.user_rows import UserRows
from ptree_cf.models.slope_one._deviations import (
    NARROW_LIMIT,
    WIDE_WORDS,
    DeviationReducer,
    sum_terms,
)
from ptree_cf.models.slope_one._incremental import sum_updated_terms
from ptree_cf.models.slope_one.incremental import IncrementalUpdate
from ptree_cf.similarity.pair_cache import PairCache, PairRows

if TYPE_CHECKING:
    import polars as pl

LISTED_BYTES = 100  # of a pair, while a table is made


class Deviations(PairCache):
    """A vote is three arrays over the queries: Σ w (r_uj + dev_ij), Σ w and the number of terms."""

    stage = "deviations"

    def __init__(
        self, columns: ColumnSet, memory: int, threads: int | None, state: dict[str, Any] | None
    ) -> None:
        self.columns, grid = columns, columns.grid
        self._sums = sums_from_lowest(columns)
        is_wide = columns.counts[columns.by_popularity] >= NARROW_LIMIT / max(grid.top, 1)
        self._shape = len(columns), int(is_wide.sum())
        super().__init__(columns, np.where(is_wide, WIDE_WORDS, 1), True, memory, threads, state)

    def _fill(self, ranks: Array | None, table: PairRows, stage: str | None) -> None:
        keeper = DeviationReducer(table, self._shape[1], self.columns.grid.step)
        self._sums.reduce(keeper, ranks, threads=self._threads, stage=stage)

    def votes(self, user_rows: UserRows, users: Array, items: Array, weighted: bool) -> Array:
        def work(table: PairRows, ranks: Array, users: Array) -> Array:
            return sum_terms(table, ranks, users, *user_rows[:3], *self._shape, weighted)

        return self._in_ratings(self.look_up(work, items, users), user_rows.lowest, user_rows.step)

    def updated_votes(self, delta: IncrementalUpdate, users: Array, items: Array) -> Array:
        """Weighted votes after the changes in `delta`, for its places."""
        terms = *self._shape, UserRowReader(delta.codes), delta

        def work(table: PairRows, ranks: Array, users: Array) -> Array:
            return sum_updated_terms(table, ranks, users, *terms)

        sums, is_stored = np.empty((len(users), 4)), items < len(self.columns)
        sums[is_stored] = self.look_up(work, items[is_stored], users[is_stored])
        new = np.flatnonzero(~is_stored)
        new = new[items[new].argsort()]
        sums[new] = work(self._kept, items[new], users[new])
        return self._in_ratings(sums, *self.columns.grid.line)

    def terms(self, user_rows: UserRows, user: int, item: int) -> tuple[Array, ...]:
        """The user's items that share a rater with `item`; their ratings, deviations, supports."""
        ranks, ratings = user_rows.of_user(user)
        places = np.arange(len(ranks) + 1)
        singly = user_rows._replace(indptr=user_rows.indptr[user] + places)
        users = places[:-1].astype(np.int32)
        totals, supports, _ = self.votes(singly, users, np.full_like(users, item), True)
        columns = (
            self.columns.by_popularity[ranks],
            ratings,
            totals / supports.clip(1) - ratings,
            supports,
        )
        return tuple(column[supports > 0] for column in columns)

    def _in_ratings(self, sums: Array, lowest: float, step: float) -> Array:
        weights, codes, deviations, terms = sums.T
        totals = lowest * weights + step * codes + self.columns.grid.line[1] * deviations
        return np.array([totals, weights, terms])


def deviation_table(
    columns: ColumnSet, ids: IdIndex, items: Array, threads: int | None
) -> pl.DataFrame:
    """item, other, deviation and support, for `items` and all that share a rater with them."""
    import polars as pl

    count, (_, step) = len(columns), columns.grid.line
    check_free_memory(LISTED_BYTES * count * len(items), f"the deviations of {len(items):,} items")
    ranks, starts = columns.popularity_index[items], np.zeros(count, np.int64)
    starts[ranks] = WIDE_WORDS * count * np.arange(len(items))
    table = PairRows(np.zeros(WIDE_WORDS * count * len(items), np.int32), starts)
    keeper = DeviationReducer(table, count, columns.grid.step)
    sums_from_lowest(columns).reduce(keeper, np.sort(ranks), threads=threads)
    cells = (
        table.cells.view(np.complex128)
        .reshape(len(items), count)
        .take(columns.popularity_index, axis=1)
    )
    rows, others = np.nonzero(cells.real)
    supports, differences = cells[rows, others].view(np.float64).reshape(-1, 2).T
    return pl.DataFrame(
        {
            "item": ids.series(items[rows]),
            "other": ids.series(others),
            "deviation": step * differences / supports,
            "support": supports.astype(np.int32),
        }
    )


def sums_from_lowest(columns: ColumnSet) -> Any:
    return pair_sums(columns, column_offsets=np.full(len(columns), columns.grid.origin))
