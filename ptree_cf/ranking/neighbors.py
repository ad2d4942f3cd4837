"""Top-N scoring for the k-NN models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree_cf.models.explanations import NeighborTerms
from ptree_cf.models.knn._top_n import ItemKNNScorer
from ptree_cf.ranking.likes import like_threshold
from ptree_cf.similarity.neighbors import NeighborLists, SimilarityMatrix


@dataclass(eq=False)
class ListScoring:
    """The neighbours that score a list, and what counts as liking an item.

    Each part is made on first use, and is shared with every fold-in. `item_columns` are the
    ratings by item, even if the neighbours are users.
    """

    matrix: SimilarityMatrix
    item_columns: ColumnSet
    threads: int | None

    @cached_property
    def like_threshold(self) -> float:
        return like_threshold(self.item_columns, self.threads)

    @cached_property
    def item_scorer(self) -> ItemKNNScorer:
        columns, nearest = self.item_columns, self.matrix.cached_neighbors()
        return ItemKNNScorer(
            nearest, columns.by_popularity, columns.popularity_index, self.like_threshold
        )

    def terms(self, nearest: NeighborLists, rated: Array, ratings: Array) -> NeighborTerms:
        """Return the neighbours in one list that are among `rated`, and whose rating is a like."""
        _, neighbors, similarities, supports = nearest
        _, in_list, in_rated = np.intersect1d(neighbors, rated, return_indices=True)
        is_liked = ratings[in_rated] >= self.like_threshold
        kept = in_list[is_liked]
        weights = similarities[kept].astype(float)
        liked_ratings = ratings[in_rated[is_liked]]
        return NeighborTerms(neighbors[kept], liked_ratings, weights, supports[kept], weights)
