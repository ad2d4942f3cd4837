"""What each user rated, in the form that the kernels read."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array, indptr_of
from ptree.encoding.fixed_point import encode
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all
from ptree_cf.data.deduplicate import sort_coo
from ptree_cf.data.id_index import UNKNOWN, as_ids
from ptree_cf.data.ratings import DECIMALS, Ratings, as_ratings

_SLACK = 0.25 / 10**DECIMALS  # for the rounding of `lowest + step * code`


class UserRows(NamedTuple):
    """User u has `packed[indptr[u]:indptr[u + 1]]`, each `code << label_bits | item's rank`.

    Ranks rise within a user. A code stands for the rating `lowest + step * code`.
    """

    indptr: Array
    packed: Array
    label_bits: int
    lowest: float
    step: float

    @classmethod
    def of(cls, columns: ColumnSet, threads: int | None) -> Self:
        return cls(*columns.by_row(threads), *columns.grid.line)

    def at(self, places: Array | slice) -> tuple[Array, Array]:
        """The ranks and the ratings of some entries."""
        packed = self.packed[places]
        ratings = self.lowest + self.step * (packed >> self.label_bits)
        return packed & (2**self.label_bits - 1), ratings

    def of_user(self, user: int) -> tuple[Array, Array]:
        return self.at(slice(self.indptr[user], self.indptr[user + 1]))

    def of_users(self, users: Array) -> tuple[Array, Array, Array]:
        """For each of their ratings: the user's place in `users`, the rank and the rating."""
        counts = self.indptr[users + 1] - self.indptr[users]
        owners = np.arange(len(users)).repeat(counts)
        firsts = self.indptr[users + 1] - counts.cumsum()
        return owners, *self.at(firsts[owners] + np.arange(len(owners)))


class NewUser(NamedTuple):
    """A user whom the model has not seen. In `user_rows`, the newcomer is user 0."""

    items: Array
    ratings: Array
    user_rows: UserRows

    @classmethod
    def of(cls, history: Any, known: Ratings) -> Self:
        """From a mapping of item to rating, or from items. Unknown items are left out."""
        raw, values = _read_history(history, known)
        places = known.item_ids.find(raw)
        ranks, firsts = np.unique(
            known.columns.popularity_index[places[places != UNKNOWN]], return_index=True
        )
        items = known.columns.by_popularity[ranks]
        user_rows = one_history(known.columns, items, values[places != UNKNOWN][firsts])
        return cls(items, user_rows.of_user(0)[1], user_rows)


def one_history(columns: ColumnSet, items: Array, ratings: Array) -> UserRows:
    """Histories of one user, on a grid of its own."""
    grid, codes = encode(ratings, "ratings", from_zero=False, round_to=DECIMALS)
    ranks, label_bits = columns.popularity_index[items], len(columns).bit_length()
    if label_bits + grid.bits > 63:
        raise ValueError("the ratings in history are too fine for their range: round them")
    packed = (codes.astype(np.int64) << label_bits | ranks)[ranks.argsort()]
    return UserRows(np.array([0, len(ranks)]), np.append(packed, 0), label_bits, *grid.line)


def some_histories(columns: ColumnSet, users: Array, items: Array, ratings: Array) -> UserRows:
    """Of just these cells of `columns`."""
    (lowest, step), label_bits = columns.grid.line, (len(columns) - 1).bit_length()
    users, ranks, ratings = sort_coo(users, columns.popularity_index[items], ratings)
    packed = np.rint((ratings - lowest) / step).astype(np.int64) << label_bits | ranks
    indptr = indptr_of(np.bincount(users, minlength=columns.size))
    return UserRows(indptr, packed, label_bits, lowest, step)


def least_liked(columns: ColumnSet, threads: int | None) -> float:
    """A rating from here up is a like: the middle of the scale, or the median if that is lower."""
    _, packed, label_bits, lowest, step = UserRows.of(columns, threads)
    count, middle = int(columns.indptr[-1]), columns.grid.top / 2

    def count_below(chunk: slice) -> int:
        return int(np.count_nonzero(packed[chunk] < int(middle + 0.5) << label_bits))

    if 2 * sum(run_all(count_below, chunks(count), threads)) >= count:
        middle = min(middle, float(np.median(packed[:count] >> label_bits, overwrite_input=True)))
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
