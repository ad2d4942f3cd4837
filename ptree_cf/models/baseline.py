"""Baseline: the model of ratings that the others have to beat."""

from functools import cached_property
from typing import Self

from ptree._util.arrays import Array
from ptree_cf.data.biases import BiasEstimator
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import NewUser
from ptree_cf.models.base import Model, State
from ptree_cf.models.explanations import Explanation
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.ranking._scorers import BiasScorer
from ptree_cf.ranking.top_n import Request, TopN


class Baseline(Model):
    """Predicts μ + b_u + b_i: the mean rating, and how far the user and the item lie from it."""

    def __init__(self, *, threads: int | None = None) -> None:
        super().__init__(threads)

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        self._estimator = BiasEstimator(ratings.columns, self.threads, state)
        self._effects = self._estimator.effects("baseline")

    def _learned(self) -> State:
        return self._estimator.state()

    def _estimate(self, queries: Queries) -> Estimates:
        return Estimates(self._effects.expected(queries.users, queries.items))

    def _estimate_one(self, user: int, item: int) -> float:
        mean, by_user, by_item = self._effects
        return float(mean + by_user.item(user) + by_item.item(item))

    @cached_property
    def _scorer(self) -> BiasScorer:
        mean, by_user, by_item = self._effects
        return BiasScorer(by_item[self.ratings.columns.by_popularity], mean + by_user)

    def _rank(self, request: Request, users: Array) -> TopN:
        return request.choose(self._scorer, users, request.well_rated)

    def _rank_by_rating(self, request: Request, users: Array) -> TopN:
        return request.choose(self._scorer, users, 0)

    def _explain(self, query: Queries) -> Explanation:
        return Explanation(self._effects.parts(*query.first))

    def _for_newcomer(self, new_user: NewUser) -> Self:
        view = super()._for_newcomer(new_user)
        view._effects = self._estimator.of_new_user("baseline", new_user.items, new_user.ratings)
        view.__dict__.pop("_scorer", None)
        return view
