"""What an ItemKNN has learned from shards: each item's nearest neighbours, and no ratings."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.new_user import NewUser, user_rows_of
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import UserRows
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.outline import likes_of, refuse
from ptree_cf.models.predictions import Queries
from ptree_cf.ranking._top_n import Scorer
from ptree_cf.ranking.explanations import Explanation
from ptree_cf.ranking.neighbors import ListScoring
from ptree_cf.ranking.top_n import TopN, TopNRequest
from ptree_cf.similarity.neighbors import NeighborLists


class KeptNeighbors(NamedTuple):
    """Stands in for a `SimilarityMatrix`, as far as each item's `n_cached` nearest reach."""

    lists: NeighborLists
    n_cached: int

    def cached_neighbors(self) -> NeighborLists:
        return self.lists

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        chosen = np.arange(len(self.lists.indptr) - 1) if items is None else items
        found = self.lists.select(chosen, n)
        if n > self.n_cached and (np.diff(found.indptr) == self.n_cached).any():
            refuse(
                f"looking beyond an item's {self.n_cached:,} nearest",
                "ask for fewer, filter less, or fit with a larger list_k",
            )
        return found


@dataclass(eq=False)
class FittedNeighborLists(Fitted):
    """`similar` answers `similar_items`. `lists` shares it, unless it has co-occurrences."""

    similar: KeptNeighbors
    lists: ListScoring
    new_user: NewUser | None = None

    has_list_scores = True
    reads_only_rows = True

    @classmethod
    def restore(cls, ratings: Ratings, state: State, list_k: int, threads: int | None) -> Self:
        def kept(stored: State) -> Any:
            count = len(ratings.items)
            return KeptNeighbors(NeighborLists.from_stored(stored["nearest"], count), list_k)

        similar = kept(state)
        for_lists = kept(state["lists"]) if state["lists"] else similar
        lists = ListScoring(for_lists, ratings.columns, threads)
        lists.likes = likes_of(ratings, threads)
        return cls(ratings, similar, lists, threads=threads)

    @staticmethod
    def state_of(similar: NeighborLists, for_lists: NeighborLists | None = None) -> State:
        lists = {} if for_lists is None else {"nearest": for_lists.to_stored()}
        return {"nearest": similar.to_stored(), "lists": lists}

    def state(self) -> State:
        similar, for_lists = self.similar.lists, self.lists.matrix.cached_neighbors()
        return self.state_of(similar, None if for_lists is similar else for_lists)

    def estimate(self, queries: Queries) -> Array:
        refuse("a predicted rating")

    def top_n(self, request: TopNRequest, users: Array) -> TopN:
        return request.select(self.lists.item_scorer, users)

    def list_scores(self, queries: Queries) -> Array:
        return self.lists.item_scores(self._user_rows, queries.users, queries.items)

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        return self.similar.nearest(items, n)

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        return self.lists.explain_item(self._user_rows, *query.first)

    def fold_in(self, new_user: NewUser) -> Fitted:
        return replace(self, new_user=new_user)

    @property
    def related_scorer(self) -> Scorer:
        return self.lists.related_scorer

    @property
    def n_kept_nearest(self) -> int:
        return self.similar.n_cached

    @property
    def _user_rows(self) -> UserRows:
        return user_rows_of(self.ratings.columns, self.new_user, self.threads)
