"""Baseline: the model that the others have to beat."""

from ptree_cf.effects import Averages
from ptree_cf.model import Estimates, Model, Queries
from ptree_cf.ratings import Ratings


class Baseline(Model):
    """Predicts μ + b_u + b_i: the mean rating, and how far the user and the item lie from it."""

    def __init__(self, *, threads: int | None = None) -> None:
        super().__init__(threads)

    def _fit(self, ratings: Ratings) -> None:
        self._effects = Averages(ratings.columns, self.threads).effects("baseline")

    def _estimate(self, queries: Queries) -> Estimates:
        return Estimates(self._effects.expected(queries.users, queries.items))
