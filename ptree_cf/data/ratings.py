"""Ratings: ids, and one column of P-trees for each item."""

from __future__ import annotations

import copy
import operator
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Protocol, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from ptree import Column, ColumnSet, count_all
from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.encoding.coerce import as_numbers
from ptree.encoding.fixed_point import encode
from ptree.parallel.chunking import CHUNK, balanced_chunks
from ptree.parallel.threads import interruptible, run_all
from ptree.readers.column_roles import match_columns
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree_cf._validation import check_choice
from ptree_cf.data.deduplicate import Duplicates, settle, sort_coo
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.timestamps import as_days, as_times, from_days

if TYPE_CHECKING:
    import polars as pl

DECIMALS = 6
_BUILDING_BYTES = 24  # a rating, beside the input


class Catalog(Protocol):
    """What `predict` needs to know of a model's ratings."""

    user_ids: IdIndex
    item_ids: IdIndex
    is_purchase_log: bool

    @property
    def scale(self) -> tuple[float, float]: ...


class Ratings:
    """Who gave what to which item. Without `values`, it is a purchase log.

    Ids are integers or strings. Values are kept exactly, to six decimals. If a pair is given
    twice with different values, the latest in `times` wins; `duplicates` ("first", "last" or
    "mean") settles what the times do not.
    """

    user_ids: IdIndex
    item_ids: IdIndex
    columns: ColumnSet
    times: Array | None
    is_purchase_log: bool

    def __init__(
        self,
        users: ArrayLike,
        items: ArrayLike,
        values: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
        duplicates: Duplicates | None = None,
    ) -> None:
        check_choice(duplicates, "duplicates", (None, *get_args(Duplicates)))
        count = operator.length_hint(users)
        check_free_memory(_BUILDING_BYTES * count, f"{count:,} ratings")
        interruptible(count, self._build, users, items, values, times, duplicates)

    def _build(
        self, users: Any, items: Any, values: Any, times: Any, duplicates: Duplicates | None
    ) -> None:
        self.user_ids, rows = IdIndex.encode(users, "user")
        self.item_ids, columns = IdIndex.encode(items, "item")
        self.is_purchase_log = values is None
        ratings = np.ones(len(rows), np.uint8) if values is None else as_ratings(values)
        days = as_days(times)
        when = [] if times is None else [as_times(times) if days is None else days]
        _check_lengths(rows, columns, ratings, *when)

        columns, rows, ratings, *when = sort_coo(columns, rows, ratings, *when)
        self.times = when[0] if when else None
        repeats = np.append(False, (rows[1:] == rows[:-1]) & (columns[1:] == columns[:-1]))
        if repeats.any():
            grid, codes = encode(ratings, "ratings", from_zero=False, round_to=DECIMALS)

            def name_cell(at: int) -> str:
                user, item = self.users.item(rows[at]), self.items.item(columns[at])
                return f"user {user!r} gave item {item!r}"

            ratings, self.times = settle(
                repeats, grid.values(codes), self.times, duplicates, name_cell
            )
            columns, rows = columns[~repeats], rows[~repeats]
        starts = columns.searchsorted(np.arange(len(self.item_ids) + 1, dtype=columns.dtype))
        self.columns = ColumnSet(
            starts, rows.view(np.uint32), ratings, len(self.user_ids), DECIMALS
        )
        if days is not None and self.times is not None:
            del columns, rows, ratings, repeats
            self.times = from_days(self.times)

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        user: Hashable = None,
        item: Hashable = None,
        rating: Hashable = None,
        time: Hashable = None,
        duplicates: Duplicates | None = None,
    ) -> Self:
        """From a pandas or Polars frame.

        A column that is not named is found by its usual names. `rating=False` makes a purchase
        log, and `time=False` leaves the times out.
        """
        if hasattr(type(frame), "collect"):
            raise TypeError("this frame is lazy: call collect() on it first")
        if not hasattr(frame, "columns"):
            raise TypeError(f"expected a pandas or Polars frame, not {type(frame).__name__}")
        labels = list(frame.columns)
        names = [str(label) for label in labels]
        given = {"user": user, "item": item, "rating": rating, "time": time}
        chosen = {
            role: False if label is False else str(label)
            for role, label in given.items()
            if label is not None
        }
        roles = match_columns(names, **chosen)
        found = {role: frame[labels[names.index(name)]] for role, name in roles.items()}
        return cls(
            found["user"],
            found["item"],
            found.get("rating"),
            times=found.get("time"),
            duplicates=duplicates,
        )

    @classmethod
    def from_sparse(cls, matrix: Any, *, duplicates: Duplicates | None = None) -> Self:
        """From a SciPy matrix of users by items. Ids are positions, and a stored 0 is a rating."""
        from scipy import sparse

        if not sparse.issparse(matrix) or matrix.ndim != 2:
            raise TypeError(f"expected a 2-D SciPy sparse matrix, not {type(matrix).__name__}")
        if matrix.format in ("bsr", "dia"):
            raise TypeError(
                f"a {matrix.format} matrix pads with zeros, which would be taken for ratings: "
                "convert it to CSR and call eliminate_zeros()"
            )
        cells = matrix.tocoo()
        return cls(cells.row, cells.col, cells.data, duplicates=duplicates)

    @classmethod
    def from_indices(
        cls,
        user_ids: IdIndex,
        item_ids: IdIndex,
        users: Array,
        items: Array,
        values: Array | None,
        times: Array | None = None,
    ) -> Self:
        """From places among these ids, of which it keeps those in use. Later rows win."""
        self = cls(users, items, values, times=times, duplicates="last")
        self.user_ids, self.item_ids = user_ids.subset(self.users), item_ids.subset(self.items)
        return self

    def __len__(self) -> int:
        return int(self.columns.indptr[-1])

    def __repr__(self) -> str:
        kind = "purchases" if self.is_purchase_log else "ratings"
        return (
            f"Ratings({len(self):,} {kind}, {len(self.users):,} users, {len(self.items):,} items)"
        )

    @property
    def users(self) -> Array:
        """The user ids, sorted."""
        return self.user_ids.values

    @property
    def items(self) -> Array:
        """The item ids, sorted."""
        return self.item_ids.values

    @property
    def id_types(self) -> tuple[type, type]:
        """`int` or `str`, for users and for items."""
        return self.user_ids.type, self.item_ids.type

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        return self.columns.grid.ends

    @property
    def has_dates(self) -> bool | None:
        """Whether the times are dates or numbers, if there are any."""
        return None if self.times is None else self.times.dtype.kind == "M"

    @property
    def nbytes(self) -> int:
        """The bytes of the trees and the ids. Times are apart."""
        return self.columns.nbytes + self.user_ids.nbytes + self.item_ids.nbytes

    def item(self, item: int | str) -> Column:
        """An item's ratings, over `users`."""
        return self.columns[self.item_ids.index(item)]

    def user(self, user: int | str) -> Column:
        """A user's ratings, over `items`. The first call builds an index by user."""
        return self.columns.row(self.user_ids.index(user))

    def co_support(self, i: int | str, j: int | str) -> int:
        """The number of users who rated both items."""
        return count_all(*(self.columns.present(self.item_ids.index(item)) for item in (i, j)))

    def to_coo(self) -> tuple[Array, Array, Array]:
        """For each rating, by item and then user: its places in `users` and `items`, and value."""
        rows, values = interruptible(len(self), self.columns.entries)
        items = np.arange(len(self.columns), dtype=np.int32).repeat(self.columns.counts)
        return rows.view(np.int32), items, values

    def values_at(self, users: Array, items: Array) -> Array:
        """The ratings at these places, or NaN."""
        at = self.positions(users, items)
        return np.where(
            at == UNKNOWN, np.nan, self.columns.grid.values(self.columns.codes()[1][at])
        )

    def positions(self, users: Array, items: Array) -> Array:
        """Where the ratings at these places are among `cells`, or UNKNOWN."""
        columns, size = self.columns, np.int64(len(self.users))
        asked = np.where(users == UNKNOWN, UNKNOWN, items * size + users)
        order, found = asked.argsort(), np.full(len(asked), UNKNOWN, np.int64)
        rising = asked[order]

        def search(part: slice) -> None:
            own = slice(*rising.searchsorted([part.start * size, part.stop * size]))
            if own.start < own.stop:
                cells = (np.arange(part.start, part.stop) * size).repeat(columns.counts[part])
                cells += columns.codes(part)[0]
                at = cells.searchsorted(rising[own]).clip(max=len(cells) - 1)
                is_there = cells[at] == rising[own]
                found[order[own][is_there]] = columns.indptr[part.start] + at[is_there]

        run_all(search, balanced_chunks(columns.counts, CHUNK))
        return found

    def partition(self, kept: Array, held: Array) -> tuple[Ratings, Ratings]:
        """The ratings that each mask marks. The masks are in the order of `cells`."""
        if not kept.any() or not held.any():
            side = "test on" if kept.any() else "train on"
            raise ValueError(f"this split of {len(self):,} ratings leaves none to {side}")

        def select(chosen: Array) -> Ratings:
            part = copy.copy(self)
            part.columns, users, items = self.columns.compacted(chosen)
            part.user_ids, part.item_ids = self.user_ids.subset(users), self.item_ids.subset(items)
            part.times = None if self.times is None else self.times[chosen]
            return part

        return interruptible(len(self), lambda: (select(kept), select(held)))

    def to_frame(self) -> pl.DataFrame:
        """Columns user, item, and rating and time if there are any; sorted by item, then user."""
        import polars as pl

        users, items, values = self.to_coo()
        table: dict[str, Any] = {
            "user": self.user_ids.series(users),
            "item": self.item_ids.series(items),
        }
        if not self.is_purchase_log:
            table["rating"] = values.astype(np.float64, copy=False)
        if self.times is not None:
            table["time"] = self.times
        return interruptible(len(self), pl.DataFrame, table)

    def save(self, path: PathLike) -> None:
        """Write one file, which `ptree_cf.load` maps into memory."""
        container.write(path, "ratings", *self.to_stored())

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        metadata, arrays = self.columns.to_stored()
        arrays |= self.user_ids.to_stored() | self.item_ids.to_stored()
        if self.times is not None:
            arrays["times"] = self.times
        return {**metadata, "purchase_log": self.is_purchase_log}, arrays

    @classmethod
    def from_stored(cls, metadata: dict[str, Any], arrays: dict[str, Array]) -> Self:
        """Ratings over arrays from outside, which are checked and not copied."""
        self = cls.__new__(cls)
        self.user_ids = IdIndex.from_stored(arrays, "user")
        self.item_ids = IdIndex.from_stored(arrays, "item")
        self.times = as_times(arrays.pop("times")) if "times" in arrays else None
        self.columns = columns = ColumnSet.from_stored(metadata, arrays)
        self.is_purchase_log = bool(metadata["purchase_log"])
        if (len(self.users), len(self.items)) != (columns.size, len(columns)):
            raise ValueError("the ids do not match the trees")
        if not len(columns) or not columns.counts.all() or not columns.row_counts().all():
            raise ValueError("an id has no ratings")
        if self.times is not None and len(self.times) != len(self):
            raise ValueError("the times do not match the ratings")
        return self


def check_ratings(ratings: Any) -> None:
    if not isinstance(ratings, Ratings):
        raise TypeError(
            f"expected Ratings, not {type(ratings).__name__}: make them with Ratings(...), "
            "Ratings.from_frame, Ratings.from_sparse or read_ratings"
        )


def as_ratings(values: ArrayLike) -> Array:
    ratings, missing = as_numbers(values, "ratings")
    if missing is not None:
        raise ValueError(f"the rating in row {missing.argmax()} is NaN or missing")
    if ratings.dtype.kind == "f" and np.isinf(ratings).any():
        raise ValueError(f"the rating in row {np.isinf(ratings).argmax()} is infinite")
    return ratings


def _check_lengths(*arrays: Any) -> None:
    if len(set(map(len, arrays))) > 1:
        names = "users", "items", "ratings", "times"
        counts = ", ".join(
            f"{len(array)} {name}" for array, name in zip(arrays, names, strict=False)
        )
        raise ValueError(f"arrays of unequal length: {counts}")
    if len(arrays[0]) == 0:
        raise ValueError("no ratings: the input has no rows")
