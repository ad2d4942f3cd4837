"""Lists for models that are too slow to score every item."""

from dataclasses import replace

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.base import Learned, Model
from ptree_cf.models.knn.models import ItemKNN
from ptree_cf.ranking._scorers import Given
from ptree_cf.ranking.top_n import Choices, Request

CANDIDATES = 200


class Reranker(Model):
    """Orders the first CANDIDATES of a default ItemKNN's list by its own predictions."""

    def _fit_finder(self, ratings: Ratings, learned: Learned | None) -> None:
        finder = ItemKNN(similarity="cooccurrence", memory=0, threads=self.threads)
        self._finder = finder._fit_with(ratings, learned and learned["finder"])

    def _rank(self, request: Request, users: Array) -> Choices:
        wider = replace(request, n=min(CANDIDATES, len(request.columns)))

        def rank(block: Array) -> Choices:
            ranks, scores, counts = self._finder._rank(wider, block)
            listed = np.arange(wider.n) < counts[:, 1:]
            items = request.columns.order[ranks[listed]]
            scores[listed] = self._predict_places(block.repeat(counts[:, 1]), items)
            ranks[~listed] = UNKNOWN
            return request.choose(Given(scores, ranks), block)

        return request.in_blocks(users, CANDIDATES, rank)
