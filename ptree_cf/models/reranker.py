"""Top-N lists for models that are too slow to score every item."""

from dataclasses import dataclass, replace

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.models.fitted import Fitted
from ptree_cf.models.knn.models import ItemKNN
from ptree_cf.ranking._scorers import PrecomputedScorer
from ptree_cf.ranking.top_n import TopN, TopNRequest

CANDIDATES = 200


def candidate_generator(threads: int | None) -> ItemKNN:
    """Return the model that proposes candidates. Its lists are those of a default ItemKNN."""
    return ItemKNN(similarity="cooccurrence", memory=0, threads=threads)


@dataclass(eq=False)
class Reranker(Fitted):
    """Orders the first `CANDIDATES` items of the generator's list by its own predictions."""

    generator: Fitted

    def top_n(self, request: TopNRequest, users: Array) -> TopN:
        if request.by_rating:
            return super().top_n(request, users)
        longer = replace(request, n=min(CANDIDATES, len(request.columns)))

        def rerank(block: Array) -> TopN:
            candidates, scores, counts = self.generator.top_n(longer, block)
            is_listed = np.arange(longer.n) < counts[:, 1:]
            items = request.columns.by_popularity[candidates[is_listed]]
            scores[is_listed] = self.score_pairs(block.repeat(counts[:, 1]), items)
            candidates[~is_listed] = UNKNOWN
            return request.select(PrecomputedScorer(scores, candidates), block)

        return request.select_in_blocks(rerank, users, CANDIDATES)
