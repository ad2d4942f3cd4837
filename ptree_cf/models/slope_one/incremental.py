"""A revision as cells that differ from the stored ones, in time that grows only with its size.

Users and items keep their stored places and ranks. New ones come after them, and so does a removed
user who returns.
"""

from functools import cached_property

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree_cf.data.changes import RatingChanges
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import UserRows


class IncrementalUpdate:
    """The touched users' cells, by owner and rank: `owners`, `ranks`, codes `before` and `after`.

    A code is NaN where there is no rating.
    """

    def __init__(self, changes: RatingChanges, threads: int | None) -> None:
        self.changes, self._threads = changes, threads
        base, added, columns = changes.base, changes.added, changes.base.columns
        self.size, self.count = columns.size, len(columns)
        self.codes = UserRows.of(columns, threads)._replace(lowest=0, step=1)
        self._added_users = self._added_items = users = items = codes = np.zeros(0, np.int32)
        if added is not None:
            known = base.user_ids.find(added.users)
            known[np.isin(known, changes.removed)] = UNKNOWN
            self._added_users, self.size = _extended(known, self.size)
            self._added_items, self.count = _extended(base.item_ids.find(added.items), self.count)
            users, items, codes = self._added_cells(added)
        new = np.arange(len(columns), self.count, dtype=np.int32)
        self.rank_of, self.order = (
            np.append(columns.popularity_index, new),
            np.append(columns.by_popularity, new),
        )

        self.users = np.union1d(users, changes.removed)
        self.owner_of_user = np.full(self.size, UNKNOWN, np.int64)
        self.owner_of_user[self.users] = np.arange(len(self.users))
        self._merge(self.owner_of_user[users], self.rank_of[items], codes)
        self.starts = indptr_of(np.bincount(self.owners, minlength=len(self.users)))
        self.changed = np.flatnonzero(self.before != self.after)
        self.changed_starts = self.changed.searchsorted(self.starts)
        self.by_rank = self.ranks.astype(np.min_scalar_type(self.count)).argsort(kind="stable")
        self.rank_starts = indptr_of(np.bincount(self.ranks, minlength=self.count))

    def _added_cells(self, added: Ratings) -> tuple[Array, Array, Array]:
        """Their users, items and codes, without those that a later stored rating outlives."""
        users, items, values = added.to_coo()
        users, items = self._added_users[users], self._added_items[items]
        base, (lowest, step) = self.changes.base, self.changes.base.columns.grid.line
        codes = (values - lowest) / step
        codes = np.where(np.abs(codes - codes.round()) < 1e-9, codes.round(), codes)
        kept = np.ones(len(users), bool)
        if base.times is not None and added.times is not None:
            is_stored = (users < base.columns.size) & (items < len(base.columns))
            early = np.flatnonzero(is_stored & (added.times < base.times.max()))
            at = base.positions(users[early], items[early])
            kept[early] = (at == UNKNOWN) | (base.times[at] <= added.times[early])
        return users[kept], items[kept], codes[kept]

    def _merge(self, new_owners: Array, new_ranks: Array, new_codes: Array) -> None:
        stored = self.users[self.users < self.changes.base.columns.size]
        owners, ranks, before = self.codes.of_users(stored)
        before, is_removed = before.astype(float), np.isin(stored, self.changes.removed)
        after = np.where(is_removed[owners], np.nan, before)

        keys, new_keys = np.append(owners << 32 | ranks, 2**62), new_owners << 32 | new_ranks
        order = new_keys.argsort()
        at = keys.searchsorted(new_keys[order])
        is_stored = keys[at] == new_keys[order]
        after[at[is_stored]] = new_codes[order[is_stored]]
        at, fresh = at[~is_stored], order[~is_stored]
        self.owners = np.insert(owners, at, new_owners[fresh])
        self.ranks = np.insert(ranks.astype(np.int32, copy=False), at, new_ranks[fresh])
        self.before = np.insert(before, at, np.nan)
        self.after = np.insert(after, at, new_codes[fresh])

    @property
    def pairs(self) -> int:
        """About how many pair sums have changed."""
        return int(np.diff(self.starts) @ np.diff(self.changed_starts))

    @cached_property
    def differences(self) -> tuple[Array, Array, Array, Array]:
        """Of each changed cell: the user, the item, and what it adds to a count and to a code."""
        before, after = self.before[self.changed], self.after[self.changed]
        users, items = self.users[self.owners[self.changed]], self.order[self.ranks[self.changed]]
        counts = np.isnan(before).astype(float) - np.isnan(after)
        return users, items, counts, np.nan_to_num(after) - np.nan_to_num(before)

    def scale(self) -> tuple[float, float] | None:
        """The lowest and highest rating afterwards; None if a fresh fit would have another grid."""
        base, (lowest, step) = self.changes.base, self.changes.base.columns.grid.line
        entries, bits = self.codes.packed[: len(base)], self.codes.label_bits
        codes = np.nan_to_num(self.after[self.changed])
        if (codes < 0).any() or (codes % 1).any():
            return None
        for end in 0, base.columns.grid.top:
            if lost := np.count_nonzero(self.before[self.changed] == end):
                is_at_end = entries >= end << bits if end else entries < 1 << bits
                if np.count_nonzero(is_at_end) == lost:
                    return None
        values = (lowest + step * self.after[self.changed]).round(6)
        return np.nanmin([*base.scale, *values]).item(), np.nanmax([*base.scale, *values]).item()

    def user_ids(self) -> tuple[IdIndex, Array]:
        """The users afterwards, and the place of each here."""
        base, added = self.changes.base, self.changes.added
        kept = np.delete(np.arange(len(base.users)), self.changes.removed)
        return _listed(
            base.user_ids, kept, None if added is None else added.user_ids, self._added_users
        )

    def item_ids(self) -> tuple[IdIndex, Array]:
        base, added, (_, items, counts, _) = self.changes.base, self.changes.added, self.differences
        gains = np.bincount(items, counts, self.count)[: len(base.items)]
        kept = np.flatnonzero(base.columns.counts + gains)
        return _listed(
            base.item_ids, kept, None if added is None else added.item_ids, self._added_items
        )


