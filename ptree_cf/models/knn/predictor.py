"""The neighbours' vote. It speaks of items; given transposed ratings, its items are the users."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree_cf.data.biases import Biases, BiasEstimator
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.user_rows import NewUser, UserRows
from ptree_cf.factorization.factors import Factors
from ptree_cf.factorization.sgd import Settings, factorize
from ptree_cf.models.explanations import Explanation, Neighbors
from ptree_cf.models.knn._predict import vote
from ptree_cf.models.knn.fold_in import FoldInNeighbors
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.similarity.measures import Function, Similarity
from ptree_cf.similarity.neighbors import SimilarityMatrix
from ptree_cf.similarity.pair_cache import PairRows


class Rules(NamedTuple):
    k: int
    effects: str | None = "baseline"
    damping: float = 0
    closed: bool = False


class NeighborPredictor:
    """`companion` is as in Neighborhoods."""

    def __init__(
        self,
        columns: ColumnSet,
        name: str | Function,
        correction: str | None,
        memory: int,
        threads: int | None,
        state: dict[str, Any] | None,
        companion: SimilarityMatrix | None = None,
    ) -> None:
        self.columns, self._threads, self._factors = columns, threads, None
        self.estimator = BiasEstimator(columns, threads, state)
        if name == "svd" and state is None:
            self._factors = factorize(columns, Settings(), threads)
        elif name == "svd" and state is not None:
            self._factors = Factors.checked(state["factors"], columns.size, len(columns))
        similarity = Similarity(columns, self.estimator, name, correction, self._factors)
        self.neighborhoods = SimilarityMatrix(similarity, memory, threads, state, companion)

        # What follows is about the pairs that are asked for, which a newcomer changes.
        self._asked: SimilarityMatrix | FoldInNeighbors = self.neighborhoods
        self._user_rows: UserRows | None = None
        self.effects: Callable[[str | None], Biases] = self.estimator.effects

    def state(self) -> dict[str, Any]:
        factors = {} if self._factors is None else {"factors": self._factors._asdict()}
        return self.estimator.state() | self.neighborhoods.state() | factors

    def for_new_user(self, new_user: NewUser) -> Self:
        """A view in which the newcomer is user 0."""
        view, (items, ratings, user_rows) = copy.copy(self), new_user
        view._user_rows = user_rows
        view.effects = partial(self.estimator.of_new_user, items=items, ratings=ratings)
        return view

    def for_new_item(self, users: Array, ratings: Array) -> Self:
        """A view in which item 0 is one that `users` gave `ratings`."""
        view = copy.copy(self)
        view._asked = FoldInNeighbors(self.neighborhoods.similarity, users, ratings, self._threads)
        view.effects = partial(self.estimator.of_new_item, users=users, ratings=ratings)
        return view

    @property
    def user_rows(self) -> UserRows:
        return self._user_rows or UserRows.of(self.columns, self._threads)

    def estimate(self, queries: Queries, rules: Rules) -> Estimates:
        effects = self.effects(rules.effects)
        values = self.effects(rules.effects or "item").expected(queries.users, queries.items)
        neighbors, known = np.zeros(len(values), np.int32), queries.known
        votes = self._votes(queries.users[known], queries.items[known], rules)
        neighbors[known] = votes[:, 2]
        voted = known[votes[:, 2] > 0]
        weighted, weight, _ = votes[votes[:, 2] > 0].T
        users, items = queries.users[voted], queries.items[voted]
        excess = weighted - weight * (effects.mean + effects.by_user[users])
        values[voted] = effects.expected(users, items) + excess / (rules.damping + weight)
        return Estimates(values, neighbors)

    def explain(self, query: Queries, rules: Rules) -> Explanation:
        (user, item), (expected, counts) = query.first, self.estimate(query, rules)
        if counts is None or counts[0] == 0:
            return Explanation({"expected": float(expected[0])})
        places = self._votes(query.users, query.items, rules, int(counts[0]))[0, 3:].astype(int)
        ranks, ratings = self.user_rows.at(self.user_rows.indptr[user] + places)
        others, effects = self.columns.by_popularity[ranks], self.effects(rules.effects)
        similarities = self._asked.to_others(item, others).astype(float)
        excess = ratings - effects.mean - effects.by_user[user]
        excess -= self.estimator.effects(rules.effects).by_item[others]
        shares = similarities / (rules.damping + similarities.sum())
        supports = self._asked.supports(item, others)
        return Explanation(
            {"expected": float(effects.expected(query.users, query.items)[0])},
            Neighbors(others, ratings, similarities, supports, shares * excess),
        )

    def voters(self, users: Array, items: Array, k: int) -> Array:
        """For each known pair, a row of the k items that would vote, padded with UNKNOWN."""
        k, user_rows = min(k, len(self.columns)), self.user_rows
        votes = self._votes(users, items, Rules(k, None), listed=k)
        ranks, _ = user_rows.at(user_rows.indptr[users, None] + votes[:, 3:].astype(np.int64))
        return np.where(
            np.arange(k) < votes[:, 2:3], self.columns.by_popularity[ranks], np.int32(UNKNOWN)
        )

    def _votes(self, users: Array, items: Array, rules: Rules, listed: int = 0) -> Array:
        user_rows, order = self.user_rows, self.columns.by_popularity
        by_item = self.estimator.effects(rules.effects).by_item
        terms = order, by_item, min(rules.k, len(order)), rules.closed, listed

        def work(table: PairRows, ranks: Array, users: Array) -> Array:
            return vote(table, ranks, users, *user_rows, *terms)

        return self._asked.look_up(work, items, users)
