"""Changes to a set of ratings: users to take out, and then ratings to put in."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.threads import interruptible
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.ratings import Ratings, check_ratings


@dataclass
class RatingChanges:
    """`removed` has rising places in the users of `base`. `added` has times if `base` does."""

    base: Ratings
    added: Ratings | None
    removed: Array

    @classmethod
    def of(cls, base: Ratings, add: Ratings | None, remove_users: Any) -> RatingChanges:
        removed = _check(base, base.user_ids, add, remove_users)
        return cls(base, _timed_like(add, base), removed)

    def then(self, users: IdIndex, add: Ratings | None, remove_users: Any) -> RatingChanges:
        """This revision, which left `users`, and the next as one."""
        gone, added = users.values[_check(self.base, users, add, remove_users)], self.added
        add = _timed_like(add, self.base, added)
        if added is not None:
            again = _known(added.user_ids, gone)
            add = (
                add if len(again) == len(added.users) else RatingChanges(added, add, again).ratings
            )
        return RatingChanges(
            self.base, add, np.union1d(self.removed, _known(self.base.user_ids, gone))
        )

    @property
    def size(self) -> int:
        """The ratings that it adds or removes."""
        return int(self.base.columns.row_counts()[self.removed].sum()) + len(self.added or ())

    @cached_property
    def ratings(self) -> Ratings:
        """The ratings afterwards."""
        return interruptible(len(self.base), self._merge)

    def _merge(self) -> Ratings:
        base, added = self.base, self.added
        user_ids, item_ids = base.user_ids, base.item_ids
        if added is not None:
            user_ids, item_ids = user_ids.union(added.user_ids), item_ids.union(added.item_ids)

        def cells(part: Ratings, removed: Array | None = None) -> list[Array]:
            users, items, values = part.to_coo()
            times = [] if part.times is None else [part.times]
            user_places = user_ids.find(part.users)
            if removed is not None:
                user_places[removed] = UNKNOWN
            arrays = [user_places[users], item_ids.find(part.items)[items], values, *times]
            if removed is None or not len(removed):
                return arrays
            kept = arrays[0] != UNKNOWN
            return [array[kept] for array in arrays]

        parts = [cells(base, self.removed), *([] if added is None else [cells(added)])]
        users, items, values, *times = map(np.concatenate, zip(*parts, strict=True))
        ratings = None if base.is_purchase_log else values
        return Ratings.from_indices(user_ids, item_ids, users, items, ratings, *times)

    def news(self) -> tuple[Array, Array, Array]:
        """The cells of `ratings` that the revision added or changed."""
        after, added = self.ratings, self.added
        if added is None:
            return np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0)
        users, items, _ = added.to_coo()

        def indices(ratings: Ratings) -> tuple[Array, Array]:
            user_places = ratings.user_ids.find(added.users)
            if ratings is self.base:
                user_places[np.isin(user_places, self.removed)] = UNKNOWN
            return user_places[users], ratings.item_ids.find(added.items)[items]

        cells = indices(after)
        values = after.values_at(*cells)
        differs = values != self.base.values_at(*indices(self.base))
        return cells[0][differs], cells[1][differs], values[differs]


def _timed_like(added: Ratings | None, *known: Ratings | None) -> Ratings | None:
    """`added` with no times if `known` have none, and with their latest if it has none."""
    latest = [each.times.max() for each in known if each is not None and each.times is not None]
    if added is None or (added.times is None) != bool(latest):
        return added
    timed = copy.copy(added)
    timed.times = np.full(len(added), max(latest)) if latest else None
    return timed


def _known(ids: IdIndex, raw: Array) -> Array:
    places = ids.find(raw)
    known: Array = places[places != UNKNOWN]
    return known


def _check(base: Ratings, users: IdIndex, add: Ratings | None, remove_users: Any) -> Array:
    """Returns the places of `remove_users` in `users`."""
    if isinstance(remove_users, set | frozenset):
        remove_users = list(remove_users)
    removed: Array = np.unique(users.indices([] if remove_users is None else remove_users))
    if add is None and len(removed) == len(users):
        raise ValueError("removing every user would leave no ratings")
    if add is not None:
        _check_alike(base, add)
    return removed


def _check_alike(base: Ratings, added: Ratings) -> None:
    check_ratings(added)
    if added.is_purchase_log != base.is_purchase_log:
        kinds = ("ratings", "a purchase log")
        raise ValueError(
            f"cannot add {kinds[added.is_purchase_log]} to a model of {kinds[base.is_purchase_log]}"
        )
    base.user_ids.find(added.users[:1]), base.item_ids.find(added.items[:1])  # of the same types
    if base.has_dates is not None and added.has_dates not in (None, base.has_dates):
        raise ValueError("cannot mix times that are dates with times that are numbers")
