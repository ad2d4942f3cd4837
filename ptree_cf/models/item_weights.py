"""The base of the models that score an item by adding up weights from the user's other items."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree_cf.data.new_user import NewUser, user_rows_of
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import UserRows
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.outline import is_outline, likes_of
from ptree_cf.models.predictions import Queries
from ptree_cf.models.similar_items import ComparesItems
from ptree_cf.ranking._row_sums import SummedSparseWeights, SummedWeights
from ptree_cf.ranking._scorers import ItemWeightScorer
from ptree_cf.ranking._top_n import Scorer
from ptree_cf.ranking.explanations import Explanation, NeighborTerms
from ptree_cf.ranking.likes import Likes
from ptree_cf.ranking.sparse_weights import SparseWeights
from ptree_cf.ranking.top_n import TopN, TopNRequest
from ptree_cf.similarity.neighbors import NeighborLists


class ItemWeightModel(ComparesItems):
    """The base of the models that score item j as Σ W_ij over the user's items i.

    A subclass defines `learn_weights`. This class then makes lists in native code, answers for a
    history, explains, finds similar items and saves. Only who has which item counts, so it also
    learns from event logs, and predicts no ratings. An item with a thumb down adds nothing.

    Args:
        threads: The most threads to use. By default, all the CPUs that the process may use.

    Attributes:
        learns_by_popularity: Whether `learn_weights` orders the items as
            `ratings.columns.by_popularity` does, which saves a copy of the matrix.
        fills_with_related: Whether sparse weights link only near neighbours, so that under a narrow
            filter the scores above 0 should be followed by related items.

    Examples:
        >>> class BoughtTogether(cf.ItemWeightModel):
        ...     def learn_weights(self, ratings):
        ...         return ptree.PairSums(ratings.columns).table().n
        >>> log = cf.Ratings([1, 1, 2, 2, 3], ["tea", "jam", "tea", "jam", "tea"])
        >>> BoughtTogether().fit(log).recommend(3).select("item", "score").rows()
        [('jam', 2.0)]
    """

    predicts_ratings = False
    needs_ratings = False
    learns_by_popularity: ClassVar[bool] = False
    fills_with_related: ClassVar[bool] = False

    @abstractmethod
    def learn_weights(self, ratings: Ratings) -> Any:
        """Learn the item-to-item weights.

        Args:
            ratings: The training ratings.

        Returns:
            W, as a square NumPy array or SciPy matrix. Its rows and its columns are in the order
            of `ratings.items`. A sparse matrix is kept sparse.
        """

    def train(self, ratings: Ratings) -> Fitted:
        learned = self.learn_weights(ratings)
        is_sparse = hasattr(learned, "tocsr")
        weights = learned.tocsr() if is_sparse else np.asarray(learned, np.float32)
        total = weights.sum() if isinstance(weights, np.ndarray) else weights.data.sum()
        if weights.shape != (len(ratings.items),) * 2 or not np.isfinite(total):
            raise ValueError("learn_weights must return a finite number for each pair of items")
        if not self.learns_by_popularity:
            order = ratings.columns.by_popularity
            weights = weights[order][:, order] if is_sparse else weights[np.ix_(order, order)]
        if is_sparse:
            return self.restore(ratings, {"weights": SparseWeights.from_csr(weights).to_stored()})
        return self.restore(ratings, {"weights": np.ascontiguousarray(weights)})

    def restore(self, ratings: Ratings, state: State) -> Fitted:
        stored, count = state["weights"], len(ratings.items)
        weights = (
            SparseWeights.from_stored(stored, count)
            if isinstance(stored, dict)
            else checked_array(stored, np.float32, (count, count))
        )
        likes, supports = likes_of(ratings, self.threads), None
        if is_outline(ratings) and isinstance(weights, SparseWeights):
            supports = checked_array(state["supports"], np.int32, weights.values.shape)
            if not ((supports > 0) & (supports <= ratings.columns.size)).all():
                raise ValueError("the co-supports do not match the users")
        return FittedItemWeights(
            ratings, weights, likes, self.fills_with_related, supports, threads=self.threads
        )

    def similarity(self, i: int | str, j: int | str) -> float:
        """Return what having one item adds to the score of another.

        Args:
            i: The id of the item that a user has.
            j: The id of the item that is scored.
        """
        row, column = self.ratings.columns.popularity_index[self.ratings.item_ids.indices([i, j])]
        return float(self.fitted.weights[row, column])


@dataclass(eq=False)
class FittedItemWeights(Fitted):
    """The `Fitted` of every item-weight model. `weights` is by popularity index.

    A model without its ratings has `supports`: the co-support behind each of its sparse weights.
    """

    weights: Array | SparseWeights
    likes: Likes
    fills_with_related: bool = False
    supports: Array | None = None
    new_user: NewUser | None = None

    reads_only_rows = True

    def estimate(self, queries: Queries) -> Array:
        sums = (
            SummedSparseWeights(self.weights, self._min_rating)
            if isinstance(self.weights, SparseWeights)
            else SummedWeights(self.weights, self._min_rating)
        )
        pop_indices = self.ratings.columns.popularity_index[queries.items]
        return sums.of_pairs(self._user_rows, queries.users, pop_indices, self.threads)

    def top_n(self, request: TopNRequest, users: Array) -> TopN:
        scorer = self._scorer if request.related is None else self._positive_scorer
        return request.select(scorer, users)

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        (user, item), columns = query.first, self.ratings.columns
        owned, ratings = self._user_rows.of_user(user)
        is_counted = ratings >= self._min_rating
        owned, ratings = owned[is_counted], ratings[is_counted]
        weights = self.weights[owned, columns.popularity_index[item]].astype(float)
        if self.supports is not None:  # Only a pair that has a weight has a known co-support.
            owned, ratings, weights = (each[weights != 0] for each in (owned, ratings, weights))
        others = columns.by_popularity[owned]
        supports = self._supports(item, others, of_sources=True)
        return Explanation({}, NeighborTerms(others, ratings, weights, supports, weights))

    def fold_in(self, new_user: NewUser) -> Fitted:
        return replace(self, new_user=new_user)

    def state(self) -> State:
        weights = self.weights
        state = {"weights": weights.to_stored() if isinstance(weights, SparseWeights) else weights}
        return state if self.supports is None else state | {"supports": self.supports}

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        """Return the `n` largest weights above 0 in each item's row."""
        columns = self.ratings.columns

        def of_item(item: int) -> NeighborLists:
            source, supports = columns.popularity_index[item], partial(self._supports, item)
            if isinstance(self.weights, SparseWeights):
                return self.weights.nearest(source, n, columns.by_popularity, supports)
            return NeighborLists.of_row(self.weights[source, columns.popularity_index], n, supports)

        chosen = range(len(columns)) if items is None else items.tolist()
        return NeighborLists.joined(map(of_item, chosen))

    def _supports(self, item: int, others: Array, of_sources: bool = False) -> Array:
        """Return an item's co-support with each of its targets, or else of its sources."""
        columns = self.ratings.columns
        if self.supports is None or not isinstance(self.weights, SparseWeights):
            return columns.shared_rows(item, others)
        pairs = columns.popularity_index[item], columns.popularity_index[others]
        table = replace(self.weights, values=self.supports.view(np.float32))  # It only moves bits.
        return table[pairs[::-1] if of_sources else pairs].view(np.int32)

    @cached_property
    def related_scorer(self) -> Scorer | None:
        if self.fills_with_related and isinstance(self.weights, SparseWeights):
            return self.weights.related_scorer(self._min_rating)
        return None

    @cached_property
    def _positive_scorer(self) -> Scorer:
        assert isinstance(self.weights, SparseWeights)
        return self.weights.scorer(self._min_rating, leaves_room=True)

    @property
    def _min_rating(self) -> float:
        likes = self.likes
        return likes.interest_threshold if self.new_user is None else likes.history_threshold

    @property
    def _user_rows(self) -> UserRows:
        return user_rows_of(self.ratings.columns, self.new_user, self.threads)

    @cached_property
    def _scorer(self) -> Scorer:
        if isinstance(self.weights, SparseWeights):
            return self.weights.scorer(self._min_rating)
        return ItemWeightScorer(self.weights, self._min_rating)
