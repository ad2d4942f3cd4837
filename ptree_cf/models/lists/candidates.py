"""Ranking the items that the caller brings for each user, such as the results of a search."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.raw_ids import as_ids
from ptree_cf.data.sorting import sort_coo
from ptree_cf.models.lists.maker import ListMaker, ListOptions
from ptree_cf.ranking._sifting import best_first
from ptree_cf.ranking.filters import Filters
from ptree_cf.ranking.tables import POPULAR, SCORED, UNKNOWN_ITEM, fallback_column

if TYPE_CHECKING:
    import polars as pl


def rank_candidates(
    maker: ListMaker, options: ListOptions, candidates: Any, filters: tuple[Any, Any, Any]
) -> pl.DataFrame:
    """Return the frame of `recommend`, in which each user's list has only their own candidates.

    `filters` are `allow`, `deny` and `at_most`. They take the place of `options.rules`, because
    they must also judge items that the model does not know.
    """
    import polars as pl

    listed, ratings = maker.listed_items, maker.listed_items.ratings
    user_column, item_column = _columns_of(candidates)
    user_ids, owners = _in_order_of_appearance(*IdIndex.encode(user_column, "user"))
    item_ids, choices = IdIndex.encode(item_column, "item")
    owners, choices = sort_coo(owners, choices)
    users = ratings.user_ids.find(user_ids)[owners]
    items = listed.find(item_ids.values)[choices]

    is_kept = np.ones(len(owners), bool)
    is_kept[1:] = (np.diff(owners) | np.diff(choices)) != 0
    if options.include_seen is not True:
        rated = np.where(items < len(ratings.items), items, UNKNOWN).astype(np.int32)
        is_kept &= (ratings.positions(users, rated) != UNKNOWN) == (options.include_seen == "only")
    owners, choices, users, items = (each[is_kept] for each in (owners, choices, users, items))

    scores = maker.scores(users, items, options.by_rating)
    is_scored = (users != UNKNOWN) & (items != UNKNOWN) if options.by_rating else scores != 0
    indptr = indptr_of(np.bincount(owners, minlength=len(user_ids)))
    is_unwanted = ~is_scored & maker.dislikes(users, items, options.include_seen)
    ranks = _ranks(maker, items, is_scored) + len(listed) * is_unwanted
    tie_ranks = np.where(items == UNKNOWN, 2 * len(listed) + choices, ranks)
    order = best_first(indptr, np.where(is_scored, scores, -np.inf), tie_ranks.astype(np.int64))
    rules = _filters_over(item_ids).rules(*filters)
    kept, counts = rules.sift(choices[order], indptr[:-1], indptr[1:], options.n)
    kept = order[kept]

    owners, scores, is_scored = owners[kept], scores[kept], is_scored[kept]
    lowest = np.zeros(len(user_ids))  # The placeholder that keeps each list in descending order.
    np.minimum.at(lowest, owners, scores)
    kinds = np.where(is_scored, SCORED, np.where(items[kept] == UNKNOWN, UNKNOWN_ITEM, POPULAR))
    return pl.DataFrame(
        [
            ratings.user_ids.wrap(user_ids).series(owners, "user"),
            pl.Series("rank", np.arange(1, len(kept) + 1) - indptr_of(counts)[owners]),
            ratings.item_ids.wrap(item_ids.values).series(choices[kept], "item"),
            pl.Series("score", np.where(is_scored, scores, lowest[owners])),
            fallback_column(kinds),
        ]
    )


def _columns_of(candidates: Any) -> tuple[Any, Any]:
    """Return the columns of users and of items, which are found by their usual names."""
    from ptree.readers.column_roles import find_column  # on first use, to keep start-up quick
    from ptree_cf.data.frames.columns import named_columns

    columns = candidates if isinstance(candidates, Mapping) else named_columns(candidates)
    names = [name for name in columns if isinstance(name, str)]
    user, item = find_column(names, "user"), find_column(names, "item")
    if user is None or item is None:
        raise ValueError(f"candidates must have the columns 'user' and 'item', not only {names}")
    if len(columns[user]) != len(columns[item]):
        raise ValueError("the columns of candidates must have the same length")
    return columns[user], columns[item]


def _in_order_of_appearance(ids: IdIndex, indices: Array) -> tuple[Array, Array]:
    """Return the distinct ids as they first appear, and each row's position among them."""
    firsts = np.full(len(ids), len(indices))
    np.minimum.at(firsts, indices, np.arange(len(indices)))
    order = firsts.argsort()
    return ids.values[order], order.argsort().astype(np.int32)[indices]


def _ranks(maker: ListMaker, items: Array, is_scored: Array) -> Array:
    """Return what orders equals: popularity, or among unscored items the order that fills lists."""
    ranks: Array = maker.listed_items.popularity_index[items]
    if (fill_order := maker.fitted.fill_order) is not None:
        places = np.empty_like(fill_order)
        places[fill_order] = np.arange(len(fill_order))
        ranks = np.where(is_scored, ranks, places[ranks])
    return ranks


def _filters_over(ids: IdIndex) -> Filters:
    def find(named: Any) -> Array:
        found = ids.find(as_ids(named, "item")) if len(ids) else np.zeros(0, np.int32)
        known: Array = found[found != UNKNOWN]
        return known

    return Filters(lambda: ids.values, find)
