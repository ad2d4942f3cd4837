"""Popular: the model of lists that the others have to beat."""

from ptree._util.arrays import Array
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.base import Model, State
from ptree_cf.models.explanations import Explanation
from ptree_cf.models.predictions import Queries
from ptree_cf.ranking._scorers import BiasScorer
from ptree_cf.ranking.top_n import Request, TopN


class Popular(Model):
    """Recommends the items that the most users rated or bought. A score is that number."""

    predicts_ratings = False
    needs_ratings = False

    def __init__(self, *, threads: int | None = None) -> None:
        super().__init__(threads)

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        self._scorer = BiasScorer(
            ratings.columns.counts[ratings.columns.by_popularity].astype(float)
        )

    def _learned(self) -> None:
        return None

    def _rank(self, request: Request, users: Array) -> TopN:
        return request.choose(self._scorer, users, 0)

    def _explain_rank(self, query: Queries) -> Explanation:
        return Explanation({"popularity": float(self.ratings.columns.counts[query.items[0]])})
