"""Means and biases: the baseline estimate of a rating, before any model refines it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree.parallel.progress import Progress
from ptree.sparse.column_stats import ColumnStats
from ptree_cf.data.id_index import UNKNOWN

_ROUNDS = 10
PRIOR_COUNT = 3  # a bias is shrunk towards 0, as if by this many more ratings with no bias


class Biases(NamedTuple):
    """An expected rating of `mean + by_user[u] + by_item[i]`. An unknown id adds nothing."""

    mean: float
    by_user: Array
    by_item: Array

    def expected(self, users: Array, items: Array) -> Array:
        """The expected rating for each pair of a user index and an item index."""
        by_user = np.where(users == UNKNOWN, 0, self.by_user[users])
        return self.mean + by_user + np.where(items == UNKNOWN, 0, self.by_item[items])

    def parts(self, user: int, item: int) -> dict[str, float]:
        """The three terms of one expected rating, by name, for an explanation."""
        by_user = 0 if user == UNKNOWN else float(self.by_user[user])
        by_item = 0 if item == UNKNOWN else float(self.by_item[item])
        return {"mean": self.mean, "user bias": by_user, "item bias": by_item}


class BiasEstimator:
    """The means and biases of a set of ratings, each computed when it is first needed.

    `columns` has a column for each item and a row for each user. The properties are in units of the
    ratings' last decimal place, while the methods return `Biases` on the ratings' own scale.
    `state` is what `state()` returned, and saves estimating the biases again.
    """

    def __init__(
        self,
        columns: ColumnStats,
        threads: int | None,
        state: dict[str, Any] | None = None,
    ) -> None:
        self._columns, self._threads = columns, threads
        self._effects: dict[str | None, Biases] = {}
        if state is not None:
            by_user, by_item = state["biases"]
            self.biases = (
                checked_array(by_user, np.float64, (columns.size,)),
                checked_array(by_item, np.float64, (len(columns),)),
            )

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
        """The users' biases b_u and the items' b_i, by alternating least squares from b_u = 0.

        Each round sets b_i = Σ(r - μ - b_u) / (3 + n_i), and then b_u = Σ(r - μ - b_i) / (3 + n_u).
        """
        columns, threads = self._columns, self._threads
        # The users' sums come before their counts, because the pass that sums also counts.
        user_excess = self._user_sums - self.mean * columns.row_counts(threads)
        item_excess = self._item_sums - self.mean * columns.counts
        user_divisors = PRIOR_COUNT + columns.row_counts(threads)
        item_divisors = PRIOR_COUNT + columns.counts
        balancer = None
        if isinstance(columns, ColumnSet):
            balancer = columns.balancer(item_excess, item_divisors, threads)

        progress = Progress("biases", _ROUNDS)
        by_user, by_item = None, item_excess / item_divisors
        for _ in range(_ROUNDS):
            from_items = None
            if by_user is not None and balancer is not None:
                by_item, from_items = balancer.run(by_user, like=by_item)
            elif by_user is not None:
                by_item = (item_excess - columns.column_sums(by_user, threads)) / item_divisors
            if from_items is None:
                from_items = columns.row_sums(by_item, threads)
            by_user = (user_excess - from_items) / user_divisors
            progress.advance(1)
        assert by_user is not None
        return by_user, by_item

    def effects(self, kind: str | None) -> Biases:
        """Expect μ + b_u + b_i for "baseline", the item's mean for "item", or else μ."""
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
        """Fold in a user who gave `items` these `ratings`. In the result, that is user 0."""
        effects = self.effects(kind)
        excess = (ratings - effects.mean - effects.by_item[items]).sum()
        bias = excess / (PRIOR_COUNT + len(items)) if kind == "baseline" else 0
        return effects._replace(by_user=np.array([bias], float))

    def of_new_item(self, kind: str | None, users: Array, ratings: Array) -> Biases:
        """Fold in an item that `users` gave these `ratings`. In the result, that is item 0."""
        effects = self.effects(kind)
        excess = (ratings - effects.mean - effects.by_user[users]).sum()
        bias = excess / (len(users) + PRIOR_COUNT * (kind == "baseline")) if kind else 0
        return effects._replace(by_item=np.array([bias], float))
