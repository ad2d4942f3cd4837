"""The neighbours of an item that was not in the training data. For `UserKNN`, it is a new user."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.similarity._one_row import nearest_in_row
from ptree_cf.similarity.measures import NewRow, Similarity
from ptree_cf.similarity.neighbors import NeighborLists
from ptree_cf.similarity.pair_cache import PairRows


class FoldInNeighbors:
    """Stands in for a `SimilarityMatrix`, for one new item to which `users` gave `ratings`.

    Its methods match the matrix's, but every question is about the new item, so they ignore their
    `item` and `items`. The similarities are computed on first use.
    """

    def __init__(
        self, similarity: Similarity, users: Array, ratings: Array, threads: int | None
    ) -> None:
        self._popularity_index = similarity.columns.popularity_index
        self._by_popularity = similarity.columns.by_popularity
        self._fold_in = partial(similarity.fold_in, users, ratings, threads)

    @cached_property
    def _row(self) -> NewRow:
        return self._fold_in()

    @cached_property
    def _similarities(self) -> Array:
        return self._for_every_item(self._row.similarities)

    def _for_every_item(self, values: Array) -> Array:
        spread = np.zeros(len(self._popularity_index), values.dtype)
        spread[self._row.pop_indices] = values
        return spread

    def look_up(
        self, work: Callable[[PairRows, Array, Array], Array], items: Array, users: Array
    ) -> Array:
        """Call `work` on a table whose only row, row 0, is the new item's."""
        rows = PairRows(self._similarities.view(np.int32), np.zeros(1, np.int64))
        return work(rows, np.zeros_like(users), users)

    def similarities_to(self, item: int, others: Array) -> Array:
        """Return the new item's similarity to each of `others`."""
        return self._similarities.take(self._popularity_index[others])

    def supports(self, item: int, others: Array) -> Array:
        """Return the new item's co-support with each of `others`."""
        return self._for_every_item(self._row.supports).take(self._popularity_index[others])

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        """Return a single list, of the new item's `n` nearest neighbours."""
        partners = self._by_popularity[self._row.pop_indices]
        near, similarities = nearest_in_row(self._row.similarities, n, partners)
        return NeighborLists(np.array([0, len(near)]), near, similarities, self.supports(0, near))
