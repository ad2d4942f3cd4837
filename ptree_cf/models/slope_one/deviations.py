"""Slope One's deviations: how much higher one item is rated than another, by their co-raters."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptree import ColumnSet, PairSums
from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.id_index import IdIndex
from ptree_cf.data.user_rows import UserRows
from ptree_cf.models.slope_one._deviations import (
    N_TERM_SUMS,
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

BYTES_PER_LISTED_PAIR = 100  # the memory that `deviation_table` needs for each pair


class Deviations(PairCache):
    """The deviation and co-support of every pair of items, cached within a memory budget.

    A prediction for user u and item i is a mean of the terms r_uj + dev_ij over u's items j, with
    weights w. Its *votes* are the three numbers Σ w (r_uj + dev_ij), Σ w and the number of terms.
    The votes of several tables can be added, as the bipolar scheme needs.
    """

    stage = "deviations"

    def __init__(
        self, columns: ColumnSet, memory: int, threads: int | None, state: dict[str, Any] | None
    ) -> None:
        self._sums = sums_from_lowest(columns)
        # Each rater adds at most the highest code to a sum of differences.
        is_wide = columns.counts[columns.by_popularity] >= NARROW_LIMIT / max(columns.grid.top, 1)
        self._n_wide_rows = int(is_wide.sum())
        super().__init__(columns, np.where(is_wide, WIDE_WORDS, 1), True, memory, threads, state)

    def fill(self, pop_indices: Array | None, rows: PairRows, stage: str | None) -> None:
        reducer = DeviationReducer(rows, self._n_wide_rows, self.columns.grid.step)
        self._sums.reduce(reducer, pop_indices, threads=self.threads, stage=stage)

    def votes(self, user_rows: UserRows, users: Array, items: Array, weighted: bool) -> Array:
        """Return the votes as three rows, with a column for each pair of `users` and `items`.

        `user_rows` has those users' ratings. A term's weight is its co-support if `weighted`, and
        otherwise 1.
        """
        indptr, packed, label_bits, lowest, step = user_rows
        n_items, n_wide = len(self.columns), self._n_wide_rows

        def work(rows: PairRows, pop_indices: Array, users: Array) -> Array:
            return sum_terms(
                rows, pop_indices, users, indptr, packed, label_bits, n_items, n_wide, weighted
            )

        return self._as_votes(self.look_up(work, items, users), lowest, step)

    def updated_votes(self, update: IncrementalUpdate, users: Array, items: Array) -> Array:
        """Return the weighted votes after `update`, in whose numbering `users` and `items` are."""
        n_stored, stored_codes = len(self.columns), UserRowReader(update.stored_codes)

        def work(rows: PairRows, pop_indices: Array, users: Array) -> Array:
            return sum_updated_terms(
                rows, pop_indices, users, n_stored, self._n_wide_rows, stored_codes, update
            )

        sums = np.empty((len(users), N_TERM_SUMS))
        is_stored = items < n_stored
        sums[is_stored] = self.look_up(work, items[is_stored], users[is_stored])
        # A new item needs no row of the table, and its index is also its popularity index.
        new = np.flatnonzero(~is_stored)
        new = new[items[new].argsort()]
        sums[new] = work(self.kept, items[new], users[new])
        return self._as_votes(sums, *self.columns.grid.intercept_and_slope)

    def terms(self, user_rows: UserRows, user: int, item: int) -> tuple[Array, ...]:
        """Break one prediction into its terms: the user's items that share a rater with `item`.

        Returns:
            Those items, the user's ratings of them, their deviations and their co-supports.
        """
        pop_indices, ratings = user_rows.of_user(user)
        # Treat each rating as a user of its own, so that each vote has a single term.
        offsets = np.arange(len(ratings) + 1)
        one_rating_each = user_rows._replace(indptr=user_rows.indptr[user] + offsets)
        users = offsets[:-1].astype(np.int32)
        totals, supports, _ = self.votes(one_rating_each, users, np.full_like(users, item), True)
        items = self.columns.by_popularity[pop_indices]
        deviations = totals / supports.clip(1) - ratings
        return tuple(values[supports > 0] for values in (items, ratings, deviations, supports))

    def _as_votes(self, sums: Array, lowest: float, step: float) -> Array:
        """Convert from codes to ratings. `lowest` and `step` are for the users' own codes."""
        weights, codes, deviations, counts = sums.T
        _, table_step = self.columns.grid.intercept_and_slope
        totals = lowest * weights + step * codes + table_step * deviations
        return np.array([totals, weights, counts])


def deviation_table(
    columns: ColumnSet, ids: IdIndex, items: Array, threads: int | None
) -> pl.DataFrame:
    """Compute the deviation of each of `items` from every other item that shares a rater with it.

    The table's columns are item, other, deviation and support.
    """
    import polars as pl

    count = len(columns)
    check_free_memory(
        BYTES_PER_LISTED_PAIR * count * len(items), f"the deviations of {len(items):,} items"
    )
    pop_indices = columns.popularity_index[items]
    offsets = np.zeros(count, np.int64)
    offsets[pop_indices] = WIDE_WORDS * count * np.arange(len(items))
    words = np.zeros(WIDE_WORDS * count * len(items), np.int32)
    reducer = DeviationReducer(PairRows(words, offsets), count, columns.grid.step)
    sums_from_lowest(columns).reduce(reducer, np.sort(pop_indices), threads=threads)

    # Seen as a complex number, a wide entry moves as one element. Its real part is the co-support.
    entries = words.view(np.complex128).reshape(len(items), count)
    entries = entries.take(columns.popularity_index, axis=1)
    rows, others = np.nonzero(entries.real)
    supports, differences = entries[rows, others].view(np.float64).reshape(-1, 2).T
    _, step = columns.grid.intercept_and_slope
    return pl.DataFrame(
        {
            "item": ids.series(items[rows]),
            "other": ids.series(others),
            "deviation": step * differences / supports,
            "support": supports.astype(np.int32),
        }
    )


def sums_from_lowest(columns: ColumnSet) -> Any:
    """Return the pair sums of the ratings minus the lowest rating, which keeps them small."""
    return PairSums(columns, column_offsets=np.full(len(columns), columns.grid.origin))
