"""Funk's SVD."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all
from ptree_cf._validation import check_number, check_positive, check_seed
from ptree_cf.data.biases import Biases, BiasEstimator
from ptree_cf.data.changes import RatingChanges
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.item_features import ItemFeatures
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import NewUser
from ptree_cf.factorization._dot import products
from ptree_cf.factorization.factors import Factors
from ptree_cf.factorization.sgd import Settings, factorize
from ptree_cf.factorization.warm_start import WarmStart
from ptree_cf.models.base import Model, State
from ptree_cf.models.explanations import Explanation
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.ranking._scorers import DotProductScorer
from ptree_cf.ranking.top_n import Request, TopN
from ptree_cf.similarity.measures import Similarity
from ptree_cf.similarity.neighbors import SimilarityMatrix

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
        ranks = self.ratings.columns.popularity_index
        return self._in_rating_terms(self._factors.items[ranks])

    def similarity(self, i: int | str, j: int | str) -> float:
        """The cosine of two items' factors."""
        ids = self.ratings.item_ids
        return self._neighborhoods.between(ids.index(i), ids.index(j))

    def similar_items(self, items: Any = None, n: int = 10) -> pl.DataFrame:
        """The `n` nearest by `similarity`: item, neighbor, similarity, support."""
        ids = self.ratings.item_ids
        return self._neighborhoods.table(ids, items, n)

    def _in_rating_terms(self, rows: Array) -> Array:
        scaled: Array = rows[:, : self.factors] * np.float32(self._factors.spread**0.5)
        return scaled

    @property
    def _settings(self) -> Settings:
        return Settings(*(getattr(self, name) for name in Settings._fields))

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        columns, weights, rows = ratings.columns, None, len(ratings.items)
        if self.item_features is not None:
            weights, self._described_rows = self.item_features.by_rank(ratings)
            rows = weights.shape[0]
        if state is None:
            self._factors = factorize(columns, self._settings, self.threads, weights)
        else:
            self._factors = Factors.checked(state, columns.size, rows)

    def _learned(self) -> State:
        return self._factors._asdict()

    def _update(self, changes: RatingChanges) -> Self:
        ratings, news, columns = changes.ratings, changes.news(), changes.ratings.columns
        if 2 * len(news[0]) > len(ratings):  # too little is left to build on
            return super()._update(changes)
        users = self.ratings.user_ids.find(ratings.users)
        users[np.isin(users, changes.removed)] = UNKNOWN  # one who returns starts afresh
        items = ratings.items[columns.by_popularity]
        if self.item_features is not None:
            described = self.item_features.ids.values
            items = np.append(items, described[ratings.item_ids.find(described) == UNKNOWN])
        factors = self._factors.moved(users, self._rows(self.ratings.item_ids.find(items), items))
        if len(news[0]):
            factors = WarmStart(columns, self._settings, self.threads, factors, news).resume()
        return self.with_options()._fit_with(ratings, factors._asdict())

    def _for_newcomer(self, new_user: NewUser) -> Self:
        factors, ranks = self._factors, self.ratings.columns.popularity_index[new_user.items]
        own, bias = factors.fold_in(
            factors.items[ranks], factors.item_biases[ranks], new_user.ratings, self.regularization
        )
        view = super()._for_newcomer(new_user)
        view._factors = factors._replace(users=own, user_biases=bias)
        view._effects = self._effects._replace(by_user=factors.spread * bias.astype(float))
        view._lengths = self._lengths
        view._scorer = view._new_scorer()
        return view

    @cached_property
    def _effects(self) -> Biases:
        """The items' are by rank."""
        factors = self._factors
        biases = (
            factors.spread * by.astype(float) for by in (factors.user_biases, factors.item_biases)
        )
        return Biases(factors.mean, *biases)

    @cached_property
    def _neighborhoods(self) -> SimilarityMatrix:
        columns = self.ratings.columns
        estimator = BiasEstimator(columns, self.threads)
        return SimilarityMatrix(
            Similarity(columns, estimator, "svd", None, self._factors), 0, self.threads
        )

    @cached_property
    def _lengths(self) -> Array:
        items, ranks = self._factors.items, np.arange(len(self.ratings.items), dtype=np.int32)
        lengths: Array = np.sqrt(products(items, ranks, items, ranks))
        return lengths

    @cached_property
    def _scorer(self) -> DotProductScorer:
        return self._new_scorer()

    def _new_scorer(self) -> DotProductScorer:
        factors, (mean, by_user, by_rank) = self._factors, self._effects
        sides = factors.users, factors.items, mean + by_user, by_rank
        return DotProductScorer(*sides, self._lengths, factors.spread)

    def _rows(self, places: Array, ids: Array | None) -> Array:
        """The items' rows of factors. An unrated item has one if it has features."""
        rows = np.where(places == UNKNOWN, UNKNOWN, self.ratings.columns.popularity_index[places])
        if self.item_features is not None and ids is not None:
            unrated = np.flatnonzero(rows == UNKNOWN)
            described = self.item_features.ids.find(ids[unrated])
            rows[unrated] = np.where(described == UNKNOWN, UNKNOWN, self._described_rows[described])
        return rows

    def _estimate(self, queries: Queries) -> Estimates:
        users, rows, factors = queries.users, self._rows(*queries[1:]), self._factors
        values, known = self._effects.expected(users, rows), Queries(users, rows).known

        def add_tastes(chunk: slice) -> None:
            at = known[chunk]
            tastes = products(factors.users, users[at], factors.items, rows[at])
            values[at] += factors.spread * tastes

        run_all(add_tastes, chunks(len(known), 1 << 16), self.threads)
        return Estimates(values)

    def _estimate_one(self, user: int, item: int) -> float:
        return self._scorer.of(user, self._check_fitted().columns.popularity_index.item(item))

    def _rank(self, request: Request, users: Array) -> TopN:
        return request.choose(self._scorer, users, request.well_rated)

    def _rank_by_rating(self, request: Request, users: Array) -> TopN:
        return request.choose(self._scorer, users, 0)

    def _explain(self, query: Queries) -> Explanation:
        parts = self._effects.parts(query.users[0], self._rows(*query[1:])[0])
        tastes = float(self._estimate(query).values[0]) - sum(parts.values())
        return Explanation(parts | {"factors": tastes})


def check_factors(factors: Any) -> int:
    if check_whole(factors, "factors", 1) > MOST_FACTORS:
        raise ValueError(f"factors must be at most {MOST_FACTORS:,}, not {factors:,}")
    return int(factors)
