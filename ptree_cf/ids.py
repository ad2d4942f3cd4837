"""The user's own ids, integers or strings, and their places in sorted order."""

from __future__ import annotations

import sys
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree.arrays import Array, as_vector, starts_of
from ptree.tasks import chunks, run_all

if TYPE_CHECKING:
    import polars as pl

    RawIds = Array | pl.Series  # integers in NumPy, strings in Polars

UNKNOWN = -1
_FEW = 256  # ids that a binary search finds sooner than a hash join starts


class Ids:
    """The distinct ids of one role, "user" or "item", sorted."""

    def __init__(self, distinct: RawIds, role: str) -> None:
        self.role = role
        self.type: type = int if isinstance(distinct, np.ndarray) else str
        self._distinct = distinct

    @classmethod
    def of(cls, raw: RawIds, role: str) -> Self:
        """The distinct ids among `raw`, which is not empty."""
        if not isinstance(raw, np.ndarray):
            return cls(raw.unique().sort(), role)
        parts = [raw[chunk] for chunk in chunks(len(raw))]
        ends = np.array(run_all(lambda part: (part.min(), part.max()), parts), np.int64)
        lowest, highest = int(ends.min()), int(ends.max())
        if highest - lowest > 4 * len(raw):
            import polars as pl

            return cls(pl.Series(raw).unique().sort().to_numpy().astype(np.int64), role)
        seen = np.zeros(highest - lowest + 1, bool)
        run_all(lambda part: seen.put(np.subtract(part, lowest, dtype=np.int64), True), parts)
        return cls(np.flatnonzero(seen) + lowest, role)

    def __len__(self) -> int:
        return len(self._distinct)

    @cached_property
    def values(self) -> Array:
        """Read-only: int64, or objects for strings."""
        distinct = self._distinct
        values = distinct.view() if isinstance(distinct, np.ndarray) else distinct.to_numpy()
        values.flags.writeable = False
        return values

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.to_stored().values())

    def take(self, places: Array) -> RawIds:
        distinct = self._distinct
        return (
            distinct.take(places) if isinstance(distinct, np.ndarray) else distinct.gather(places)
        )

    def find(self, raw: RawIds) -> Array:
        """The place of each id, or UNKNOWN."""
        if len(raw) == 0:
            return np.empty(0, np.int32)
        asked = int if isinstance(raw, np.ndarray) else str
        if asked is not self.type:
            raise TypeError(
                f"{self.role} ids are {self.type.__name__} here, "
                f"but {_first(raw)!r} is {asked.__name__}"
            )
        if len(raw) <= _FEW:
            few = np.asarray(raw if asked is int else list(raw), self.values.dtype)
            near = np.minimum(self.values.searchsorted(few), len(self) - 1)
            return np.where(self.values[near] == few, near, UNKNOWN).astype(np.int32)
        if isinstance(raw, np.ndarray) and self._span() <= 4 * len(raw):
            return self._look_up(raw)
        import polars as pl

        known, places = pl.Series(self._distinct), pl.Series(np.arange(len(self), dtype=np.int32))
        found = pl.Series(raw).cast(known.dtype).replace_strict(known, places, default=UNKNOWN)
        return found.to_numpy().astype(np.int32)

    def places(self, ids: Any) -> Array:
        """The places of ids that must all be known."""
        raw = as_ids(ids, self.role)
        places = self.find(raw)
        if (places == UNKNOWN).any():
            raise ValueError(f"unknown {self.role} {_first(raw[int(places.argmin()) :])!r}")
        return places

    def place(self, one_id: Any) -> int:
        return int(self.places([one_id])[0])

    def _span(self) -> int:
        return int(self.values[-1]) - int(self.values[0])

    def _look_up(self, raw: Array) -> Array:
        lowest, size = self.values[0], self._span() + 1
        table = np.full(size + 1, UNKNOWN, np.int32)
        table[self.values - lowest] = np.arange(len(self))
        places = np.empty(len(raw), np.int32)

        def look_up(chunk: slice) -> None:
            # As unsigned, an id below the lowest is also past the end, which is unknown.
            above = np.subtract(raw[chunk], lowest, dtype=np.int64).view(np.uint64)
            table.take(
                np.minimum(above, size, out=above).view(np.int64), out=places[chunk], mode="clip"
            )

        run_all(look_up, chunks(len(raw)))
        return places

    def to_stored(self) -> dict[str, Array]:
        if self.type is int:
            return {f"{self.role}_ids": self.values}
        encoded = [text.encode() for text in self.values]
        return {
            f"{self.role}_starts": starts_of(np.array([len(text) for text in encoded])),
            f"{self.role}_text": np.frombuffer(b"".join(encoded), np.uint8),
        }

    @classmethod
    def from_stored(cls, arrays: dict[str, Array], role: str) -> Self:
        """Takes this role's arrays out of `arrays`."""
        if f"{role}_ids" in arrays:
            self = cls(arrays.pop(f"{role}_ids").astype(np.int64, casting="no", copy=False), role)
        else:
            text, starts = (
                arrays.pop(f"{role}_text").tobytes(),
                arrays.pop(f"{role}_starts").tolist(),
            )
            self = cls(_strings([text[a:b].decode() for a, b in pairwise(starts)]), role)
        if not (self.values[1:] > self.values[:-1]).all():
            raise ValueError(f"the {role} ids are not sorted")
        return self


def is_one_id(ids: Any) -> bool:
    return isinstance(ids, str | bytes) or not hasattr(ids, "__iter__")


def as_ids(ids: Any, role: str) -> RawIds:
    """Ids from a list, an array or a series. One id becomes a list of one."""
    polars = sys.modules.get("polars")
    if polars and isinstance(ids, polars.Series):
        if ids.has_nulls():
            raise ValueError(f"the {role} id in row {ids.is_null().arg_max()} is missing")
        if ids.dtype in (polars.String, polars.Categorical, polars.Enum):
            return ids.cast(polars.String)  # type: ignore[no-any-return]
    if is_one_id(ids):
        ids = [ids]
    if not hasattr(ids, "__array__"):  # NumPy would turn [1, "a"] into text, and [1, True] into 1s
        return _from_objects(list(ids), role)
    array = as_vector(ids, f"{role} ids")
    if array.dtype.kind == "i" or (array.dtype.kind == "u" and array.dtype.itemsize < 8):
        return array
    if array.dtype.kind == "u" and array.max(initial=0) < 2**63:
        return array.astype(np.int64)
    if array.dtype.kind in "mM":
        raise TypeError(f"{role} ids must be integers or strings, not {array.dtype}")
    return _from_objects(array.tolist(), role)


def _from_objects(ids: list[Any], role: str) -> RawIds:
    types = set(map(type, ids))
    if all(issubclass(kind, int | np.integer) and kind is not bool for kind in types):
        try:
            return np.array(ids if types == {int} else list(map(int, ids)), np.int64)
        except OverflowError:
            raise ValueError(f"{role} ids past 63 bits must be given as strings") from None
    if all(issubclass(kind, str) for kind in types):
        return _strings(ids)
    for row, value in enumerate(ids):
        if not isinstance(value, str) and str(value) in ("None", "nan", "<NA>"):
            raise ValueError(f"the {role} id in row {row} is missing")
    names = " and ".join(sorted(kind.__name__ for kind in types))
    raise TypeError(f"{role} ids must be all int or all str, not {names}")


def _strings(ids: list[str]) -> pl.Series:
    import polars as pl

    return pl.Series(ids, dtype=pl.String)


def _first(raw: RawIds) -> Any:
    return raw[:1].item()
