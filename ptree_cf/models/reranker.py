"""Lists for models that are too slow to score every item."""

from dataclasses import replace

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.base import Model, State
from ptree_cf.models.knn.models import ItemKNN
from ptree_cf.ranking._scorers import PrecomputedScorer
from ptree_cf.ranking.top_n import Request, TopN

CANDIDATES = 200


class Reranker(Model):
    """Orders the first CANDIDATES of a default ItemKNN's list by its own predictions."""

    def _fit_finder(self, ratings: Ratings, state: State | None) -> None:
        finder = ItemKNN(similarity="cooccurrence", memory=0, threads=self.threads)
        self._finder = finder._fit_with(ratings, state and state["finder"])

    def _rank(self, request: Request, users: Array) -> TopN:
        wider = replace(request, n=min(CANDIDATES, len(request.columns)))

        def rank(block: Array) -> TopN:
            ranks, scores, counts = self._finder._rank(wider, block)
            listed = np.arange(wider.n) < counts[:, 1:]
            items = request.columns.by_popularity[ranks[listed]]
            scores[listed] = self._predict_places(block.repeat(counts[:, 1]), items)
            ranks[~listed] = UNKNOWN
            return request.choose(PrecomputedScorer(scores, ranks), block)

        return request.in_blocks(users, CANDIDATES, rank)
