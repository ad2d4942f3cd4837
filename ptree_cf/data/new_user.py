"""A user who was not in training, as a `history` argument describes them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree.encoding.fixed_point import encode
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import DECIMALS, Ratings, as_ratings
from ptree_cf.data.raw_ids import as_ids
from ptree_cf.data.user_rows import UserRows


class NewUser(NamedTuple):
    """The ratings of a user whom the model has not seen.

    Attributes:
        items: The user's items, as indices into `ratings.items`, from the most popular.
        ratings: The rating of each.
        user_rows: The same as a matrix of one row, for the kernels.
    """

    items: Array
    ratings: Array
    user_rows: UserRows

    @classmethod
    def of(cls, history: Any, known: Ratings) -> Self:
        """Read a history, and leave out its unknown items.

        Args:
            history: A mapping from item to rating, or items, which then get the top rating.
            known: The training ratings.
        """
        ids, values = _read_history(history, known)
        indices, columns = known.item_ids.find(ids), known.columns
        is_known = indices != UNKNOWN
        pop_indices = columns.popularity_index[indices[is_known]]
        pop_indices, firsts = np.unique(pop_indices, return_index=True)
        items = columns.by_popularity[pop_indices]
        rows = single_user_rows(columns, items, values[is_known][firsts])
        return cls(items, rows.of_user(0)[1], rows)


def user_rows_of(columns: ColumnSet, new_user: NewUser | None, threads: int | None) -> UserRows:
    """Return the rows of the users who are asked about: the new user's, or else everyone's."""
    return UserRows.of(columns, threads) if new_user is None else new_user.user_rows


def single_user_rows(columns: ColumnSet, items: Array, ratings: Array) -> UserRows:
    """Return one user's row. It has a scale of its own, as its ratings may be finer than ours."""
    grid, codes = encode(ratings, "ratings", from_zero=False, round_to=DECIMALS)
    pop_indices, label_bits = columns.popularity_index[items], len(columns).bit_length()
    if label_bits + grid.bits > 63:
        raise ValueError("the ratings in history are too fine for their range: round them")
    packed = (codes.astype(np.int64) << label_bits | pop_indices)[pop_indices.argsort()]
    # The spare entry gives the kernels an address to take, even if the row is empty.
    return UserRows(
        np.array([0, len(items)]), np.append(packed, 0), label_bits, *grid.intercept_and_slope
    )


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
    ids = as_ids(items, "item")
    if not isinstance(history, Mapping):
        return ids, np.full(len(ids), highest)
    if known.is_event_log:
        weights = as_ratings(list(history.values()))
        if (weights != weights[:1]).any() or (weights <= 0).any():
            raise ValueError(
                "this model learned from an event log, so it cannot weigh the items of a history "
                "by their values: give a list of the items that the user has"
            )
        return ids, np.full(len(ids), highest)
    values, spread = as_ratings(list(history.values())), highest - lowest
    if spread and (far := (values < lowest - spread) | (values > highest + spread)).any():
        raise ValueError(
            f"history has the rating {values[far][0]}, far off the scale {lowest:g} to {highest:g}"
        )
    return ids, values
