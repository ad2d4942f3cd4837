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
    """The arguments of `update`, checked. The ratings are merged only if a model asks for them.

    Attributes:
        base: The ratings before the changes.
        added: The ratings to add, if any. They have times exactly if `base` does.
        removed: The users to remove first, as sorted indices into `base.users`.
    """

    base: Ratings
    added: Ratings | None
    removed: Array

    @classmethod
    def of(cls, base: Ratings, add: Ratings | None, remove_users: Any) -> RatingChanges:
        removed = _check_changes(base, base.user_ids, add, remove_users)
        return cls(base, _with_matching_times(add, base), removed)

    def then(self, users: IdIndex, add: Ratings | None, remove_users: Any) -> RatingChanges:
        """Merge two consecutive sets of changes into one. `users` are those left by the first."""
        removed_ids = users.values[_check_changes(self.base, users, add, remove_users)]
        earlier, added = self.added, _with_matching_times(add, self.base, self.added)
        if earlier is not None:
            removed_again = _known_indices(earlier.user_ids, removed_ids)
            if len(removed_again) < len(earlier.users):
                added = RatingChanges(earlier, added, removed_again).ratings
        removed = np.union1d(self.removed, _known_indices(self.base.user_ids, removed_ids))
        return RatingChanges(self.base, added, removed)

    @property
    def size(self) -> int:
        """How many ratings are added or removed."""
        return int(self.base.columns.row_counts()[self.removed].sum()) + len(self.added or ())

    @cached_property
    def ratings(self) -> Ratings:
        """All the ratings after the changes."""
        return interruptible(len(self.base), self._merge)

    def changed_entries(self) -> tuple[Array, Array, Array]:
        """Return the users, items and values of the entries of `ratings` that are new or differ."""
        added = self.added
        if added is None:
            return np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0)
        users, items, _ = added.to_coo()
        old_users = self.base_users(added.users)[users]
        old_values = self.base.values_at(old_users, self.base.item_ids.find(added.items)[items])
        users = self.ratings.user_ids.find(added.users)[users]
        items = self.ratings.item_ids.find(added.items)[items]
        values = self.ratings.values_at(users, items)
        differs = values != old_values
        return users[differs], items[differs], values[differs]

    def base_users(self, ids: Array) -> Array:
        """Return the users' indices in `base`, with UNKNOWN for those who are new or removed."""
        indices = self.base.user_ids.find(ids)
        indices[np.isin(indices, self.removed)] = UNKNOWN
        return indices

    def _merge(self) -> Ratings:
        base, added = self.base, self.added
        user_ids, item_ids = base.user_ids, base.item_ids
        if added is not None:
            user_ids, item_ids = user_ids.union(added.user_ids), item_ids.union(added.item_ids)

        def entries(part: Ratings, removed: Array | None = None) -> list[Array]:
            """Return the users, items, values and any times of `part`, by the merged ids."""
            users, items, values = part.to_coo()
            times = [] if part.times is None else [part.times]
            merged_users = user_ids.find(part.users)
            if removed is not None:
                merged_users[removed] = UNKNOWN
            arrays = [merged_users[users], item_ids.find(part.items)[items], values, *times]
            if removed is None or not len(removed):
                return arrays
            is_kept = arrays[0] != UNKNOWN
            return [array[is_kept] for array in arrays]

        parts = [entries(base, self.removed)]
        if added is not None:
            parts.append(entries(added))
        users, items, values, *times = map(np.concatenate, zip(*parts, strict=True))
        ratings = None if base.is_event_log else values
        return Ratings.from_indices(user_ids, item_ids, users, items, ratings, *times)


def _with_matching_times(added: Ratings | None, *known: Ratings | None) -> Ratings | None:
    """Drop the times of `added` if `known` have none. If it lacks times, give it their latest."""
    latest = [each.times.max() for each in known if each is not None and each.times is not None]
    if added is None or (added.times is not None) == bool(latest):
        return added
    matched = copy.copy(added)
    matched.times = np.full(len(added), max(latest)) if latest else None
    return matched


def _known_indices(index: IdIndex, ids: Array) -> Array:
    indices = index.find(ids)
    known: Array = indices[indices != UNKNOWN]
    return known


def _check_changes(base: Ratings, users: IdIndex, add: Ratings | None, remove_users: Any) -> Array:
    """Check the arguments of `update`, and return the indices of `remove_users` in `users`."""
    if isinstance(remove_users, set | frozenset):
        remove_users = list(remove_users)
    removed: Array = np.unique(users.indices([] if remove_users is None else remove_users))
    if add is None and len(removed) == len(users):
        raise ValueError("removing every user would leave no ratings")
    if add is not None:
        _check_compatible(base, add)
    return removed


def _check_compatible(base: Ratings, added: Ratings) -> None:
    check_ratings(added)
    if added.is_event_log != base.is_event_log:
        kinds = ("ratings", "an event log")
        raise ValueError(
            f"cannot add {kinds[added.is_event_log]} to a model of {kinds[base.is_event_log]}"
        )
    # Looking one id up raises a TypeError if the two sets have different types of id.
    base.user_ids.find(added.users[:1])
    base.item_ids.find(added.items[:1])
    if base.has_dates is not None and added.has_dates not in (None, base.has_dates):
        raise ValueError("cannot mix times that are dates with times that are numbers")
