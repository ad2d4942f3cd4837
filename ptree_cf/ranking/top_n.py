"""Top-N lists: which items may be chosen, the ways to choose them, and the table they end in."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress, without_progress
from ptree.parallel.threads import run
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.id_index import UNKNOWN, as_ids
from ptree_cf.data.ratings import Ratings
from ptree_cf.ranking._scorers import PrecomputedScorer
from ptree_cf.ranking._top_n import Scorer, select_top_n

if TYPE_CHECKING:
    import polars as pl

FEWEST_RATERS = 2
ROW_BYTES = 80  # of a table of lists, while it is made
_FEW_USERS, _TASK_USERS = 16, 512
_BLOCK_SCORES = 1 << 20  # that are held at once


class TopN(NamedTuple):
    """A row for each user. Its list has `counts[:, 1]` items, and the first `[:, 0]` are scored."""

    ranks: Array
    scores: Array
    counts: Array


@dataclass
class Request:
    """What one call of `recommend` asks for. `denied` is by rank."""

    columns: ColumnSet
    user_rows: UserRowReader
    n: int
    denied: Array | None
    include_seen: bool
    threads: int | None

    def choose(self, scorer: Scorer, users: Array, raters: float = FEWEST_RATERS) -> TopN:
        """The best by `scorer` of the items that have this many raters."""
        count, limit = len(users), self.columns.count_with(raters)
        choices = TopN(
            np.empty((count, self.n), np.int32),
            np.empty((count, self.n)),
            np.empty((count, 2), np.int32),
        )
        terms = len(self.columns.by_popularity), limit, self.denied, self.include_seen, *choices
        if count <= _FEW_USERS:
            select_top_n(scorer, self.user_rows, users, 0, count, *terms)
            return choices

        def work(part: slice) -> int:
            select_top_n(scorer, self.user_rows, users, part.start, part.stop, *terms)
            return int(part.stop - part.start)

        progress = Progress("recommending", len(users))
        tasks = chunks(len(users), min(_TASK_USERS, 1 + len(users) // 8))
        for done in run(work, tasks, self.threads):
            progress.advance(done)
        return choices

    def in_blocks(self, users: Array, scores_each: int, rank: Callable[[Array], TopN]) -> TopN:
        """`rank` a block of known users at a time, so that memory does not grow with them all."""
        choices, known = self.choose(Scorer(), np.full_like(users, UNKNOWN)), users != UNKNOWN
        places, progress = np.flatnonzero(known), Progress("recommending", known.sum())
        for block in chunks(len(places), 1 + _BLOCK_SCORES // max(scores_each, 1)):
            with without_progress():
                for whole, part in zip(choices, rank(users[places[block]]), strict=True):
                    whole[places[block]] = part
            progress.advance(block.stop - block.start)
        return choices

    def by_prediction(
        self, predict: Callable[[Array, Array], Array], users: Array, raters: float
    ) -> TopN:
        """The best by `predict(users, items)` of all the items that have this many raters."""
        ranks = np.arange(self.columns.count_with(raters), dtype=np.int32)
        if self.denied is not None:
            ranks = ranks[self.denied[ranks] == 0]
        items = self.columns.by_popularity[ranks]

        def rank(block: Array) -> TopN:
            scores = predict(block.repeat(len(items)), np.tile(items, len(block)))
            return self.choose(
                PrecomputedScorer(scores.reshape(len(block), -1), ranks[None]), block, raters
            )

        return self.in_blocks(users, len(items), rank)

    @property
    def well_rated(self) -> float:
        """The raters that an item needs before its predicted ratings are trusted in a list."""
        return max(FEWEST_RATERS, math.sqrt(self.columns.counts[self.columns.by_popularity[0]]))


def denied_ranks(ratings: Ratings, allow: Any, deny: Any) -> Array | None:
    """1 for each rank that is off `allow` or on `deny`. Unknown ids on either change nothing."""
    if allow is None and deny is None:
        return None
    denied = np.full(len(ratings.items), allow is not None, np.uint8)
    for is_denied, items in enumerate((allow, deny)):
        if items is not None:
            listed = list(items) if isinstance(items, set | frozenset) else items
            places = ratings.item_ids.find(as_ids(listed, "item"))
            denied[ratings.columns.popularity_index[places[places != UNKNOWN]]] = is_denied
    return denied


def as_table(ratings: Ratings, users: Array | None, places: Array, choices: TopN) -> pl.DataFrame:
    """`users` are ids with their `places`, or None for one list of a user who has no id."""
    import polars as pl

    (ranks, scores, counts), order = choices, ratings.columns.by_popularity
    if len(ranks) == 1:  # Polars slices a series in a sixth of the time that it takes to make one
        ((scored, count),), (numbers, fallbacks) = counts.tolist(), _pieces(ranks.shape[1])
        user = ratings.user_ids.repeated(users, places.item(), count)
        ranks, scores = ranks[0, :count], scores[0, :count]
        number, fallback = numbers.slice(0, count), fallbacks.slice(len(numbers) - scored, count)
    else:
        assert users is not None
        listed = np.arange(ranks.shape[1]) < counts[:, 1:]
        rows, slots = np.nonzero(listed)
        user = ratings.user_ids.given(users).series(rows, "user")
        ranks, scores, number = ranks[listed], scores[listed], pl.Series("rank", slots + 1)
        fallback = _pieces(1)[1].gather((slots >= counts[:, 0][rows]).astype(np.uint32))
    item = ratings.item_ids.series(order.take(ranks), "item")
    return user.to_frame().hstack(
        [number, item, pl.Series("score", scores), fallback], in_place=True
    )


@lru_cache(maxsize=16)
def _pieces(n: int) -> tuple[pl.Series, pl.Series]:
    """Ranks from 1 to n; and the fallbacks of n scored items, then of n popular ones."""
    import polars as pl

    return pl.Series("rank", np.arange(1, n + 1)), pl.Series(
        "fallback", [None] * n + ["popular"] * n
    )
