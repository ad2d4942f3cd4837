"""Funk's SVD."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptree.arrays import Array, check_whole
from ptree.tasks import chunks, run_all
from ptree_cf._factors import products
from ptree_cf._options import check_number, check_positive, check_seed
from ptree_cf.descent import Settings, factorize
from ptree_cf.effects import Averages, Effects
from ptree_cf.ids import UNKNOWN
from ptree_cf.item_features import ItemFeatures
from ptree_cf.model import Estimates, Model, Queries
from ptree_cf.neighborhoods import Neighborhoods
from ptree_cf.ratings import Ratings
from ptree_cf.similarity import Similarity

if TYPE_CHECKING:
    import polars as pl

MOST_FACTORS = 4096


class SVD(Model):
    """Predicts μ + b_u + b_i + p_u · q_i, learned by stochastic gradient descent.

    factors: the length of p_u and q_i.
    epochs: the passes over the ratings. By default it stops when the error on a few held-out
        training ratings does, and then learns from those too.
    learning_rate, regularization: for the factors, on standardised ratings. By default they
        suit each user's and item's number of ratings, and the noise in the held-out ones.
    item_features: a mapping from item to tags, or a table with an item column. q_i and b_i gain a
        learned term for each feature, so an item with no ratings gets a personal prediction.
    seed: one seed gives one model, on any number of threads.
    """

    def __init__(
        self,
        factors: int = 100,
        epochs: int | None = None,
        learning_rate: float | None = None,
        regularization: float | None = None,
        item_features: Any = None,
        seed: int = 0,
        *,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads)
        self.factors = check_factors(factors)
        self.epochs = None if epochs is None else check_whole(epochs, "epochs", 1)
        self.learning_rate = (
            None if learning_rate is None else check_positive(learning_rate, "learning_rate")
        )
        self.regularization = (
            None if regularization is None else check_number(regularization, "regularization")
        )
        self.item_features = None if item_features is None else ItemFeatures.of(item_features)
        self.seed = check_seed(seed)

    @property
    def learning_curve(self) -> pl.DataFrame:
        """A row an epoch: epoch, train_rmse, and held_out_rmse where ratings were held out."""
        import polars as pl

        self._check_fitted()
        table = pl.DataFrame(self._factors.curve, ["train_rmse", "held_out_rmse"], orient="row")
        return table.fill_nan(None).insert_column(0, pl.int_range(1, pl.len() + 1).alias("epoch"))

    @property
    def user_factors(self) -> Array:
        """p_u, a row for each of `ratings.users`."""
        self._check_fitted()
        return self._in_rating_terms(self._factors.users)

    @property
    def item_factors(self) -> Array:
        """q_i with its features' terms, a row for each of `ratings.items`."""
        ranks = self.ratings.columns.ranks
        return self._in_rating_terms(self._factors.items[ranks])

    def similarity(self, i: int | str, j: int | str) -> float:
        """The cosine of two items' factors."""
        ids = self.ratings.item_ids
        return self._neighborhoods.between(ids.place(i), ids.place(j))

    def similar_items(self, items: Any = None, n: int = 10) -> pl.DataFrame:
        """The `n` nearest by `similarity`: item, neighbor, similarity, support."""
        ids = self.ratings.item_ids
        return self._neighborhoods.table(ids, items, n)

    def _in_rating_terms(self, rows: Array) -> Array:
        scaled: Array = rows[:, : self.factors] * np.float32(self._factors.spread**0.5)
        return scaled

    def _fit(self, ratings: Ratings) -> None:
        columns, weights = ratings.columns, None
        if self.item_features is not None:
            weights, self._described_rows = self.item_features.by_rank(ratings)
        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        self._factors = factors = factorize(columns, settings, self.threads, weights)
        biases = (factors.spread * by.astype(float) for by in factors[3:6:2])
        self._effects = Effects(factors.mean, *biases)
        rated = factors.items[: len(columns)]
        similarity = Similarity(columns, Averages(columns, self.threads), "svd", None, rated)
        self._neighborhoods = Neighborhoods(similarity, 0, self.threads)

    def _estimate(self, queries: Queries) -> Estimates:
        users, factors = queries.users, self._factors
        rows = np.where(
            queries.items == UNKNOWN, UNKNOWN, self.ratings.columns.ranks[queries.items]
        )
        if self.item_features is not None and queries.item_ids is not None:
            unrated = np.flatnonzero(rows == UNKNOWN)
            described = self.item_features.ids.find(queries.item_ids[unrated])
            rows[unrated] = np.where(described == UNKNOWN, UNKNOWN, self._described_rows[described])
        values, known = self._effects.expected(users, rows), Queries(users, rows).known

        def add_tastes(chunk: slice) -> None:
            at = known[chunk]
            values[at] += factors.spread * products(
                factors.users, users[at], factors.items, rows[at]
            )

        run_all(add_tastes, chunks(len(known), 1 << 16), self.threads)
        return Estimates(values)


def check_factors(factors: Any) -> int:
    if check_whole(factors, "factors", 1) > MOST_FACTORS:
        raise ValueError(f"factors must be at most {MOST_FACTORS:,}, not {factors:,}")
    return int(factors)
