"""What k-NN's lists need beside its votes."""

from functools import cached_property

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree_cf.data.user_rows import least_liked
from ptree_cf.models.explanations import Neighbors
from ptree_cf.models.knn._top_n import ItemKNNScorer
from ptree_cf.similarity.neighbors import NeighborLists, SimilarityMatrix


class TopLists:
    """Each part is made on first use, and shared with the model's views for newcomers."""

    def __init__(
        self, neighborhoods: SimilarityMatrix, columns: ColumnSet, threads: int | None
    ) -> None:
        self.neighborhoods, self._columns, self._threads = neighborhoods, columns, threads

    @cached_property
    def least_liked(self) -> float:
        return least_liked(self._columns, self._threads)

    @cached_property
    def scorer(self) -> ItemKNNScorer:
        """For neighbourhoods of items."""
        lists = self.neighborhoods.kept_nearest()
        return ItemKNNScorer(
            lists, self._columns.by_popularity, self._columns.popularity_index, self.least_liked
        )

    def liked(self, nearest: NeighborLists, places: Array, ratings: Array) -> Neighbors:
        """Those of one list that are among `places`, with a rating that is a like."""
        _, listed, rated = np.intersect1d(nearest.items, places, return_indices=True)
        is_liked = ratings[rated] >= self.least_liked
        places, similarities, supports = (each[listed[is_liked]] for each in nearest[1:])
        similarities = similarities.astype(float)
        return Neighbors(places, ratings[rated[is_liked]], similarities, supports, similarities)
