"""Baseline: the predictor of ratings that the others have to beat."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from ptree_cf.data.biases import Biases, BiasEstimator
from ptree_cf.data.new_user import NewUser
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.base import Model
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.ranking._scorers import BiasScorer
from ptree_cf.ranking.explanations import Explanation


class Baseline(Model):
    """Predicts μ + b_u + b_i: the mean rating, and how far the user and the item lie from it.

    Args:
        threads: The most threads to use. By default, all the CPUs that the process may use.

    Examples:
        >>> model = cf.Baseline().fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [5, 3, 4]))
        >>> round(model.predict(2, "b"), 2)
        3.7
    """

    def train(self, ratings: Ratings) -> Fitted:
        return _fitted(ratings, BiasEstimator(ratings.columns, self.threads))

    def restore(self, ratings: Ratings, state: State) -> Fitted:
        return _fitted(ratings, BiasEstimator(ratings.columns, self.threads, state))


def _fitted(ratings: Ratings, estimator: BiasEstimator) -> Fitted:
    return FittedBaseline(ratings, estimator, estimator.effects("baseline"))


@dataclass(eq=False)
class FittedBaseline(Fitted):
    estimator: BiasEstimator
    biases: Biases
    trained: FittedBaseline | None = None  # what this was folded into

    handles_unknown_ids = True

    def estimate(self, queries: Queries) -> Estimates:
        return Estimates(self.biases.expected(queries.users, queries.items))

    def estimate_one(self, user: int, item: int) -> float:
        mean, by_user, by_item = self.biases
        return float(mean + by_user.item(user) + by_item.item(item))

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        return Explanation(self.biases.parts(*query.first))

    def fold_in(self, new_user: NewUser) -> Fitted:
        biases = self.estimator.of_new_user("baseline", new_user.items, new_user.ratings)
        return replace(self, biases=biases, trained=self)

    def state(self) -> State:
        return self.estimator.state()

    @cached_property
    def pair_scorer(self) -> BiasScorer:
        mean, by_user, by_item = self.biases
        if self.trained is not None:
            return self.trained.pair_scorer.for_users(mean + by_user)
        return BiasScorer(by_item[self.ratings.columns.by_popularity], mean + by_user)
