"""The neighbourhood of an item that is not among the columns: for UserKNN, a new user."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.similarity.measures import Similarity
from ptree_cf.similarity.neighbors import NeighborLists
from ptree_cf.similarity.pair_cache import PairRows


class FoldInNeighbors:
    """Answers as Neighborhoods do, about one item that `users` gave `ratings`."""

    def __init__(
        self, similarity: Similarity, users: Array, ratings: Array, threads: int | None
    ) -> None:
        self._ranks = similarity.columns.popularity_index
        self._compute = partial(similarity.to_outsider, users, ratings, threads)

    @cached_property
    def _by_rank(self) -> tuple[Array, Array]:
        return self._compute()

    def look_up(
        self, work: Callable[[PairRows, Array, Array], Array], items: Array, users: Array
    ) -> Array:
        table = PairRows(self._by_rank[0].view(np.int32), np.zeros(1, np.int64))
        return work(table, np.zeros_like(users), users)

    def to_others(self, item: int, others: Array) -> Array:
        similarities: Array = self._by_rank[0][self._ranks[others]]
        return similarities

    def supports(self, item: int, others: Array) -> Array:
        supports: Array = self._by_rank[1][self._ranks[others]]
        return supports

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        return NeighborLists.of_row(self._by_rank[0][self._ranks], n, partial(self.supports, 0))
