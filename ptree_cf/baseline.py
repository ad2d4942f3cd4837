"""Baseline: the model that the others have to beat."""

from ptree.arrays import Array
from ptree_cf.effects import Averages
from ptree_cf.model import Estimates, Model
from ptree_cf.ratings import Ratings


class Baseline(Model):
    """Predicts μ + b_u + b_i: the mean rating, and how far the user and the item lie from it."""

    def __init__(self, *, threads: int | None = None) -> None:
        super().__init__(threads)

    def _fit(self, ratings: Ratings) -> None:
        if ratings.is_purchase_log:
            raise ValueError("Baseline needs ratings, and this is a purchase log: use ItemKNN")
        self._effects = Averages(ratings.columns, self.threads).effects("baseline")

    def _estimate(self, users: Array, items: Array) -> Estimates:
        return Estimates(self._effects.expected(users, items))