class UpdatedColumns:
    """The sums that Averages asks for, as the stored columns' plus the changes'."""

    def __init__(self, delta: IncrementalUpdate, threads: int | None) -> None:
        self._stored = stored = delta.changes.base.columns
        self._users, self._items, self._gains, codes = delta.differences
        self.grid, self.size, self._count = stored.grid, delta.size, delta.count
        self._units = float(stored.grid.origin) * self._gains + float(stored.grid.step) * codes
        self.counts = _add(stored.counts, self._items, self._gains, self._count)
        self._row_counts = _add(stored.row_counts(threads), self._users, self._gains, self.size)

    def __len__(self) -> int:
        return self._count

    def row_counts(self, threads: int | None = None) -> Array:
        return self._row_counts

    def column_sums(self, row_weights: Array | None = None, threads: int | None = None) -> Array:
        stored, changes = self._split(row_weights, self._stored.size, self._users)
        return _add(self._stored.column_sums(stored, threads), self._items, changes, self._count)

    def row_sums(self, column_weights: Array | None = None, threads: int | None = None) -> Array:
        stored, changes = self._split(column_weights, len(self._stored), self._items)
        return _add(self._stored.row_sums(stored, threads), self._users, changes, self.size)

    def _split(self, weights: Array | None, stored: int, at: Array) -> tuple[Array | None, Array]:
        if weights is None:
            return None, self._units
        return weights[:stored], self._gains * weights[at]


def _add(stored: Array, places: Array, changes: Array, size: int) -> Array:
    totals = np.bincount(places, changes, size).astype(float, copy=False)
    totals[: len(stored)] += stored
    return totals


def _extended(places: Array, count: int) -> tuple[Array, int]:
    """`places` with a new one for each UNKNOWN, and how many there then are."""
    new = np.flatnonzero(places == UNKNOWN)
    places[new] = count + np.arange(len(new))
    return places, count + len(new)


def _listed(
    stored: IdIndex, kept: Array, added: IdIndex | None, added_places: Array
) -> tuple[IdIndex, Array]:
    if added is None:
        return stored.subset(kept), kept.astype(np.int32)
    ids = stored.subset(kept).union(added)
    places = np.empty(len(ids), np.int32)
    places[ids.find(stored.values[kept])], places[ids.find(added.values)] = kept, added_places
    return ids, places
