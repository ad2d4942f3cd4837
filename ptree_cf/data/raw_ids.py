"""Checking the ids that a caller gives, and converting them to an array of integers or strings.

Python sees Ctrl-C only between calls, so long lists of objects are taken a batch at a time.
"""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import count
from typing import Any

import numpy as np

from ptree._util.arrays import Array, as_vector, is_missing

_BATCH = 1 << 16


def batches(values: Any) -> Iterator[Any]:
    """Cut a list or an array into slices that one call gets through in a moment."""
    return (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))


def is_one_id(ids: Any) -> bool:
    is_scalar = getattr(ids, "ndim", None) == 0 or not hasattr(ids, "__iter__")
    return is_scalar or isinstance(ids, str | bytes)


def as_ids(ids: Any, role: str) -> Array:
    """One id, or a list, array or series of them, as an array of integers or of Python strings.

    A float that is a whole number stands for that integer, since pandas makes floats of any column
    of integers that has a gap.
    """
    if hasattr(type(ids), "columns"):
        raise TypeError(f"{role} ids must be one column, not a whole {type(ids).__name__}")
    if is_one_id(ids):
        ids = ids.reshape(1) if isinstance(ids, np.ndarray) else [ids]
    if isinstance(ids, Mapping):
        raise TypeError(f"{role} ids must be a list, not a mapping, whose values would be ignored")
    if isinstance(ids, set | frozenset):
        raise TypeError(f"{role} ids must be in an order, which a set does not have")
    if not hasattr(ids, "__array__"):  # NumPy would turn [1, "a"] into text, and [1, True] into 1s
        return _from_objects(ids if isinstance(ids, list) else list(ids), role)
    if hasattr(ids, "has_nulls") and "Int128" in str(ids.dtype):  # NumPy has no such type
        return _from_objects(ids.to_list(), role)
    array = as_vector(ids, f"{role} ids")
    if array.dtype.kind == "i" or (array.dtype.kind == "u" and array.dtype.itemsize < 8):
        return array
    if array.dtype.kind == "u" and array.max(initial=0) < 2**63:
        return array.astype(np.int64)
    if array.dtype.kind == "f":
        return _from_floats(array, role)
    if array.dtype.kind in "mM":
        raise TypeError(f"{role} ids must be integers or strings, not {array.dtype}")
    return _from_objects([each for batch in batches(array) for each in batch.tolist()], role)


def factorize_texts(raw: Array) -> tuple[Array, Array]:
    """The distinct strings of an array, sorted, and the index of each element among them."""
    seen: dict[str, int] = {}
    rows = count()
    first_rows = np.concatenate(
        [np.fromiter(map(seen.setdefault, batch, rows), np.int64) for batch in batches(raw)]
    )
    distinct = np.flatnonzero(first_rows == np.arange(len(raw)))
    ascending = distinct[_sorted_order(raw[distinct])]
    indices = np.empty(len(raw), np.int32)
    indices[ascending] = np.arange(len(ascending))
    return np.concatenate([raw[batch] for batch in batches(ascending)]), indices[first_rows]


def _sorted_order(texts: Array) -> Array:
    """One sort of many strings would take seconds, so they are dealt into ranges, sorted apart."""
    bounds = np.array(sorted(texts[_BATCH // 2 :: _BATCH // 2]), object)
    ranges = np.concatenate([bounds.searchsorted(batch) for batch in batches(texts)])
    order = ranges.astype(np.min_scalar_type(len(bounds))).argsort(kind="stable")
    for part in np.split(order, np.bincount(ranges).cumsum()[:-1]):
        part[:] = part[sorted(range(len(part)), key=texts[part].tolist().__getitem__)]
    return order


def _from_floats(ids: Array, role: str) -> Array:
    if np.isnan(ids).any():
        raise ValueError(f"the {role} id in row {np.isnan(ids).argmax()} is missing")
    if (is_fraction := (ids != np.rint(ids)) | np.isinf(ids)).any():
        raise TypeError(
            f"{role} ids must be all int or all str, not floats such as {ids[is_fraction][0]}"
        )
    if (is_rounded := np.abs(ids) >= 2.0 ** (np.finfo(ids.dtype).nmant + 1)).any():
        raise ValueError(
            f"the {role} id {ids[is_rounded][0]} is too large for a {ids.dtype} to tell it from "
            "the next: load the ids as integers or strings"
        )
    return ids.astype(np.int64)


def _from_objects(ids: list[Any], role: str) -> Array:
    types = {kind for batch in batches(ids) for kind in set(map(type, batch))}
    if all(issubclass(kind, int | np.integer) and kind is not bool for kind in types):
        try:
            return _as_array(ids if types == {int} else [int(each) for each in ids], np.int64)
        except OverflowError:
            raise ValueError(f"{role} ids past 63 bits must be given as strings") from None
    if all(issubclass(kind, str) for kind in types):
        return _as_array(ids if types == {str} else [str.__str__(each) for each in ids], object)
    if any(hasattr(kind, "as_py") for kind in types):  # the elements of a PyArrow array
        return _from_objects([getattr(each, "as_py", lambda x=each: x)() for each in ids], role)
    for row, value in enumerate(ids):
        if is_missing(value):
            raise ValueError(f"the {role} id in row {row} is missing")
    if len(types) == 1 and isinstance(ids[0], float | np.floating):
        return _from_floats(np.array(ids), role)
    numbers = int, float, Decimal, np.integer, np.floating
    if all(issubclass(kind, numbers) and kind is not bool for kind in types):
        _from_floats(
            np.array([each for each in ids if isinstance(each, float | np.floating)]), role
        )
        if all(each == int(each) for each in ids):
            return _from_objects([int(each) for each in ids], role)
    names = " and ".join(sorted(kind.__name__ for kind in types))
    raise TypeError(f"{role} ids must be all int or all str, not {names}")


def _as_array(objects: list[Any], dtype: type) -> Array:
    if len(objects) <= _BATCH:
        return np.array(objects, dtype)
    return np.concatenate([np.array(batch, dtype) for batch in batches(objects)])


def from_arrow(data: Any) -> Any:
    """Convert a PyArrow array or table to Polars. Anything else is returned as it is."""
    if not type(data).__module__.startswith("pyarrow"):
        return data
    from ptree.readers.lazy import pl

    return pl.DataFrame(data) if hasattr(data, "column_names") else pl.Series(data)
