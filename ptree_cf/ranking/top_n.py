"""Selecting each user's n best items, under the filters of one call of `recommend`.

Items are popularity indices throughout, except where a function says otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress, without_progress
from ptree.parallel.threads import run
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.ranking._scorers import PrecomputedScorer
from ptree_cf.ranking._top_n import Scorer, TopNHeap, select_top_n
from ptree_cf.ranking.filters import Rules
from ptree_cf.ranking.pool import Pool

IncludeSeen = bool | Literal["only"]
ScorerLender = Callable[[], AbstractContextManager[Scorer]]

_MAX_INLINE_USERS = 16  # Starting threads would take longer than making this many lists.
_MAX_TASK_USERS = 512
_MIN_TASKS = 8
_BLOCK_SCORES = 1 << 20  # The most scores that are held in memory at once.


class TopN(NamedTuple):
    """Top-N lists, with a row for each user.

    A list has `counts[:, 1]` items. The model scored the first `counts[:, 0]` of them.
    Related items fill it from there to `counts[:, 2]`, and popular items fill the rest.
    """

    items: Array
    scores: Array
    counts: Array

    @classmethod
    def blank(cls, count: int, n: int) -> TopN:
        return cls(
            np.empty((count, n), np.int32), np.empty((count, n)), np.empty((count, 3), np.int32)
        )

    @classmethod
    def joined(cls, parts: Iterable[TopN]) -> TopN:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def lengths(self) -> Array:
        return self.counts[:, 1]

    def sifted(self, rules: Rules, n: int) -> TopN:
        """Return lists of the first `n` items of these that the rules let through."""
        count, width = self.items.shape
        starts = np.arange(0, count * width, width)
        kept, lengths = rules.sift(self.items.ravel(), starts, starts + self.lengths, n)
        top, is_listed = TopN.blank(count, n), np.arange(n) < lengths[:, None]
        top.items[is_listed], top.scores[is_listed] = self.items.take(kept), self.scores.take(kept)
        top.counts[:] = kept.searchsorted(starts[:, None] + self.counts)
        top.counts[:] -= kept.searchsorted(starts)[:, None]
        return top

    def put(self, rows: Array, lists: TopN) -> None:
        """Overwrite these rows with `lists`."""
        for whole, part in zip(self, lists, strict=True):
            whole[rows] = part


@dataclass
class TopNRequest:
    """What one call of `recommend` asks for, and the ways to select items under it.

    Attributes:
        listed_items: The items that lists may have.
        heaps: Scratch space for native selection.
        user_rows: Each user's own items.
        n: The length of each list.
        rules: The call's filters. Selection applies all but their cap.
        include_seen: Whether a user's own items may be listed, or "only" for no others.
        like_threshold: An own item with a lower rating fills a list only if no other is left.
        by_rating: Whether the caller asks for the order of the predicted ratings.
        min_raters: The raters that an item needs to be scored.
        fill_order: The order in which items fill a short list, if not that of popularity.
        related: A scorer whose best items fill a short list before those, or None.
        threads: The most threads to use.
    """

    listed_items: ListedItems
    heaps: Pool[TopNHeap]
    user_rows: UserRowReader
    n: int
    rules: Rules
    include_seen: IncludeSeen
    like_threshold: float
    by_rating: bool
    min_raters: int
    fill_order: Array | None
    related: Scorer | None
    threads: int | None

    @property
    def columns(self) -> ColumnSet:
        """The training ratings, with a column for each rated item."""
        return self.listed_items.ratings.columns

    @property
    def denied(self) -> Array | None:
        """1 for each item that may not be listed, or None if all may."""
        return self.rules.denied

    def select(self, scorer: Scorer | ScorerLender, users: Array) -> TopN:
        """Select by one of the package's native scorers.

        Args:
            scorer: It offers each user's candidates, and all threads share it. For a scorer with
                scratch space of its own, pass a function such as `Pool(make_scorer).lend`, whose
                context manager lends one to each task.
            users: The users' indices, with -1 for one who is unknown.
        """
        count = len(users)
        top = TopN.blank(count, self.n)
        limit = self.listed_items.count_with(self.min_raters)
        filters = limit, self.rules, self.include_seen
        filling = self.like_threshold, self.fill_order, self.related

        def select_by(own: Scorer, task: slice) -> int:
            first, stop, rows = int(task.start), int(task.stop), self.user_rows
            with self.heaps.lend() as heap:
                select_top_n(heap, own, rows, users, first, stop, *filters, *filling, *top)
            return stop - first

        def select_for(task: slice) -> int:
            if not callable(scorer):
                return select_by(scorer, task)
            with scorer() as lent:
                return select_by(lent, task)

        if count <= _MAX_INLINE_USERS:
            select_for(slice(0, count))
            return top
        progress = Progress("recommending", count)
        tasks = chunks(count, min(_MAX_TASK_USERS, 1 + count // _MIN_TASKS))
        for done in run(select_for, tasks, self.threads):
            progress.advance(done)
        return top

    def select_in_blocks(
        self,
        select: Callable[[Array], TopN],
        users: Array,
        scores_per_user: int,
        with_unknown: bool = False,
    ) -> TopN:
        """Select for a block of known users at a time, so that memory stays bounded.

        Args:
            select: It returns the lists of a block of users.
            users: The users' indices, with -1 for one who is unknown.
            scores_per_user: How many scores `select` holds for each user.
            with_unknown: Whether `select` is also asked about unknown users.
        """
        if len(users) == 1 and (with_unknown or users[0] != UNKNOWN):
            return select(users)
        top = self.select(Scorer(), np.full_like(users, UNKNOWN))  # Unknown users keep these lists.
        known = np.flatnonzero((users != UNKNOWN) | with_unknown)
        progress = Progress("recommending", len(known))
        for block in chunks(len(known), 1 + _BLOCK_SCORES // max(scores_per_user, 1)):
            with without_progress():
                top.put(known[block], select(users[known[block]]))
            progress.advance(block.stop - block.start)
        return top

    def select_by_scores(self, score: Callable[[Array, Array], Array], users: Array) -> TopN:
        """Score every candidate, and select the best.

        Args:
            score: It takes equal arrays of user and item indices, and returns each pair's score.
            users: The users' indices, with -1 for one who is unknown.
        """
        candidates = np.arange(self.listed_items.count_with(self.min_raters), dtype=np.int32)
        if self.denied is not None:
            candidates = candidates[self.denied[candidates] == 0]
        indices = self.listed_items.by_popularity[candidates]

        def select(block: Array) -> TopN:
            scores = score(block.repeat(len(indices)), np.tile(indices, len(block)))
            by_user = np.ascontiguousarray(scores, float).reshape(len(block), len(indices))
            scorer = PrecomputedScorer(by_user, candidates[None])
            return self.select(scorer, block)

        return self.select_in_blocks(select, users, len(indices))
