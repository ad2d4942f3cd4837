"""Slope One, from Lemire and Maclachlan (2005)."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree_cf._validation import budget, check_choice, check_memory
from ptree_cf.data.biases import Biases, BiasEstimator
from ptree_cf.data.changes import RatingChanges
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Catalog, Ratings
from ptree_cf.data.user_rows import NewUser, UserRows, one_history
from ptree_cf.models.base import Model, State
from ptree_cf.models.explanations import Explanation, Neighbors
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.models.slope_one.deviations import Deviations, deviation_table
from ptree_cf.models.slope_one.incremental import IncrementalUpdate, UpdatedColumns

if TYPE_CHECKING:
    import polars as pl

SCHEMES = ("basic", "weighted", "bipolar")
_FEW_PAIRS = 1 << 20  # that a delta may always change; otherwise, one for each stored rating


class SlopeOne(Model):
    """Predicts a mean of r_uj + dev_ij over the user's other items j.

    dev_ij is how much higher i is rated than j, on average, by those who rated both.

    scheme: "basic" takes the plain mean, and "weighted" weights each term by its co-support.
        "bipolar" is weighted, with ratings above and below their user's mean kept apart.
    memory: the bytes of deviations to keep; the rest are recomputed when needed.
    threads: by default, the CPUs that the process may use.
    """

    _amended: "_Amended | None" = None

    def __init__(
        self, scheme: str = "weighted", *, memory: float | None = None, threads: int | None = None
    ) -> None:
        super().__init__(threads)
        self.scheme = check_choice(scheme, "scheme", SCHEMES)
        self.memory = check_memory(memory)

    @property
    def ratings(self) -> Ratings:
        return super().ratings if self._amended is None else self._amended.delta.changes.ratings

    def deviations(self, items: Any = None) -> "pl.DataFrame":
        """For one item, several or all: item, other, deviation, support. It is item less other."""
        if self.scheme == "bipolar":
            raise ValueError("the bi-polar scheme has two tables: use scheme='weighted'")
        ids = self.ratings.item_ids
        places = np.arange(len(ids)) if items is None else np.unique(ids.indices(items))
        return deviation_table(self.ratings.columns, ids, places, self.threads)

    def update(self, add: Ratings | None = None, remove_users: Any = None) -> Self:
        if self.scheme != "weighted":
            return super().update(add, remove_users)
        if self._amended is None:
            changes = RatingChanges.of(self.ratings, add, remove_users)
        else:
            changes = self._amended.delta.changes.then(self._catalog.user_ids, add, remove_users)
        room = _FEW_PAIRS + len(changes.base)
        if changes.size <= room // 16:
            delta = IncrementalUpdate(changes, self.threads)
            if delta.pairs <= room and (scale := delta.scale()):
                amended = _Amended(delta, scale, self.threads)
                return self._view(_amended=amended, _reader=None)
        return self._update(changes)

    @property
    def _catalog(self) -> Catalog:
        return self.ratings if self._amended is None else self._amended

    def _settled(self) -> Self:
        """This model with any delta folded into a table of its own, for all but predictions."""
        if self._amended is None:
            return self
        if self._amended.settled is None:
            self._amended.settled = self.with_options().fit(self.ratings)
        settled: Self = self._amended.settled
        return settled

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        columns = ratings.columns
        poles = _poles(columns, self.threads) if self.scheme == "bipolar" else [columns]
        memory = budget(self.memory, len(poles))
        self._deviations = [
            Deviations(pole, memory, self.threads, state and state["deviations"][at])
            for at, pole in enumerate(poles)
        ]
        self._estimator = BiasEstimator(columns, self.threads, state)

    def _learned(self) -> State:
        model = self._settled()
        tables = [table.state() for table in model._deviations]
        return model._estimator.state() | {"deviations": tables}

    def _for_newcomer(self, new_user: NewUser) -> Self:
        return self._settled()._view(_new_user=new_user, _reader=None)

    def _tables(self) -> list[tuple[Deviations, UserRows]]:
        """Each table, with the histories that vote in it."""
        if self._new_user is None:
            return [(each, UserRows.of(each.columns, self.threads)) for each in self._deviations]
        items, ratings, user_rows = self._new_user
        if self.scheme != "bipolar":
            return [(self._deviations[0], user_rows)]
        codes = user_rows.packed[: len(items)] >> user_rows.label_bits
        floor, ceiling = _around_mean(codes.sum(), len(codes))
        return [
            (table, one_history(table.columns, items[pole], ratings[pole]))
            for table, pole in zip(self._deviations, (codes > floor, codes < ceiling), strict=True)
        ]

    def _effects(self) -> Biases:
        if self._new_user is None:
            return self._estimator.effects("baseline")
        return self._estimator.of_new_user("baseline", *self._new_user[:2])

    def _estimate(self, queries: Queries) -> Estimates:
        if self._amended is not None:
            return self._amended.estimate(self._deviations[0], queries)

        def votes(users: Array, items: Array) -> Any:
            weighted = self.scheme != "basic"
            return sum(each.votes(mine, users, items, weighted) for each, mine in self._tables())

        return _estimate(queries, votes, self._effects)

    def _explain(self, query: Queries) -> Explanation:
        model, (value, terms) = self._settled(), self._estimate(query)
        if terms is None or terms[0] == 0:
            return Explanation({"expected": float(value[0])})
        found = (table.terms(user_rows, *query.first) for table, user_rows in model._tables())
        items, ratings, deviations, supports = map(np.concatenate, zip(*found, strict=True))
        weights = np.ones(len(items)) if self.scheme == "basic" else supports
        shares = (ratings + deviations) * weights / weights.sum()
        return Explanation({}, Neighbors(items, ratings, deviations, supports, shares), "deviation")


class _Amended:
    """What an updated model has beside the table that it shares with the model it came from."""

    def __init__(
        self, delta: IncrementalUpdate, scale: tuple[float, float], threads: int | None
    ) -> None:
        self.delta, self.scale, self._threads = delta, scale, threads
        self.user_ids, self._users = delta.user_ids()
        self.item_ids, self._items = delta.item_ids()
        self.is_purchase_log = False
        self.settled: Any = None

    @cached_property
    def _effects(self) -> Biases:
        columns = UpdatedColumns(self.delta, self._threads)
        return BiasEstimator(columns, self._threads).effects("baseline")

    def estimate(self, deviations: Deviations, queries: Queries) -> Estimates:
        users, items = (
            np.where(asked == UNKNOWN, asked, places[asked])
            for asked, places in ((queries.users, self._users), (queries.items, self._items))
        )
        return _estimate(
            Queries(users, items),
            lambda users, items: deviations.updated_votes(self.delta, users, items),
            lambda: self._effects,
        )


def _estimate(
    queries: Queries, vote: Callable[[Array, Array], Array], effects: Callable[[], Biases]
) -> Estimates:
    """The biases are computed only if some query has no terms."""
    votes, known = np.zeros((3, len(queries.users))), queries.known
    votes[:, known] = vote(queries.users[known], queries.items[known])
    totals, weights, terms = votes
    values, alone = totals / np.maximum(weights, 1), np.flatnonzero(terms == 0)
    if len(alone):
        values[alone] = effects().expected(queries.users[alone], queries.items[alone])
    return Estimates(values, terms.astype(np.int32))


def _poles(columns: ColumnSet, threads: int | None) -> list[ColumnSet]:
    """The ratings above their user's mean, and those below."""
    floors, ceilings = _around_mean(columns.row_code_sums(threads), columns.row_counts(threads))
    return [
        columns.where(lambda rows, codes: codes > floors[rows], threads),
        columns.where(lambda rows, codes: codes < ceilings[rows], threads),
    ]


def _around_mean(sums: Any, counts: Any) -> tuple[Any, Any]:
    """The mean code rounded down and up. Whole numbers keep a comparison with it exact."""
    return sums // counts, -(-sums // counts)
