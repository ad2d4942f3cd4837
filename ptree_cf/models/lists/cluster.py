"""Making lists on a Dask cluster, for a model's own users or for those of a shard."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.dask import capacity, distribute
from ptree.tree._forest import ValueTransform
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import UserRows
from ptree_cf.models.lists.maker import ListMaker, ListOptions
from ptree_cf.ranking.tables import recommendations_table
from ptree_cf.ranking.top_n import TopN

if TYPE_CHECKING:
    import polars as pl

_MAX_TASK_USERS = 50_000
_TASKS_PER_SLOT = 4  # Several tasks for each worker thread even out their loads.

Select = Callable[[ListOptions, Array], TopN]
Lister = Callable[[Ratings, int], Iterator["pl.DataFrame"]]  # `lists_for`, for one model and call


def select_on_cluster(client: Any, select: Select, options: ListOptions, users: Array) -> TopN:
    """Share the users among Dask's workers, each of which gets one copy of `select`."""
    tasks = _TASKS_PER_SLOT * capacity(client).slots
    size = min(_MAX_TASK_USERS, math.ceil(len(users) / tasks))
    blocks = [users[block] for block in chunks(len(users), size)]
    return TopN.joined(distribute(client, _select_block, (select, options), blocks, "recommending"))


def _select_block(shared: tuple[Select, ListOptions], users: Array) -> TopN:
    select, options = shared
    return select(options, users)


def lists_for(
    maker: ListMaker, options: ListOptions, shard: Ratings, frame_rows: int
) -> Iterator[pl.DataFrame]:
    """Yield the lists that a shard's users would get as the model's own, in frames of some size.

    The model must know a user only by their row. Items that it does not know are left out.
    """
    rows = _rows_in_model(maker, shard)
    own = replace(maker, new_rows=rows, threads=1)
    users = np.where(np.diff(rows.indptr), np.arange(len(shard.users)), UNKNOWN).astype(np.int32)
    for block in chunks(len(users), max(1, frame_rows // options.n)):
        top = own.select(options, users[block])
        # The table must not look these users up among the model's.
        strangers = np.full_like(users[block], UNKNOWN)
        yield recommendations_table(maker.listed_items, shard.users[block], strangers, top)


def no_rows(n_users: int = 0) -> UserRows:
    return UserRows(np.zeros(n_users + 1, np.int64), np.zeros(1, np.int64), 0, 1.0, 1.0)


def _rows_in_model(maker: ListMaker, shard: Ratings) -> UserRows:
    """Return the shard's ratings by user, with the model's popularity indices."""
    columns, listed = shard.columns, maker.listed_items
    indices = listed.find(shard.items)
    if not len(known := np.flatnonzero(indices != UNKNOWN)):
        return no_rows(columns.size)
    labels = listed.popularity_index[indices[known]]
    order, grid = labels.argsort(), columns.grid
    if (bits := len(listed).bit_length() + grid.bits) > 63:
        raise ValueError("too many items for ratings this fine: round the ratings")
    codes = ValueTransform(1, np.zeros(len(columns), np.int64), None, grid.top)
    index = columns.index_by_row(known[order].astype(np.int32), codes, labels[order], bits <= 31, 1)
    return UserRows(*index, *grid.intercept_and_slope)
