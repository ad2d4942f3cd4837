"""Top-N lists as the frame that `recommend` returns."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.ranking.top_n import TopN

if TYPE_CHECKING:
    import polars as pl

ROW_BYTES = 80  # The memory that one row of the frame takes while it is made.

_FALLBACKS = (None, "related", "popular", "unknown item")
SCORED, RELATED, POPULAR, UNKNOWN_ITEM = range(len(_FALLBACKS))

ListRow = tuple[Any, float, Any]


def recommendations_table(
    listed: ListedItems, user_ids: Array | None, indices: Array, top: TopN
) -> pl.DataFrame:
    """Return a frame of user, rank, item, score and fallback.

    `user_ids` and `indices` name the user of each list. For a history there is no id.
    """
    import polars as pl

    ratings, (items, scores, counts) = listed.ratings, top
    n = items.shape[1]
    if len(items) == 1:  # Polars slices a series in a sixth of the time that it takes to make one.
        scored, count, personal = counts[0].tolist()
        ranks, fallbacks = _constant_columns(n)
        user = ratings.user_ids.repeated(user_ids, indices.item(), count)
        rank, fallback = ranks.slice(0, count), fallbacks.slice(n - scored, count)
        if personal > scored:
            fallback = pl.Series("fallback", _fallbacks(scored, count, personal), pl.String)
        items, scores = items[0, :count], scores[0, :count]
    else:
        assert user_ids is not None
        is_listed = np.arange(n) < top.lengths[:, None]
        rows, slots = np.nonzero(is_listed)
        user = ratings.user_ids.wrap(user_ids).series(rows, "user")
        rank = pl.Series("rank", slots + 1)
        fallback = fallback_column(_kinds(slots, counts[:, 0][rows], counts[:, 2][rows]))
        items, scores = items[is_listed], scores[is_listed]
    item = listed.ids.series(listed.by_popularity.take(items), "item")
    return user.to_frame().hstack([rank, item, pl.Series("score", scores), fallback], in_place=True)


def list_rows(listed: ListedItems, top: TopN) -> Iterable[ListRow]:
    """Return the first list's items, scores and fallbacks as Python's own values."""
    scored, count, personal = top.counts[0].tolist()
    items = listed.ids.values.take(listed.by_popularity.take(top.items[0, :count]))
    fallbacks = _fallbacks(scored, count, personal)
    return zip(items.tolist(), top.scores[0, :count].tolist(), fallbacks, strict=True)


def fallback_column(kinds: Array) -> pl.Series:
    """Return the column that says why each item is listed, from codes such as `POPULAR`."""
    import polars as pl

    return pl.Series("fallback", _FALLBACKS, pl.String).gather(kinds.astype(np.uint32))


def _fallbacks(scored: int, count: int, personal: int) -> list[str | None]:
    return [_FALLBACKS[(slot >= scored) + (slot >= personal)] for slot in range(count)]


def _kinds(slots: Array, scored: Array, personal: Array) -> Array:
    kinds: Array = np.add(slots >= scored, slots >= personal, dtype=np.uint8)
    return kinds


@lru_cache(maxsize=16)
def _constant_columns(n: int) -> tuple[pl.Series, pl.Series]:
    """Return the ranks from 1 to n, and a fallback column of n nulls and then n "popular"."""
    import polars as pl

    ranks = pl.Series("rank", np.arange(1, n + 1))
    return ranks, pl.Series("fallback", [None] * n + ["popular"] * n)
