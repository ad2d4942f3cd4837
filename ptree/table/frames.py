"""Taking columns from other libraries' frames, and handing values to Polars."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree.encoding.encodings import Categories
from ptree.encoding.fixed_point import EXACT_IN_FLOAT
from ptree.parallel.fork import check_polars_threads, has_polars_threads

if TYPE_CHECKING:
    import polars as pl

_FEW_LABELS = 1 << 16  # this many are converted to a series in a few milliseconds
_label_series: dict[int, pl.Series] = {}  # by the id of a coding, for as long as it lives


def polars_series(values: Array | list[Any]) -> pl.Series:
    """Convert values to a Polars series.

    An array of objects is taken to be text. Polars has fewer units of time than NumPy, so times
    that are not in days or nanoseconds become microseconds.
    """
    import polars as pl

    if isinstance(values, list):
        times = (each for each in values if isinstance(each, np.datetime64 | np.timedelta64))
        if (first := next(times, None)) is None:
            return pl.Series(values, strict=False)
        values = np.array(values, first.dtype)
    if values.dtype == object:
        return pl.Series(values.tolist(), dtype=pl.String)
    if values.dtype.kind in "Mm" and values.dtype not in ("M8[D]", "M8[ns]", "m8[ns]"):
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(values)


def with_nulls(values: Array | pl.Series, is_null: Array | None = None) -> pl.Series:
    """Return numbers or a series as a series that is null where `is_null`."""
    import polars as pl

    series = values if isinstance(values, pl.Series) else pl.Series(values)
    if is_null is None or not is_null.any():
        return series
    if not has_polars_threads():  # slower, but sure not to wait for them
        return series.scatter(np.flatnonzero(is_null), None)
    return series.set(pl.Series(is_null), None)


def frame_of(columns: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Make a frame from a list, which is twice as quick, unless that would rename a column."""
    import polars as pl

    return pl.DataFrame(columns if "" in columns else [s.alias(n) for n, s in columns.items()])


def label_series(coding: Categories, codes: Array, is_null: Array | None = None) -> pl.Series:
    """Return the labels of `codes`. They are converted to Polars once for each coding."""
    import polars as pl

    labels = coding.labels
    if not len(labels):  # every row is missing
        return polars_series(np.full(len(codes), None, labels.dtype))
    is_worth_converting = id(coding) in _label_series or len(labels) <= max(len(codes), _FEW_LABELS)
    if not (is_worth_converting and has_polars_threads()):
        return with_nulls(polars_series(labels[codes]), is_null)
    if id(coding) not in _label_series:
        _label_series[id(coding)] = polars_series(np.append(labels, np.array(None, labels.dtype)))
        weakref.finalize(coding, _label_series.pop, id(coding), None)
    indices = codes.astype(np.uint32, copy=False)
    if is_null is not None:
        indices = np.where(is_null, np.uint32(len(labels)), indices)
    return _label_series[id(coding)][pl.Series(indices)]  # `gather` would start a whole query


def as_matrix(columns: list[Array]) -> Array:
    """Put columns side by side. They become objects unless one type holds them all exactly."""
    kinds = {each.dtype.kind for each in columns}
    integers = (each for each in columns if each.dtype.kind in "iu")
    is_large = any(np.abs(each, dtype=float).max(initial=0) >= EXACT_IN_FLOAT for each in integers)
    is_masked = any(map(np.ma.isMaskedArray, columns))
    if not is_masked and (len(kinds) == 1 or (kinds <= set("biuf") and not is_large)):
        return np.column_stack(columns)
    matrix = np.empty((len(columns[0]), len(columns)), object)
    for at, each in enumerate(columns):
        matrix[:, at] = list(each) if each.dtype.kind in "Mm" else each.tolist()
    return matrix


def named_values(source: Any) -> list[tuple[Any, Any]]:
    """Split a source into (name, values) pairs, without importing pandas or Polars."""
    if hasattr(type(source), "collect"):
        raise TypeError("this frame is lazy: call collect() on it first")
    if hasattr(source, "get_columns"):
        return [(series.name, series) for series in source.get_columns()]
    if hasattr(type(source), "column_names") and hasattr(type(source), "columns"):  # PyArrow
        return list(zip(source.column_names, source.columns, strict=True))
    if isinstance(source, Mapping) or (
        hasattr(type(source), "items") and hasattr(source, "columns")
    ):
        return list(source.items())
    if isinstance(source, np.ndarray) and source.dtype.names:
        return [(name, source[name]) for name in source.dtype.names]
    if isinstance(source, np.ndarray) and source.ndim == 2:
        return list(enumerate(source.T))
    if hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__"):
        import polars as pl

        check_polars_threads()
        return named_values(pl.DataFrame(source))
    raise TypeError(
        "a Table takes a mapping of names to columns, a pandas, Polars or Arrow frame, a 2-D "
        f"or structured array, or a path; not {type(source).__name__}"
    )
