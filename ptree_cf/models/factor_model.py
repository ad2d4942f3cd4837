"""The base of the models that score a pair by the dot product of two vectors of factors."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all
from ptree_cf.data.biases import Biases, BiasEstimator
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.item_features import ItemFeatures
from ptree_cf.data.new_user import NewUser
from ptree_cf.data.ratings import Ratings
from ptree_cf.factorization._dot import row_dot_products
from ptree_cf.factorization.factors import Factors, blank_factors
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.models.similar_items import ComparesItems
from ptree_cf.ranking._scorers import DotProductScorer
from ptree_cf.ranking.explanations import Explanation
from ptree_cf.similarity.measures import Similarity
from ptree_cf.similarity.neighbors import NeighborLists, SimilarityMatrix

_TASK_PAIRS = 1 << 16


class FactorModel(ComparesItems):
    """The base of the models that score a pair as μ + b_u + b_i + p_u · q_i.

    A subclass keeps the length of its vectors in `factors`, and defines `learn_factors`. This
    class then predicts, makes lists in native code, explains, finds similar items and saves. To
    answer for a history, a subclass also defines `fold_in_user`.

    Args:
        threads: The most threads to use. By default, all the CPUs that the process may use.

    Examples:
        >>> class Ones(cf.FactorModel):
        ...     factors = 2
        ...     def learn_factors(self, ratings, features):
        ...         users = np.ones((len(ratings.users), 2))
        ...         items = np.ones((len(ratings.items), 2))
        ...         return self.pack_factors(ratings, users, items, mean=1)
        >>> Ones().fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [5, 3, 1])).predict(2, "b")
        3.0
    """

    factors: int
    item_features: ItemFeatures | None = None

    @property
    def rank(self) -> int:
        """The length of the vectors that the model keeps. By default, `factors`."""
        return self.factors

    @abstractmethod
    def learn_factors(self, ratings: Ratings, features: Any) -> Factors:
        """Learn the factors and the biases.

        Args:
            ratings: The training ratings.
            features: None, unless the model has `item_features`. Then it is a SciPy matrix with a
                column for each feature, and a row for each item that needs factors: the rated
                ones from the most popular, and then the others.

        Returns:
            The result of `pack_factors`.
        """

    def fold_in_user(self, factors: Factors, rows: Array, ratings: Array) -> tuple[Array, float]:
        """Learn the factors of a new user, with those of the items held fixed.

        Args:
            factors: What `learn_factors` returned.
            rows: The rows of `factors.items` and `factors.item_biases` for the user's items.
            ratings: The user's rating of each.

        Returns:
            The user's vector and bias.
        """
        raise NotImplementedError(
            f"{type(self).__name__} does not define fold_in_user, so it cannot answer for a "
            "history: add the user with update(add=...) instead"
        )

    def pack_factors(
        self,
        ratings: Ratings,
        users: Array,
        items: Array,
        *,
        mean: float = 0,
        user_biases: Array | float = 0,
        item_biases: Array | float = 0,
    ) -> Factors:
        """Lay plain arrays out as the kernels read them: as float32, padded, and by popularity.

        Args:
            ratings: The training ratings.
            users: A row of factors for each of `ratings.users`.
            items: A row of factors for each of `ratings.items`.
            mean: μ.
            user_biases: b_u, for each of `ratings.users`.
            item_biases: b_i, for each of `ratings.items`.

        Returns:
            What `learn_factors` should return.
        """
        width = self.rank
        shapes = (len(ratings.users), width), (len(ratings.items), width)
        if (np.shape(users), np.shape(items)) != shapes:
            raise ValueError(f"the users' and the items' factors must have the shapes {shapes}")
        if not all(
            np.isfinite(each).all() for each in (users, items, mean, user_biases, item_biases)
        ):
            raise ValueError("the factors and the biases must not have NaN or an infinity")
        order = ratings.columns.by_popularity
        return Factors(
            mean=float(mean),
            spread=1.0,
            noise=1.0,
            users=_padded(users, width),
            user_biases=np.full(len(users), user_biases, np.float32),
            items=_padded(items[order], width),
            item_biases=np.full(len(items), item_biases, np.float32)[order],
            curve=np.zeros((0, 2)),
        )

    def train(self, ratings: Ratings) -> Fitted:
        rows = ItemRows(ratings, self.item_features)
        factors = self.learn_factors(ratings, rows.features)
        if not isinstance(factors, Factors):
            raise TypeError("learn_factors must return what pack_factors makes of its arrays")
        return self._serve(rows, factors._asdict())

    def restore(self, ratings: Ratings, state: State) -> FittedFactors:
        return self._serve(ItemRows(ratings, self.item_features), state)

    def _serve(self, rows: ItemRows, state: State) -> FittedFactors:
        factors = Factors.from_stored(state, len(rows.ratings.users), rows.count)
        items = _ItemSide(rows, factors, self.threads)
        n_updated = check_whole(state.get("updated", 0), "updated", 0)
        return FittedFactors(rows.ratings, factors, items, self, n_updated, threads=self.threads)

    @property
    def user_factors(self) -> Array:
        """p_u, with a row for each of `ratings.users`."""
        return self._on_rating_scale(self.fitted.factors.users)

    @property
    def item_factors(self) -> Array:
        """q_i with the terms of its features, with a row for each of `ratings.items`."""
        rows = self.ratings.columns.popularity_index
        return self._on_rating_scale(self.fitted.factors.items[rows])

    def similarity(self, i: int | str, j: int | str) -> float:
        """Return the cosine of two items' factors.

        Args:
            i: An item's id.
            j: The other item's id.
        """
        ids = self.ratings.item_ids
        return self._cosines.between(ids.index(i), ids.index(j))

    @property
    def _cosines(self) -> SimilarityMatrix:
        fitted: FittedFactors = self.fitted
        return fitted.cosines

    def _on_rating_scale(self, rows: Array) -> Array:
        scaled: Array = rows[:, : self.rank] * np.float32(self.fitted.factors.spread**0.5)
        return scaled


def _padded(rows: Array, width: int) -> Array:
    padded = blank_factors(len(rows), width)
    padded[:, : rows.shape[1]] = rows
    return padded


class ItemRows:
    """Which row of the item factors belongs to which item.

    The rated items come first, by popularity index. Unrated items that have features follow them.
    """

    def __init__(self, ratings: Ratings, item_features: ItemFeatures | None) -> None:
        self.ratings, self._item_features = ratings, item_features
        self.features, self.count = None, len(ratings.items)
        if item_features is not None:
            self.features, self._row_of_described = item_features.matrix_by_popularity(ratings)
            self.count = self.features.shape[0]

    def find(self, indices: Array, ids: Array | None) -> Array:
        """Return each item's row, or UNKNOWN. An unrated item is looked up by its id."""
        popularity_index = self.ratings.columns.popularity_index
        rows = np.where(indices == UNKNOWN, UNKNOWN, popularity_index[indices])
        if self._item_features is not None and ids is not None:
            unrated = np.flatnonzero(rows == UNKNOWN)
            found = self._item_features.ids.find(ids[unrated])
            rows[unrated] = np.where(found == UNKNOWN, UNKNOWN, self._row_of_described[found])
        return rows


