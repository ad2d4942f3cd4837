"""Asking a fitted model for top-N lists and for their scores, by index."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import without_progress
from ptree.parallel.threads import run_all
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.data.new_user import NewUser
from ptree_cf.data.user_rows import UserRows
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.predictions import Queries
from ptree_cf.ranking._top_n import TopNHeap
from ptree_cf.ranking.explanations import Explanation
from ptree_cf.ranking.filters import Filters, Rules
from ptree_cf.ranking.likes import Likes
from ptree_cf.ranking.neighbors import ListScoring, cooccurrences
from ptree_cf.ranking.pool import Pool
from ptree_cf.ranking.top_n import IncludeSeen, TopN, TopNRequest
from ptree_cf.ranking.weighted import WeightedLists

_GROWTH = 4  # Under a cap, each round looks this many times as far down the lists.
_DEEPER_USERS = 16  # So few users are likely to have filled the same groups.
_SCORES_PER_PLACE = 4  # A place in a list takes about the memory of this many scores.


class ListOptions(NamedTuple):
    """The checked options of one call of `recommend`. `rules` are by popularity index."""

    n: int
    rules: Rules
    include_seen: IncludeSeen
    by_rating: bool


@dataclass
class ListMaker:
    """A fitted model, with the users' own items that its lists leave out.

    Attributes:
        fitted: What the model learned, perhaps with a user folded in.
        listed_items: The items that lists may have.
        filters: Turns a call's filters into arrays over those items.
        heaps: Scratch space for native selection.
        likes: Which ratings are likes.
        neighbors: It is there if the model's scores are predicted ratings, which only weigh lists.
        threads: The most threads to use.
        new_rows: The items of the users who are asked about, if they are not the stored ones.
    """

    fitted: Fitted
    listed_items: ListedItems
    filters: Filters
    heaps: Pool[TopNHeap]
    likes: Likes
    neighbors: ListScoring | None
    threads: int | None
    new_rows: UserRows | None = None

    @classmethod
    def of(
        cls, fitted: Fitted, has_predictions: bool, threads: int | None, state: State | None = None
    ) -> ListMaker:
        listed, columns, neighbors = fitted.listed_items, fitted.ratings.columns, None
        if has_predictions and not fitted.has_list_scores:
            neighbors = ListScoring(cooccurrences(columns, threads, state), columns, threads)
        heaps, likes = Pool(partial(TopNHeap, len(listed))), Likes(columns, threads)
        return cls(fitted, listed, Filters.by_popularity(listed), heaps, likes, neighbors, threads)

    def state(self) -> State | None:
        """Return the nearest neighbours, so that no process that loads them has to find them."""
        if self.neighbors is None:
            return None
        self.neighbors.matrix.cached_neighbors()
        return self.neighbors.matrix.state()

    def for_new_user(self, new_user: NewUser) -> tuple[ListMaker, Array]:
        """Return what answers for the owner of a history, and their index in it."""
        if not len(new_user.sequence):
            return self, np.array([new_user.user], np.int32)
        shared = self.listed_items, self.filters, self.heaps, self.likes, self.neighbors
        maker = ListMaker(self.fitted.fold_in(new_user), *shared, self.threads, new_user.user_rows)
        return maker, np.zeros(1, np.int32)

    def select(self, options: ListOptions, users: Array) -> TopN:
        """Return the list of each user."""
        fitted, (n, rules, include_seen, by_rating) = self.fitted, options
        related = None
        if rules.few_allowed is not None and not by_rating and include_seen != "only":
            related = self.neighbors.related_scorer if self.neighbors else fitted.related_scorer
        request = TopNRequest(
            self.listed_items,
            self.heaps,
            self._reader if self.new_rows is None else UserRowReader(self.new_rows),
            n,
            rules,
            include_seen,
            self._like_threshold(include_seen),
            by_rating,
            0 if by_rating else fitted.min_raters,
            fitted.fill_order,
            related,
            self.threads,
        )
        if rules.groups is None:
            return self._select(request, users)
        return self._select_capped(request, users, _GROWTH * n)

    def scores(self, users: Array, items: Array, by_rating: bool = False) -> Array:
        """Return each pair's score in a list, or 0 if the item could only fill that list."""
        listed, fitted = self.listed_items, self.fitted
        limit = listed.count_with(0 if by_rating else fitted.min_raters)
        is_scored = (users != UNKNOWN) & (items != UNKNOWN)
        is_scored &= listed.popularity_index[items] < limit
        scores = np.zeros(len(users))
        if is_scored.any():
            users, items = users[is_scored], items[is_scored]
            if by_rating:
                scores[is_scored] = fitted.score_pairs(users, items)
            elif (weighted := self._weighted) is None:
                scores[is_scored] = fitted.list_scores(Queries(users, items))
            else:
                scores[is_scored] = weighted.scores(self._user_rows, users, items)
        return scores

    def dislikes(self, users: Array, items: Array, include_seen: IncludeSeen) -> Array:
        """Return whether each pair has a stored rating that is no like, where that matters."""
        if (threshold := self._like_threshold(include_seen)) == -math.inf:
            return np.zeros(len(users), bool)
        ratings = self.listed_items.ratings
        rated = np.where(items < len(ratings.items), items, UNKNOWN).astype(np.int32)
        is_disliked: Array = ratings.values_at(users, rated) < threshold
        return is_disliked

    def explain(self, query: Queries) -> Explanation:
        """Explain the score that one item has in one user's list."""
        if not self.scores(query.users, query.items)[0]:
            return Explanation({"popular": 0})
        if (weighted := self._weighted) is None:
            return self.fitted.explain(query, in_list=True)
        return weighted.explain(self._user_rows, *query.first)

    def _like_threshold(self, include_seen: IncludeSeen) -> float:
        can_list_dislikes = include_seen and not self.listed_items.ratings.is_event_log
        return self.likes.threshold if can_list_dislikes else -math.inf

    def _select(self, request: TopNRequest, users: Array) -> TopN:
        if request.by_rating or (weighted := self._weighted) is None:
            return self.fitted.top_n(request, users)
        return weighted.select(request, users)

    def _select_capped(self, request: TopNRequest, users: Array, depth: int) -> TopN:
        """Apply a cap to the first `depth` items of each list, and go deeper where too few stay."""
        n, rules, n_items = request.n, request.rules, len(self.listed_items)
        deeper = replace(request, n=min(depth, n_items))

        def select_block(block: Array) -> TopN:
            uncapped = self._select(deeper, block)
            top = uncapped.sifted(rules, n)
            short = np.flatnonzero((top.lengths < n) & (uncapped.lengths == deeper.n))
            if not len(short) or deeper.n == n_items:
                return top

            def go_deeper(rows: Array) -> None:
                narrower = rules.without_full_groups(top.items[rows], top.lengths[rows])
                again = replace(request, rules=narrower)
                top.put(rows, self._select_capped(again, block[rows], _GROWTH * depth))

            short = short[top.lengths[short] < rules.longest]
            with without_progress():
                tasks = [short[task] for task in chunks(len(short), _DEEPER_USERS)]
                run_all(go_deeper, tasks, self.threads)
            return top

        per_user = _SCORES_PER_PLACE * deeper.n
        return request.select_in_blocks(select_block, users, per_user, with_unknown=True)

    @property
    def _weighted(self) -> WeightedLists | None:
        if self.neighbors is None:
            return None
        fitted = self.fitted
        return WeightedLists(
            self.neighbors, fitted.score_pairs, fitted.pair_scorer, fitted.ratings.scale
        )

    @property
    def _user_rows(self) -> UserRows:
        return self.new_rows or UserRows.of(self.fitted.ratings.columns, self.threads)

    @cached_property
    def _reader(self) -> UserRowReader:
        return UserRowReader(self._user_rows)
