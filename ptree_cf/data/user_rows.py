"""What each user rated, in the form that the kernels read."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array, starts_of
from ptree.encoding.fixed_point import encode
from ptree.parallel.threads import chunks, run_all
from ptree_cf.data.deduplicate import sort_cells
from ptree_cf.data.id_index import UNKNOWN, as_ids
from ptree_cf.data.ratings import DECIMALS, Ratings, as_ratings

_SLACK = 0.25 / 10**DECIMALS  # for the rounding of `lowest + step * code`


class Histories(NamedTuple):
    """User u has `entries[starts[u]:starts[u + 1]]`, each `code << label_bits | item's rank`.

    Ranks rise within a user. A code stands for the rating `lowest + step * code`.
    """

    starts: Array
    entries: Array
    label_bits: int
    lowest: float
    step: float

    @classmethod
    def of(cls, columns: ColumnSet, threads: int | None) -> Self:
        return cls(*columns.by_row(threads), *columns.grid.line)

    def at(self, places: Array | slice) -> tuple[Array, Array]:
        """The ranks and the ratings of some entries."""
        entries = self.entries[places]
        ratings = self.lowest + self.step * (entries >> self.label_bits)
        return entries & (2**self.label_bits - 1), ratings

    def of_user(self, user: int) -> tuple[Array, Array]:
        return self.at(slice(self.starts[user], self.starts[user + 1]))

    def of_users(self, users: Array) -> tuple[Array, Array, Array]:
        """For each of their ratings: the user's place in `users`, the rank and the rating."""
        counts = self.starts[users + 1] - self.starts[users]
        owners = np.arange(len(users)).repeat(counts)
        firsts = self.starts[users + 1] - counts.cumsum()
        return owners, *self.at(firsts[owners] + np.arange(len(owners)))


class Newcomer(NamedTuple):
    """A user whom the model has not seen. In `histories`, the newcomer is user 0."""

    items: Array
    ratings: Array
    histories: Histories

    @classmethod
    def of(cls, history: Any, known: Ratings) -> Self:
        """From a mapping of item to rating, or from items. Unknown items are left out."""
        raw, values = _read_history(history, known)
        places = known.item_ids.find(raw)
        ranks, firsts = np.unique(known.columns.ranks[places[places != UNKNOWN]], return_index=True)
        items = known.columns.order[ranks]
        histories = one_history(known.columns, items, values[places != UNKNOWN][firsts])
        return cls(items, histories.of_user(0)[1], histories)


def one_history(columns: ColumnSet, items: Array, ratings: Array) -> Histories:
    """Histories of one user, on a grid of its own."""
    grid, codes = encode(ratings, "ratings", from_zero=False, round_to=DECIMALS)
    ranks, label_bits = columns.ranks[items], len(columns).bit_length()
    if label_bits + grid.bits > 63:
        raise ValueError("the ratings in history are too fine for their range: round them")
    entries = (codes.astype(np.int64) << label_bits | ranks)[ranks.argsort()]
    return Histories(np.array([0, len(ranks)]), np.append(entries, 0), label_bits, *grid.line)


def some_histories(columns: ColumnSet, users: Array, items: Array, ratings: Array) -> Histories:
    """Of just these cells of `columns`."""
    (lowest, step), label_bits = columns.grid.line, (len(columns) - 1).bit_length()
    users, ranks, ratings = sort_cells(users, columns.ranks[items], ratings)
    entries = np.rint((ratings - lowest) / step).astype(np.int64) << label_bits | ranks
    starts = starts_of(np.bincount(users, minlength=columns.size))
    return Histories(starts, entries, label_bits, lowest, step)


def least_liked(columns: ColumnSet, threads: int | None) -> float:
    """A rating from here up is a like: the middle of the scale, or the median if that is lower."""
    _, entries, label_bits, lowest, step = Histories.of(columns, threads)
    count, middle = int(columns.starts[-1]), columns.grid.top / 2

    def count_below(chunk: slice) -> int:
        return int(np.count_nonzero(entries[chunk] < int(middle + 0.5) << label_bits))

    if 2 * sum(run_all(count_below, chunks(count), threads)) >= count:
        middle = min(middle, float(np.median(entries[:count] >> label_bits, overwrite_input=True)))
    return float(lowest + step * middle - _SLACK)


def _read_history(history: Any, known: Ratings) -> tuple[Array, Array]:
    lowest, highest = known.scale
    if hasattr(history, "columns") or not isinstance(history, Iterable) or isinstance(history, str):
        raise TypeError(
            f"history must map items to ratings, or list items, not be {type(history).__name__}"
        )
    if not isinstance(history, Mapping) and hasattr(history, "keys"):
        raise TypeError("a pandas series could hold items or ratings: pass to_dict() or to_list()")
    items: Any = history if hasattr(history, "__array__") else list(history)
    if len(items) and isinstance(items[0], tuple | list):
        raise TypeError("history must map items to ratings: pass dict(history)")
    raw = as_ids(items, "item")
    if known.is_purchase_log or not isinstance(history, Mapping):
        return raw, np.full(len(raw), highest)
    values, spread = as_ratings(list(history.values())), highest - lowest
    if spread and (far := (values < lowest - spread) | (values > highest + spread)).any():
        raise ValueError(
            f"history has the rating {values[far][0]}, far off the scale {lowest:g} to {highest:g}"
        )
    return raw, values
