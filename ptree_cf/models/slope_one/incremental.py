"""Slope One's incremental update: the changed ratings, kept beside the stored ones.

The work grows with the ratings of the users whom the changes touch, and no table is rebuilt.

An update has a numbering of its own. Stored users and items keep their indices and popularity
indices, even if they are removed. New ones come after them, and so does a removed user who returns.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.sparse.sums import fixed_point
from ptree_cf.data.changes import RatingChanges
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.ratings import DECIMALS, Ratings
from ptree_cf.data.user_rows import UserRows

_CODE_TOLERANCE = 1e-9  # a code this close to a whole number differs from it only by rounding
_SAMPLE = 10_000  # stored ratings, which nearly always show the step of the scale
_LAST_KEY = 2**62  # sorts after the key of every entry, so that a search always lands on one


class EntryChanges(NamedTuple):
    """Each changed rating's user and item, and what it adds to a count and to a sum of codes."""

    users: Array
    items: Array
    counts: Array
    codes: Array


class IncrementalUpdate:
    """All the ratings of the users whom `changes` touch, both before and after the changes.

    Each touched user has a *slot*, which is their position among the touched users. An *entry* is
    one slot and one item. The entries are sorted by slot, and then by popularity index.

    Attributes:
        n_users: The number of users in the update's numbering.
        n_items: The number of items in it.
        stored_codes: Every user's stored ratings, as codes.
        slot_of_user: Each user's slot, or UNKNOWN if the user is untouched.
        slots: Each entry's slot.
        pop_indices: The popularity index of each entry's item.
        before: Each entry's code before the changes, or NaN if there was no rating.
        after: Its code afterwards, likewise.
        indptr: Where each slot's entries start.
        changed: The entries whose codes differ before and after.
        changed_indptr: Where each slot's part of `changed` starts.
        by_item: The entries, in order of popularity index.
        item_indptr: Where each popularity index's part of `by_item` starts.
    """

    def __init__(self, changes: RatingChanges, threads: int | None) -> None:
        self.changes = changes
        base, added, columns = changes.base, changes.added, changes.base.columns
        self.n_users, self.n_items = columns.size, len(columns)
        self.stored_codes = UserRows.of(columns, threads)._replace(lowest=0, step=1)

        # These two turn an index in `added` into the update's numbering.
        self._added_users = self._added_items = users = items = codes = np.zeros(0, np.int32)
        if added is not None:
            known_users = changes.base_users(added.users)
            known_items = base.item_ids.find(added.items)
            self._added_users, self.n_users = _number_unknown(known_users, self.n_users)
            self._added_items, self.n_items = _number_unknown(known_items, self.n_items)
            users, items, codes = self._added_entries(added)
        new_items = np.arange(len(columns), self.n_items, dtype=np.int32)
        popularity_index = np.append(columns.popularity_index, new_items)
        self._by_popularity = np.append(columns.by_popularity, new_items)

        self._touched_users = np.union1d(users, changes.removed)
        self.slot_of_user = np.full(self.n_users, UNKNOWN, np.int64)
        self.slot_of_user[self._touched_users] = np.arange(len(self._touched_users))
        self._merge_with_stored(self.slot_of_user[users], popularity_index[items], codes)

        self.indptr = indptr_of(np.bincount(self.slots, minlength=len(self._touched_users)))
        self.changed = np.flatnonzero(self.before != self.after)
        self.changed_indptr = self.changed.searchsorted(self.indptr)
        # NumPy sorts integers of 16 bits or fewer by radix, which is faster.
        narrow_type = np.min_scalar_type(self.n_items)
        self.by_item = self.pop_indices.astype(narrow_type).argsort(kind="stable")
        self.item_indptr = indptr_of(np.bincount(self.pop_indices, minlength=self.n_items))

    def _added_entries(self, added: Ratings) -> tuple[Array, Array, Array]:
        """Return the added users, items and codes, except where a stored rating is more recent."""
        base = self.changes.base
        lowest, step = base.columns.grid.intercept_and_slope
        users, items, values = added.to_coo()
        users, items = self._added_users[users], self._added_items[items]
        codes = (values - lowest) / step
        codes = np.where(np.abs(codes - codes.round()) < _CODE_TOLERANCE, codes.round(), codes)
        kept = np.ones(len(users), bool)
        if base.times is not None and added.times is not None:
            is_stored = (users < base.columns.size) & (items < len(base.columns))
            early = np.flatnonzero(is_stored & (added.times < base.times.max()))
            at = base.positions(users[early], items[early])
            kept[early] = (at == UNKNOWN) | (base.times[at] <= added.times[early])
        return users[kept], items[kept], codes[kept]

    def _merge_with_stored(self, new_slots: Array, new_pop_indices: Array, codes: Array) -> None:
        """Set `slots`, `pop_indices`, `before` and `after`, from the stored and added entries."""
        # New users come last, so a position among the stored touched users is also a slot.
        stored_users = self._touched_users[self._touched_users < self.changes.base.columns.size]
        slots, pop_indices, before = self.stored_codes.of_users(stored_users)
        before = before.astype(float)
        is_removed = np.isin(stored_users, self.changes.removed)
        after = np.where(is_removed[slots], np.nan, before)

        keys = np.append(slots << 32 | pop_indices, _LAST_KEY)
        new_keys = new_slots << 32 | new_pop_indices
        order = new_keys.argsort()
        at = keys.searchsorted(new_keys[order])
        replaces = keys[at] == new_keys[order]
        after[at[replaces]] = codes[order[replaces]]

        at, inserted = at[~replaces], order[~replaces]
        pop_indices = pop_indices.astype(np.int32, copy=False)
        self.slots = np.insert(slots, at, new_slots[inserted])
        self.pop_indices = np.insert(pop_indices, at, new_pop_indices[inserted])
        self.before = np.insert(before, at, np.nan)
        self.after = np.insert(after, at, codes[inserted])

    @property
    def n_changed_pairs(self) -> int:
        """Roughly how many pairs of one user's ratings have changed: the cost of the update."""
        return int(np.diff(self.indptr) @ np.diff(self.changed_indptr))

    @property
    def keeps_most(self) -> bool:
        """Whether half of the stored users and items remain, which exact sums of biases need."""
        base = self.changes.base
        return 2 * len(self.changes.removed) < len(base.users) and (
            2 * len(self._kept_items) > len(base.items)
        )

    @cached_property
    def _kept_items(self) -> Array:
        counts = self.changes.base.columns.counts
        gains = np.bincount(self.entry_changes.items, self.entry_changes.counts, self.n_items)
        return np.flatnonzero(counts + gains[: len(counts)])

    @cached_property
    def entry_changes(self) -> EntryChanges:
        """What each changed rating adds to the counts and sums of its user and its item."""
        before, after = self.before[self.changed], self.after[self.changed]
        return EntryChanges(
            users=self._touched_users[self.slots[self.changed]],
            items=self._by_popularity[self.pop_indices[self.changed]],
            counts=np.isnan(before).astype(float) - np.isnan(after),
            codes=np.nan_to_num(after) - np.nan_to_num(before),
        )

    def scale(self) -> tuple[float, float] | None:
        """Return the lowest and highest rating after the changes.

        Returns None if a fresh fit would code the ratings differently, so that the update cannot
        stand in for one. That is so if a new rating is below the lowest or between two steps of
        the scale, if no stored rating is left at one of its ends, or if its steps may have grown.
        """
        base = self.changes.base
        before, after = self.before[self.changed], self.after[self.changed]
        codes = np.nan_to_num(after)
        if (codes < 0).any() or (codes % 1).any():
            return None
        packed, label_bits = self.stored_codes.packed[: len(base)], self.stored_codes.label_bits
        for end in 0, base.columns.grid.top:
            if n_lost := np.count_nonzero(before == end):
                is_at_end = packed >= end << label_bits if end else packed < 1 << label_bits
                if np.count_nonzero(is_at_end) == n_lost:
                    return None
        if not self._keeps_step(before):
            return None
        lowest, step = base.columns.grid.intercept_and_slope
        values = [*base.scale, *(lowest + step * after).round(DECIMALS)]
        return np.nanmin(values).item(), np.nanmax(values).item()

    def _keeps_step(self, lost_codes: Array) -> bool:
        """Whether a sample of the stored codes that remain has no common factor above 1."""
        lost_codes = lost_codes[~np.isnan(lost_codes)]
        stored = self.stored_codes
        sample = stored.packed[: min(stored.indptr[-1], _SAMPLE + len(lost_codes))]
        codes, counts = np.unique(sample >> stored.label_bits, return_counts=True)
        lost_codes.sort()
        n_lost = lost_codes.searchsorted(codes, "right") - lost_codes.searchsorted(codes)
        return not len(lost_codes) or bool(np.gcd.reduce(codes[counts > n_lost]) == 1)

    def user_ids(self) -> tuple[IdIndex, Array]:
        """Return the users after the changes, and the index of each in the update's numbering."""
        base, added = self.changes.base, self.changes.added
        kept = np.delete(np.arange(len(base.users)), self.changes.removed)
        added_ids = None if added is None else added.user_ids
        return _merged_ids(base.user_ids, kept, added_ids, self._added_users)

    def item_ids(self) -> tuple[IdIndex, Array]:
        """Return the items that still have a rater, and the index of each in that numbering."""
        base, added = self.changes.base, self.changes.added
        added_ids = None if added is None else added.item_ids
        return _merged_ids(base.item_ids, self._kept_items, added_ids, self._added_items)