@dataclass(eq=False)
class _ItemSide:
    """What is derived from the items' factors on first use. Every fold-in shares it."""

    rows: ItemRows
    factors: Factors
    threads: int | None

    @cached_property
    def biases(self) -> Array:
        biases: Array = self.factors.spread * self.factors.item_biases.astype(float)
        return biases

    @cached_property
    def norms(self) -> Array:
        items, rated = self.factors.items, np.arange(len(self.rows.ratings.items), dtype=np.int32)
        norms: Array = np.sqrt(row_dot_products(items, rated, items, rated))
        return norms

    @cached_property
    def cosines(self) -> SimilarityMatrix:
        columns = self.rows.ratings.columns
        estimator = BiasEstimator(columns, self.threads)
        similarity = Similarity(columns, estimator, "svd", None, self.factors)
        return SimilarityMatrix(similarity, 0, self.threads)


@dataclass(eq=False)
class FittedFactors(Fitted):
    """The `Fitted` of every factor model. `model` is there for its `fold_in_user`."""

    factors: Factors
    items: _ItemSide
    model: FactorModel
    n_updated: int  # The ratings that updates have added or changed since the last full fit.

    handles_unknown_ids = True

    def estimate(self, queries: Queries) -> Estimates:
        factors, users = self.factors, queries.users
        rows = self.items.rows.find(queries.items, queries.item_ids)
        values, known = self._biases.expected(users, rows), Queries(users, rows).known

        def add_products(chunk: slice) -> None:
            at = known[chunk]
            dot_products = row_dot_products(factors.users, users[at], factors.items, rows[at])
            values[at] += factors.spread * dot_products

        run_all(add_products, chunks(len(known), _TASK_PAIRS), self.threads)
        return Estimates(values)

    def estimate_one(self, user: int, item: int) -> float:
        return self.pair_scorer.of(user, self.ratings.columns.popularity_index.item(item))

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        (row,) = self.items.rows.find(query.items, query.item_ids)
        parts = self._biases.parts(query.users[0], row)
        rest = float(self.estimate(query).values[0]) - sum(parts.values())
        return Explanation(parts | {"factors": rest})

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        return self.cosines.nearest(items, n)

    def fold_in(self, new_user: NewUser) -> Fitted:
        rows = self.ratings.columns.popularity_index[new_user.items]
        vector, bias = self.model.fold_in_user(self.factors, rows, new_user.ratings)
        return replace(self, factors=self.with_one_user(vector, bias))

    @property
    def fold_in_all(self) -> Callable[[list[NewUser]], Fitted]:
        def stacked(new_users: list[NewUser]) -> Fitted:
            parts: list[Any] = [self.fold_in(new_user) for new_user in new_users]
            users = np.concatenate([part.factors.users for part in parts])
            biases = np.concatenate([part.factors.user_biases for part in parts])
            first: FittedFactors = parts[0]
            return replace(first, factors=self.factors._replace(users=users, user_biases=biases))

        return stacked

    def with_one_user(self, vector: Array, bias: float) -> Factors:
        """Return the factors, with these in place of all the users'."""
        width = self.factors.users.shape[1]
        if np.size(vector) not in (self.model.rank, width):
            raise ValueError(f"fold_in_user must return {self.model.rank} factors and a bias")
        users = _padded(np.reshape(vector, (1, -1)), width)
        return self.factors._replace(users=users, user_biases=np.full(1, bias, np.float32))

    def state(self) -> State:
        return self.factors.to_stored() | {"updated": self.n_updated}

    @cached_property
    def cosines(self) -> SimilarityMatrix:
        """The similarities of the items."""
        return self.items.cosines

    @cached_property
    def _biases(self) -> Biases:
        """The biases on the ratings' own scale. Those of the items are by row."""
        by_user = self.factors.spread * self.factors.user_biases.astype(float)
        return Biases(self.factors.mean, by_user, self.items.biases)

    @cached_property
    def pair_scorer(self) -> DotProductScorer:
        factors, (mean, by_user, by_row) = self.factors, self._biases
        return DotProductScorer(
            factors.users, factors.items, mean + by_user, by_row, self.items.norms, factors.spread
        )
