"""Each user's events, from the oldest."""

from typing import NamedTuple, Self

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.parallel.chunking import CHUNK, balanced_chunks, chunks
from ptree.parallel.threads import run_all
from ptree_cf.data.sorting import sort_coo
from ptree_cf.models.recommender._profile import claim_places

HALF_LIVES = 0.1, 0.015
"""The long and the short half-life of an event, as shares of all the log's events.

Time is told by how many events have happened since. That needs no unit, and neither a stray date
nor a pause in the log can stretch it.
"""
# Nor can a crawler. One user moves the clock by at most this share, or this many usual histories.
_MAX_USER_SHARE, _MAX_USER_FACTOR = 0.01, 8


class Timelines(NamedTuple):
    """A CSR matrix with a row for each user. A *basket* is one user's events at one moment.

    Attributes:
        indptr: User u has the slice `indptr[u]:indptr[u + 1]` of the next three arrays.
        items: The item of each event.
        moments: The rank of each event's time among the log's distinct times, or None.
        weights: The weight of each event, which is negative for a dislike, or None if all are 1.
        decays: What is left of an event of each moment after each of `HALF_LIVES`, or None.
    """

    indptr: Array
    items: Array
    moments: Array | None = None
    weights: Array | None = None
    decays: Array | None = None

    @classmethod
    def of(
        cls,
        users: Array,
        items: Array,
        times: Array | None,
        weights: Array | None,
        threads: int | None,
    ) -> Self:
        """Order events by user and time. Those of one basket keep their order."""
        indptr = indptr_of(np.bincount(users))
        moments = None if times is None else _rank_times(times, threads)
        decays = None if moments is None else _decays(moments, users, np.diff(indptr))
        given = {"items": items, "moments": moments, "weights": weights}
        arrays = {name: each for name, each in given.items() if each is not None}
        ordered = {name: np.empty_like(each) for name, each in arrays.items()}
        cursors = indptr.copy()
        for chunk in chunks(len(users)):  # A counting sort needs no memory beside its result.
            places = claim_places(users[chunk], cursors)
            for name, each in arrays.items():
                ordered[name][places] = each[chunk]
        self = cls(indptr, decays=decays, **ordered)
        if moments is not None:
            run_all(self._sort_by_moment, balanced_chunks(np.diff(indptr), CHUNK // 2), threads)
        return self

    def users(self, rows: slice = slice(None)) -> Array:
        """Return the user of each event of some rows, counting from the first row."""
        counts = self.indptr[1:][rows] - self.indptr[:-1][rows]
        return np.arange(len(counts), dtype=np.int32).repeat(counts)

    def opens_basket(self) -> Array:
        """Return whether each event is the first of its basket."""
        opens = np.zeros(self.indptr[-1] + 1, bool)
        if self.moments is not None:
            np.not_equal(self.moments[1:], self.moments[:-1], out=opens[1:-1])
        opens[self.indptr] = True
        return opens[:-1]

    def _sort_by_moment(self, rows: slice) -> None:
        events = slice(self.indptr[rows.start], self.indptr[rows.stop])
        parts = [
            each[events] for each in (self.moments, self.items, self.weights) if each is not None
        ]
        for part, in_order in zip(parts, sort_coo(self.users(rows), *parts)[1:], strict=True):
            part[:] = in_order


def _rank_times(times: Array, threads: int | None) -> Array:
    """Return the moment of each time."""
    if times.dtype.kind == "M":
        times = times.view(np.int64)  # NumPy sorts integers far more quickly than dates.
    in_order = np.sort(times)
    distinct = in_order[np.append(True, in_order[1:] != in_order[:-1])]
    moments = np.empty(len(times), np.int32)

    def rank(chunk: slice) -> None:
        order = times[chunk].argsort()  # Sorted times are found several times as quickly.
        moments[chunk][order] = distinct.searchsorted(times[chunk][order])

    run_all(rank, chunks(len(times)), threads)
    return moments


def _decays(moments: Array, users: Array, user_counts: Array) -> Array:
    """Return what is left of an event of each moment, after each half-life."""
    most = max(_MAX_USER_SHARE * len(users), _MAX_USER_FACTOR * user_counts.mean())
    ticks = (most / np.maximum(user_counts, most))[users] if user_counts.max() > most else None
    clock = np.bincount(moments, ticks).cumsum()
    ages = (1 - clock / clock[-1]).astype(np.float32)
    decays: Array = np.exp2(ages[:, None] / -np.array(HALF_LIVES, np.float32))
    return decays