class UpdatedColumns:
    """The counts and sums of the ratings after an update, from which biases can be estimated.

    It has the part of `ColumnSet`'s interface that `BiasEstimator` uses, in the update's numbering.
    Each answer is the stored columns' answer plus the changes.
    """

    def __init__(self, update: IncrementalUpdate, threads: int | None) -> None:
        self._stored = stored = update.changes.base.columns
        self.grid, self.size, self._n_items = stored.grid, update.n_users, update.n_items
        self._users, self._items, gains, codes = update.entry_changes
        self._count_changes = gains = gains.astype(np.int64)
        self._value_changes = float(stored.grid.origin) * gains + float(stored.grid.step) * codes
        self.counts = _add_at(stored.counts, self._items, gains, self._n_items)
        self._row_counts = _add_at(stored.row_counts(threads), self._users, gains, self.size)

    def __len__(self) -> int:
        return self._n_items

    def row_counts(self, threads: int | None = None) -> Array:
        return self._row_counts

    def column_sums(self, row_weights: Array | None = None, threads: int | None = None) -> Array:
        if row_weights is None:
            sums = self._stored.column_sums(None, threads)
            return _add_at(sums, self._items, self._value_changes, self._n_items)
        weights, unit = _fixed_point(row_weights, self._row_counts)
        sums = self._stored.column_sums(weights[: self._stored.size], threads)
        changes = self._count_changes * weights[self._users]
        return _add_at(sums, self._items, changes, self._n_items) * unit

    def row_sums(self, column_weights: Array | None = None, threads: int | None = None) -> Array:
        if column_weights is None:
            sums = self._stored.row_sums(None, threads)
            return _add_at(sums, self._users, self._value_changes, self.size)
        weights, unit = _fixed_point(column_weights, self.counts)
        sums = self._stored.row_sums(weights[: len(self._stored)], threads)
        changes = self._count_changes * weights[self._items]
        return _add_at(sums, self._users, changes, self.size) * unit


