"""What a model that was fitted from shards holds in place of its ratings.

These classes have the few members of `Ratings`, `ColumnSet` and `IdIndex` that lists for a history
read. Asking for any other member is an error, so no call can answer from data that is not there.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, NoReturn, Self

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_size, check_whole, checked_array
from ptree.encoding.fixed_point import Grid
from ptree.sparse.column_stats import PopularityOrder
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.ratings import Ratings, count_rows
from ptree_cf.ranking.likes import Likes

_ID_TYPES = {"int": int, "str": str}


def refuse(what: str = "this", advice: str = "fit a model to Ratings instead") -> NoReturn:
    raise ValueError(
        f"{what} needs the ratings, and a model that was fitted from shards holds none: {advice}"
    )


def refuse_users() -> NoReturn:
    raise ValueError(
        "this model was fitted from shards, so it knows no user by id: give the user's items as a "
        "history, without the id, or write every user's list from the shards"
    )


class _Partial:
    """A stand-in, whose missing members explain why they are missing."""

    def _refuse(self) -> NoReturn:
        refuse()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Python and NumPy probe for such names.
            raise AttributeError(name)
        self._refuse()


class _NoUsers(_Partial):
    """It labels the lists of histories, and finds nobody."""

    def __init__(self, kind: type) -> None:
        nobody = IdIndex(np.zeros(0, object if kind is str else np.int64), "user")
        self.type, self.role = nobody.type, nobody.role
        self.wrap, self.repeated = nobody.wrap, nobody.repeated

    def _refuse(self) -> NoReturn:
        refuse_users()

    def __len__(self) -> int:
        refuse_users()

    def find_one(self, one_id: Any) -> int:
        return UNKNOWN if one_id is None else refuse_users()


@dataclass(eq=False)
class ItemCounts(PopularityOrder, _Partial):
    """The number of each item's raters, the number of users (`size`), and the scale."""

    counts: Array
    size: int
    grid: Grid

    def __post_init__(self) -> None:
        self._ascending = np.sort(self.counts)

    def __len__(self) -> int:
        return len(self.counts)

    def count_with(self, values: float) -> int:
        return len(self) - int(self._ascending.searchsorted(values))


class RatingsOutline(_Partial):
    """The items, their counts and the scale of some ratings. It has nothing about any one user."""

    def __init__(
        self,
        item_ids: IdIndex,
        columns: ItemCounts,
        user_type: type,
        is_event_log: bool,
        n_events: int,
        like_threshold: float,
    ) -> None:
        self.item_ids, self.items, self.columns = item_ids, item_ids.values, columns
        self.user_ids, self.id_types = _NoUsers(user_type), (user_type, item_ids.type)
        self.is_event_log, self.n_events = is_event_log, n_events
        self.scale, self.like_threshold = columns.grid.value_range, like_threshold

    def __len__(self) -> int:
        return int(self.columns.counts.sum())

    def __repr__(self) -> str:
        counts = count_rows(self) | {"users": self.columns.size, "items": len(self.items)}
        return f"RatingsOutline({', '.join(f'{count:,} {noun}' for noun, count in counts.items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_stored, self.to_stored()

    @property
    def users(self) -> Array:
        refuse_users()

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        metadata = {
            "size": self.columns.size,
            "grid": asdict(self.columns.grid),
            "purchase_log": self.is_event_log,
            "user_type": self.user_ids.type.__name__,
            "events": self.n_events,
            "like_threshold": self.like_threshold,
        }
        return metadata, {"counts": self.columns.counts} | self.item_ids.to_stored()

    @classmethod
    def from_stored(cls, metadata: dict[str, Any], arrays: dict[str, Array]) -> Self:
        item_ids = IdIndex.from_stored(dict(arrays), "item")
        counts = checked_array(arrays["counts"], np.int64, (len(item_ids),))
        size, grid = check_size(metadata["size"]), Grid.checked(metadata["grid"])
        if not 1 <= counts.min() <= counts.max() <= size:
            raise ValueError("the items' counts do not match the users")
        threshold, (lowest, highest) = float(metadata["like_threshold"]), grid.value_range
        if not lowest - 1 <= threshold <= highest:  # It may be a little below the lowest rating.
            raise ValueError("the threshold of a like is off the scale")
        return cls(
            item_ids,
            ItemCounts(counts, size, grid),
            _ID_TYPES[metadata["user_type"]],
            bool(metadata["purchase_log"]),
            check_whole(metadata["events"], "events", int(counts.sum())),
            threshold,
        )


def is_outline(ratings: object) -> bool:
    return isinstance(ratings, RatingsOutline)


def likes_of(ratings: Ratings, threads: int | None) -> Likes:
    """Return what counts as a like. An outline has the threshold that its ratings gave."""
    likes = Likes(ratings.columns, threads)
    outline: object = ratings
    if isinstance(outline, RatingsOutline):
        likes.threshold = outline.like_threshold
    return likes
