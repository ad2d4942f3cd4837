"""Mapping the caller's ids, which are integers or strings, to their indices in sorted order.

Looking ids up avoids Polars, whose thread pool hangs in a forked process.
"""

from __future__ import annotations

import sys
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ptree._util.arrays import Array
from ptree._util.factorize import SLOTS_PER_INTEGER, factorize_integers, factorize_strings
from ptree.parallel.chunking import CHUNK, chunks
from ptree.parallel.fork import has_polars_threads
from ptree.parallel.threads import run_all
from ptree.storage.strings import pack_texts, unpack_texts
from ptree_cf.data.raw_ids import as_ids, batches, factorize_texts, is_one_id

if TYPE_CHECKING:
    import polars as pl

UNKNOWN = -1  # the index of an id that is not in the data
_FEW_STRINGS = 100  # up to this many strings, converting each is quicker than a gather in Polars
_ARROW_STRINGS = "str", "string", "string[pyarrow]", "large_string[pyarrow]"  # types of pandas


class IdIndex:
    """The distinct ids of one role, "user" or "item".

    `values` is sorted, and holds int64 or Python strings. An argument named `raw` is an array of
    ids that has been through `as_ids`.
    """

    def __init__(self, values: Array, role: str) -> None:
        self.values, self.role = values.view(), role
        self.values.flags.writeable = False
        self.type = _type_of(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return IdIndex, (self.values, self.role)

    @classmethod
    def encode(cls, ids: Any, role: str) -> tuple[Self, Array]:
        """The distinct ids among `ids`, and the index of each of `ids` among them."""
        if factorized := _factorize_text(ids):
            return cls(factorized[0], role), factorized[1]
        raw = as_ids(ids, role)
        if len(raw) == 0:
            return cls(np.array([], object), role), np.empty(0, np.int32)
        values, indices = factorize_texts(raw) if _type_of(raw) is str else factorize_integers(raw)
        return cls(values, role), indices

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.to_stored().values())

    def subset(self, indices: Array) -> IdIndex:
        return IdIndex(self.values[indices], self.role)

    def union(self, other: IdIndex) -> IdIndex:
        new = other.values[self.find(other.values) == UNKNOWN] if len(self) else other.values
        return IdIndex(np.insert(self.values, self.values.searchsorted(new), new), self.role)

    def series(self, indices: Array, name: str = "", repeats: Array | None = None) -> pl.Series:
        """The ids at `indices`, each once or `repeats` times, as a column for a Polars frame."""
        if repeats is not None:
            if self.type is int:
                return ids_as_series(self.values[indices].repeat(repeats), name)
            indices = indices.repeat(repeats)
        if self.type is int and len(indices) > CHUNK:
            ids = np.empty(len(indices), self.values.dtype)
            # By default, `take` writes to a buffer first.
            parts = chunks(len(ids), CHUNK // 4)
            run_all(lambda at: self.values.take(indices[at], out=ids[at], mode="wrap"), parts)
            return ids_as_series(ids, name)
        if self.type is int or len(indices) <= _FEW_STRINGS:
            return ids_as_series(self.values[indices], name)
        return self._series.gather(indices).alias(name)

    def wrap(self, raw: Array) -> IdIndex:
        """Wrap a caller's unsorted ids for `series`. An empty input takes this index's id type."""
        return IdIndex(raw, self.role) if len(raw) else self

    def repeated(self, raw: Array | None, index: int, count: int) -> pl.Series:
        """A series named for the role, with one id `count` times, or nulls if `raw` is None.

        The id is the one at `index`, or the one in `raw` if `index` is UNKNOWN.
        """
        if raw is None:
            return self._null.new_from_index(0, count)
        if index == UNKNOWN:
            return ids_as_series(raw.repeat(count), self.role)
        return self._series.new_from_index(index, count)

    def distinct(self, ids: Any) -> tuple[Array, Array]:
        """The distinct `ids` in order of first appearance, and the index of each or UNKNOWN."""
        if self.type is int and type(ids) is int and abs(ids) < 2**63:
            raw = np.array([ids])
        else:
            raw = as_ids(ids, self.role)
        if len(raw) > 1:
            raw = raw[np.sort(np.unique(raw, return_index=True)[1])]
        return raw, self.find(raw)

    def find(self, raw: Array) -> Array:
        """The index of each id, or UNKNOWN."""
        indices = np.empty(len(raw), np.int32)
        if len(raw) == 0:
            return indices
        if _type_of(raw) is not self.type:
            raise TypeError(
                f"{self.role} ids are {self.type.__name__} here, "
                f"but {raw.item(0)!r} is {_type_of(raw).__name__}"
            )
        if self.type is str:
            for batch, out in zip(batches(raw), batches(indices), strict=True):
                out[:] = np.fromiter(map(self._by_text.get, batch, repeat(UNKNOWN)), np.int32)
            return indices
        if len(raw) == 1:
            indices[0] = self.find_one(raw.item())
            return indices
        span = int(self.values[-1]) - int(self.values[0])
        search = self._by_table() if span <= SLOTS_PER_INTEGER * len(raw) else self._by_bisection
        run_all(lambda chunk: search(raw[chunk], indices[chunk]), chunks(len(raw)))
        return indices

    def find_one(self, one_id: Any) -> int:
        """The index of one plain int or str, without NumPy's overhead. Anything else is UNKNOWN."""
        if type(one_id) is str and self.type is str:
            return self._by_text.get(one_id, UNKNOWN)
        if type(one_id) is not int or self.type is not int or not (numbers := self._numbers):
            return UNKNOWN
        at: int = one_id - numbers[0]
        if 0 <= at < len(numbers) and numbers[at] == one_id:
            return at  # Ids often run without a gap.
        at = bisect_left(numbers, one_id)
        return at if at < len(numbers) and numbers[at] == one_id else UNKNOWN

    def indices(self, ids: Any) -> Array:
        """The indices of one id or several. An unknown id is an error."""
        if (index := self.find_one(ids)) != UNKNOWN:
            return np.array([index], np.int32)
        raw = as_ids(ids, self.role)
        indices = self.find(raw)
        if (indices == UNKNOWN).any():
            raise ValueError(f"unknown {self.role} {raw.item(indices.argmin())!r}")
        return indices

    def known_indices(self, ids: Any) -> Array:
        """The indices of the known ids in a batch. It is an error if all of them are unknown."""
        if is_one_id(ids):
            return self.indices(ids)
        raw = as_ids(ids, self.role)
        indices = self.find(raw)
        known: Array = indices[indices != UNKNOWN]
        return known if len(known) else self.indices(raw)

    def index(self, one_id: Any) -> int:
        return int(self.indices([one_id])[0])

    @cached_property
    def _numbers(self) -> Any:
        """The ids as a memoryview, whose elements `bisect` reads faster than an array's."""
        return np.require(self.values, np.int64, ["C", "A"]).data

    @cached_property
    def _null(self) -> pl.Series:
        import polars as pl

        return pl.Series(self.role, [None], pl.String if self.type is str else pl.Int64)

    @cached_property
    def _series(self) -> pl.Series:
        return ids_as_series(self.values, self.role)

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {text: index for index, text in enumerate(self.values)}

    def _by_table(self) -> Callable[[Array, Array], None]:
        lowest = self.values[0]
        table = np.full(self.values[-1] - lowest + 2, UNKNOWN, np.int32)
        table[self.values - lowest] = np.arange(len(self))

        def search(raw: Array, out: Array) -> None:
            # As unsigned, an id below the lowest wraps past the end. The last slot is UNKNOWN.
            above = np.subtract(raw, lowest, dtype=np.int64).view(np.uint64)
            np.minimum(above, len(table) - 1, out=above)
            table.take(above.view(np.int64), out=out, mode="clip")

        return search

    def _by_bisection(self, raw: Array, out: Array) -> None:
        order = raw.argsort()  # sorted ids are found with far fewer cache misses
        ascending = raw[order]
        near = np.minimum(self.values.searchsorted(ascending), len(self) - 1)
        out[order] = np.where(self.values[near] == ascending, near, UNKNOWN)

    def to_stored(self) -> dict[str, Array]:
        if self.type is int:
            return {f"{self.role}_ids": self.values}
        offsets, text = pack_texts(self.values)
        return {f"{self.role}_starts": offsets, f"{self.role}_text": text}

    @classmethod
    def from_stored(cls, arrays: dict[str, Array], role: str) -> Self:
        """Make the index from arrays read from a file, and remove those from `arrays`."""
        if f"{role}_ids" in arrays:
            values = arrays.pop(f"{role}_ids").astype(np.int64, casting="no", copy=False)
        else:
            values = unpack_texts(arrays.pop(f"{role}_starts"), arrays.pop(f"{role}_text"))
        if not (values[1:] > values[:-1]).all():
            raise ValueError(f"the {role} ids are not sorted")
        return cls(values, role)


def ids_as_series(raw: Array, name: str = "") -> pl.Series:
    import polars as pl

    if _type_of(raw) is str:
        return pl.Series(name, raw.tolist(), dtype=pl.String)
    return pl.Series(name, raw.astype(np.int64, copy=False))


def _type_of(raw: Array) -> type:
    return str if raw.dtype == object else int


def _factorize_text(ids: Any) -> tuple[Array, Array] | None:
    """The sorted distinct strings of a series with no nulls, and each row's index among them.

    This is far quicker than making a Python string for every row. For any other input, the result
    is None.
    """
    pl, pd = sys.modules.get("polars"), sys.modules.get("pandas")
    if pl and isinstance(ids, pl.Series) and ids.dtype in (pl.String, pl.Categorical, pl.Enum):
        if len(ids) and not ids.has_nulls() and (ids.dtype == pl.String or has_polars_threads()):
            return factorize_strings(ids.cast(pl.String))
    elif pd and isinstance(ids, pd.Series) and ids.dtype.kind in "OU" and len(ids):
        if getattr(ids.dtype, "storage", None) == "pyarrow" and str(ids.dtype) in _ARROW_STRINGS:
            strings = ids.array.__arrow_array__()
            if not strings.null_count and hasattr(strings, "__arrow_c_stream__"):
                return factorize_strings(strings)
        codes, distinct = ids.factorize()
        texts = distinct.to_numpy(object)
        if (codes >= 0).all() and set(map(type, texts)) == {str}:
            values, indices = factorize_texts(texts)
            return values, indices[codes]
    return None