def _fixed_point(weights: Array, counts: Array) -> tuple[Array, float]:
    """Round weights as a fresh fit would, which has none of the users or items with no ratings."""
    is_left = counts > 0
    integers = np.zeros(len(weights), np.int64)
    rounded, unit = fixed_point(weights[is_left], int(is_left.sum()))
    assert rounded is not None
    integers[is_left] = rounded
    return integers, unit


def _add_at(stored: Array, indices: Array, changes: Array, size: int) -> Array:
    """Return `stored`, padded with zeros to `size`, plus `changes` at `indices`."""
    totals = np.pad(stored, (0, size - len(stored)))
    np.add.at(totals, indices, changes)
    return totals


def _number_unknown(indices: Array, count: int) -> tuple[Array, int]:
    """Give each UNKNOWN in `indices` a new index from `count` up. Return them and the new count."""
    unknown = np.flatnonzero(indices == UNKNOWN)
    indices[unknown] = count + np.arange(len(unknown))
    return indices, count + len(unknown)


def _merged_ids(
    stored: IdIndex, kept: Array, added: IdIndex | None, added_indices: Array
) -> tuple[IdIndex, Array]:
    if added is None:
        return stored.subset(kept), kept.astype(np.int32)
    ids = stored.subset(kept).union(added)
    indices = np.empty(len(ids), np.int32)
    indices[ids.find(stored.values[kept])] = kept
    indices[ids.find(added.values)] = added_indices
    return ids, indices
