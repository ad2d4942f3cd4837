"""The times of ratings: epochs as given, or dates in UTC."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree.arrays import Array, as_vector, is_missing

if TYPE_CHECKING:
    import polars as pl

RULE = "times must be all whole numbers or all ISO dates"
_DATE_FORMATS = ("%F", "%F %T%.f", "%F %T%.f%#z", "%F %R", "%F %R%#z")


def parse_times(text: pl.Series) -> pl.Series:
    """Epochs or dates, whichever the first is. What cannot be read becomes null."""
    import polars as pl

    if not re.match(r"\d{4}-", str(text[0])):
        times = text.cast(pl.Int64, strict=False)
        if times.has_nulls():
            times = text.str.replace(r"[.,]0{1,2}$", "").cast(pl.Int64, strict=False)
        return times
    text = text.str.replace("T", " ", literal=True)
    times = pl.Series(text.name, dtype=pl.Datetime("us")).extend_constant(None, len(text))
    for form in _DATE_FORMATS:
        if times.has_nulls():
            dates = text.str.to_datetime(form, time_unit="us", strict=False)
            times = times.fill_null(dates.dt.replace_time_zone(None))
    return times.set(~text.str.contains(r"^\d{4}-"), None)


def as_times(times: Any) -> Array:
    if hasattr(getattr(times, "dtype", None), "tz"):  # pandas would give objects for zoned times
        times = times.to_numpy("datetime64[us]")
    array = as_vector(times, "times")
    if array.dtype.kind in "OUT" and len(array):
        array = _from_objects(array.tolist())
    if array.dtype.kind == "M" and array.dtype != "datetime64[ns]":
        array = array.astype("datetime64[us]", copy=False)
    if array.dtype.kind not in "iufM":
        raise TypeError(f"times must be numbers or dates, not {array.dtype}")
    if array.dtype.kind in "fM" and np.isnan(array).any():
        raise ValueError(f"the time in row {np.isnan(array).argmax()} is missing")
    return array


def _from_objects(objects: list[Any]) -> Array:
    import polars as pl

    for row, value in enumerate(objects):
        if is_missing(value):
            raise ValueError(f"the time in row {row} is missing")
    times = parse_times(pl.Series(list(map(str, objects))))
    if times.has_nulls():
        row = times.is_null().arg_true()[0]
        raise ValueError(f"cannot read the time {objects[row]!r} in row {row}: {RULE}")
    return times.to_numpy()
