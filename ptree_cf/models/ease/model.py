"""EASE, from Steck (2019)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ptree import ColumnSet, PairSums
from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import check_whole, checked_array
from ptree_cf._validation import budget, check_memory, check_positive
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.base import Model, State
from ptree_cf.models.ease._gram import GramReducer
from ptree_cf.models.ease.inverse import invert
from ptree_cf.models.explanations import Explanation, Neighbors
from ptree_cf.models.predictions import Queries
from ptree_cf.ranking._scorers import ItemWeightScorer
from ptree_cf.ranking.top_n import Request, TopN
from ptree_cf.similarity.neighbors import NeighborLists

if TYPE_CHECKING:
    import polars as pl

_SINGLE_CONDITION = 1e4  # the worst conditioning that float32 is trusted with


class EASE(Model):
    """Scores item i by Σ -P_ji / P_ii over the user's items j, with P = (G + λI)⁻¹.

    G is the matrix of co-supports, so it counts who rated what, and not how.

    regularization: λ.
    memory: the bytes that the item-by-item matrix may take. A larger catalogue is refused.
    threads: by default, the CPUs that the process may use.
    """

    predicts_ratings = False
    needs_ratings = False

    def __init__(
        self,
        regularization: float = 300,
        *,
        memory: float | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads)
        self.regularization = check_positive(regularization, "regularization")
        self.memory = check_memory(memory)

    def similarity(self, i: int | str, j: int | str) -> float:
        """What having item i adds to the score of item j."""
        ranks = self.ratings.columns.popularity_index[self.ratings.item_ids.indices([i, j])]
        return float(self._weights[ranks[0], ranks[1]])

    def similar_items(self, items: Any = None, n: int = 10) -> pl.DataFrame:
        """The `n` that each item adds most to: item, neighbor, similarity, support."""
        ids, columns, n = self.ratings.item_ids, self.ratings.columns, check_whole(n, "n", 1)
        owners = np.arange(len(ids)) if items is None else ids.indices(items)
        found = [(np.zeros(0, int), np.zeros(0, np.float32), np.zeros(0, np.int32))]
        for item in owners.tolist():
            row = self._weights[columns.popularity_index[item], columns.popularity_index]
            least = np.partition(row, -min(n, len(row)))[-min(n, len(row))]
            near = np.flatnonzero((row >= least) & (row > 0))
            near = near[np.argsort(-row[near], kind="stable")[:n]]
            found.append((near, row[near], columns.shared_rows(item, near)))
        starts = indptr_of(np.array([len(near) for near, _, _ in found[1:]], int))
        return NeighborLists(starts, *map(np.concatenate, zip(*found, strict=True))).table(
            ids, owners
        )

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        shape = len(ratings.items), len(ratings.items)
        weights = self._solve(ratings.columns) if state is None else state["weights"]
        self._weights = checked_array(weights, np.float32, shape)
        self._scorer = ItemWeightScorer(self._weights)

    def _solve(self, columns: ColumnSet) -> Array:
        count, threads = len(columns), self.threads
        # No eigenvalue of G is above its largest row sum.
        largest = columns.column_sums(columns.row_counts(threads).astype(float), threads).max()
        is_single = largest <= _SINGLE_CONDITION * self.regularization
        needed, room = count**2 * (4 if is_single else 8 + 4), budget(self.memory)
        if needed > room:
            raise ValueError(
                f"EASE needs {needed:,} bytes for {count:,} items, and its memory is {room:,}: "
                "use ItemKNN, which works in any memory"
            )
        matrix = np.zeros((count, count), np.float32 if is_single else np.float64)
        PairSums(columns).reduce(GramReducer(matrix), threads=threads, stage="co-supports")
        matrix.flat[:: count + 1] += self.regularization
        try:
            invert(matrix, threads)
        except np.linalg.LinAlgError:
            raise ValueError(f"a regularization of {self.regularization:g} is too small") from None
        matrix /= -matrix.diagonal()
        np.fill_diagonal(matrix, 0)
        return matrix.astype(np.float32, copy=False)

    def _learned(self) -> State:
        return {"weights": self._weights}

    def _rank(self, request: Request, users: Array) -> TopN:
        return request.choose(self._scorer, users)

    def _explain_rank(self, query: Queries) -> Explanation:
        (user, item), columns = query.first, self.ratings.columns
        ranks, ratings = self._user_rows.of_user(user)
        weights, items = (
            self._weights[ranks, columns.popularity_index[item]].astype(float),
            columns.by_popularity[ranks],
        )
        supports = columns.shared_rows(item, items)
        return Explanation({}, Neighbors(items, ratings, weights, supports, weights))
