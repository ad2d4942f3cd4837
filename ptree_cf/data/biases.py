"""Means and biases: what a rating is expected to be before any neighbour votes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree.parallel.progress import Progress
from ptree_cf.data.id_index import UNKNOWN

if TYPE_CHECKING:
    from ptree_cf.models.slope_one.incremental import UpdatedColumns

_ROUNDS = 10
PRIOR_COUNT = 3


class Biases(NamedTuple):
    """An expected rating of `mean + by_user[u] + by_item[i]`. An unknown id adds nothing."""

    mean: float
    by_user: Array
    by_item: Array

    def expected(self, users: Array, items: Array) -> Array:
        by_user = np.where(users == UNKNOWN, 0, self.by_user[users])
        return self.mean + by_user + np.where(items == UNKNOWN, 0, self.by_item[items])

    def parts(self, user: int, item: int) -> dict[str, float]:
        by_user = 0 if user == UNKNOWN else float(self.by_user[user])
        by_item = 0 if item == UNKNOWN else float(self.by_item[item])
        return {"mean": self.mean, "user bias": by_user, "item bias": by_item}


class BiasEstimator:
    """The averages of a set of ratings, in its grid's units. Each is computed when first needed."""

    def __init__(
        self,
        columns: "ColumnSet | UpdatedColumns",
        threads: int | None,
        state: dict[str, Any] | None = None,
    ) -> None:
        self._columns, self._threads = columns, threads
        self._effects: dict[str | None, Biases] = {}
        if state is not None:
            sizes = zip(state["biases"], (columns.size, len(columns)), strict=True)
            by_user, by_item = (checked_array(by, np.float64, (size,)) for by, size in sizes)
            self.biases = by_user, by_item

    def state(self) -> dict[str, Any]:
        return {"biases": self.biases}

    @cached_property
    def _item_sums(self) -> Array:
        return self._columns.column_sums(threads=self._threads)

    @cached_property
    def _user_sums(self) -> Array:
        return self._columns.row_sums(threads=self._threads)

    @cached_property
    def mean(self) -> float:
        return float(self._item_sums.sum() / self._columns.counts.sum())

    @cached_property
    def item_means(self) -> Array:
        return self._item_sums / self._columns.counts

    @cached_property
    def user_means(self) -> Array:
        return self._user_sums / self._columns.row_counts(self._threads)

    @cached_property
    def biases(self) -> tuple[Array, Array]:
        """b_u and b_i, by rounds of b_i = Σ(r - μ - b_u) / (3 + n_i), then the same for b_u."""
        columns, threads = self._columns, self._threads
        item_counts, user_counts = columns.counts, columns.row_counts(threads)
        item_excess = self._item_sums - self.mean * item_counts
        user_excess = self._user_sums - self.mean * user_counts
        progress, by_user = Progress("biases", _ROUNDS), None
        for _ in range(_ROUNDS):
            from_users = 0 if by_user is None else columns.column_sums(by_user, threads)
            by_item = (item_excess - from_users) / (PRIOR_COUNT + item_counts)
            by_user = (user_excess - columns.row_sums(by_item, threads)) / (
                PRIOR_COUNT + user_counts
            )
            progress.advance(1)
        assert by_user is not None
        return by_user, by_item

    def effects(self, kind: str | None) -> Biases:
        """The "baseline" effects, the "item" means or just the mean, in the ratings' own terms."""
        if kind not in self._effects:
            by_user, by_item = np.zeros(self._columns.size), np.zeros(len(self._columns))
            if kind == "baseline":
                by_user, by_item = self.biases
            elif kind == "item":
                by_item = self.item_means - self.mean
            units = 10.0**self._columns.grid.decimals
            self._effects[kind] = Biases(self.mean / units, by_user / units, by_item / units)
        return self._effects[kind]

    def of_new_user(self, kind: str | None, items: Array, ratings: Array) -> Biases:
        """The effects, in which user 0 is one who gave `items` these `ratings`."""
        effects = self.effects(kind)
        excess = (ratings - effects.mean - effects.by_item[items]).sum()
        bias = excess / (PRIOR_COUNT + len(items)) if kind == "baseline" else 0
        return effects._replace(by_user=np.array([bias], float))

    def of_new_item(self, kind: str | None, users: Array, ratings: Array) -> Biases:
        """The effects, in which item 0 is one that `users` gave these `ratings`."""
        effects = self.effects(kind)
        excess = (ratings - effects.mean - effects.by_user[users]).sum()
        bias = excess / (len(users) + PRIOR_COUNT * (kind == "baseline")) if kind else 0
        return effects._replace(by_item=np.array([bias], float))
