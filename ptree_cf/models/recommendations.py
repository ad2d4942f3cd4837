"""Asking a fitted model for top-N lists, in this process or on a Dask cluster."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.dask import capacity, distribute
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.new_user import NewUser, user_rows_of
from ptree_cf.models.fitted import Fitted
from ptree_cf.models.predictions import Queries
from ptree_cf.ranking.top_n import MIN_RATERS, TopN, TopNRequest

_MAX_TASK_USERS = 50_000
_TASKS_PER_SLOT = 4  # Several tasks for each worker thread even out their loads.


class ListOptions(NamedTuple):
    """The checked options of one call of `recommend`. `denied` is by popularity index."""

    n: int
    denied: Array | None
    include_seen: bool
    by_rating: bool


@dataclass
class ListMaker:
    """A fitted model, with the users' own items that its lists leave out."""

    fitted: Fitted
    scores_are_ratings: bool
    threads: int | None
    new_user: NewUser | None = None

    def for_new_user(self, new_user: NewUser) -> ListMaker:
        """Return a maker in which index 0 is the new user."""
        return replace(self, fitted=self.fitted.fold_in(new_user), new_user=new_user)

    def select(self, options: ListOptions, users: Array) -> TopN:
        min_raters = 0 if options.by_rating else self._min_raters
        columns = self.fitted.ratings.columns
        request = TopNRequest(columns, self._user_rows, *options, min_raters, self.threads)
        return self.fitted.top_n(request, users)

    def would_score(self, query: Queries) -> bool:
        """Whether the user's list could have this item on its merits, and not only as filling."""
        if not len(query.known):
            return False
        others = (self.fitted.ratings.columns.by_popularity != query.items[0]).astype(np.uint8)
        options = ListOptions(n=1, denied=others, include_seen=True, by_rating=False)
        return bool(self.select(options, query.users).counts[0, 0])

    @cached_property
    def _min_raters(self) -> float:
        """A few high ratings can give an obscure item the highest prediction, so it needs more."""
        if not self.scores_are_ratings:
            return MIN_RATERS
        columns = self.fitted.ratings.columns
        return max(MIN_RATERS, math.sqrt(columns.counts[columns.by_popularity[0]]))

    @cached_property
    def _user_rows(self) -> UserRowReader:
        columns = self.fitted.ratings.columns
        return UserRowReader(user_rows_of(columns, self.new_user, self.threads))


Select = Callable[[ListOptions, Array], TopN]


def select_on_cluster(client: Any, select: Select, options: ListOptions, users: Array) -> TopN:
    """Share the users among Dask's workers, each of which gets one copy of `select`."""
    tasks = _TASKS_PER_SLOT * capacity(client).slots
    size = min(_MAX_TASK_USERS, math.ceil(len(users) / tasks))
    blocks = [users[block] for block in chunks(len(users), size)]
    parts = distribute(client, _select_block, (select, options), blocks, "recommending")
    return TopN(*map(np.concatenate, zip(*parts, strict=True)))


def _select_block(shared: tuple[Select, ListOptions], users: Array) -> TopN:
    select, options = shared
    return select(options, users)
