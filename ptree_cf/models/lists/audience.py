"""The best users for an item."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.progress import Progress, without_progress
from ptree_cf.models.lists.maker import ListMaker
from ptree_cf.ranking.top_n import IncludeSeen

if TYPE_CHECKING:
    import polars as pl


def audience_table(
    maker: ListMaker, items: Array, n: int, include_seen: IncludeSeen
) -> pl.DataFrame:
    """Return a frame of item, rank, user and score, with the `n` best users of each item."""
    import polars as pl

    progress, found = Progress("scoring", len(items)), []
    for item in items.tolist():
        with without_progress():
            found.append(_best_users(maker, item, n, include_seen))
        progress.advance(1)
    counts = np.array([len(users) for users, _ in found], int)
    users, scores = map(np.concatenate, zip((np.zeros(0, int), np.zeros(0)), *found, strict=True))
    ranks = np.arange(1, len(users) + 1) - (counts.cumsum() - counts).repeat(counts)
    listed = maker.listed_items
    return pl.DataFrame(
        [
            listed.ids.series(items.repeat(counts), "item"),
            pl.Series("rank", ranks),
            listed.ratings.user_ids.series(users, "user"),
            pl.Series("score", scores),
        ]
    )


def _best_users(
    maker: ListMaker, item: int, n: int, include_seen: IncludeSeen
) -> tuple[Array, Array]:
    columns = maker.listed_items.ratings.columns
    is_allowed = np.full(columns.size, include_seen != "only")
    if item < len(columns):
        is_allowed[columns.present(item).to_indices()] = bool(include_seen)
    users = np.flatnonzero(is_allowed).astype(np.int32)
    scores = maker.scores(users, items := np.full_like(users, item))
    # As in a list, those with no score come last, and of them those who dislike the item.
    lasts = np.where(maker.dislikes(users, items, include_seen), -np.inf, np.finfo(float).min)
    keys = np.where(scores == 0, lasts, scores)
    least = np.partition(keys, -n)[-n] if n < len(keys) else -np.inf
    best = np.flatnonzero(keys >= least)
    best = best[np.argsort(-keys[best], kind="stable")[:n]]
    return users[best], scores[best]
