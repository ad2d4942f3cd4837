"""The times of ratings: epochs as given, or dates in UTC."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree.arrays import Array, as_vector, is_missing

if TYPE_CHECKING:
    import polars as pl

RULE = "times must be all epochs, or all dates of one form whose day and month are clear"
_CLOCKS = ("", " %T%.f", " %T%.f%#z", " %R", " %R%#z", " %I:%M:%S %p", " %I:%M %p")
# What a date starts like, and its readings.
_CALENDARS = {
    r"\d{4}-": ["%F"],
    r"\d{4}/": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
}


def parse_times(text: pl.Series) -> pl.Series:
    """Epochs or dates, whichever the first is. What cannot be read becomes null."""
    import polars as pl

    if text.dtype in (pl.Date, pl.Datetime):
        return text.cast(pl.Datetime("us"))
    if text.dtype != pl.String:
        return text
    for start, calendars in _CALENDARS.items():
        if re.match(start, text[0]):
            best, *others = sorted(
                (_parse_dates(text, start, each) for each in calendars), key=pl.Series.null_count
            )
            for other in others:
                if other.null_count() == best.null_count():
                    best = best.set(best.ne_missing(other), None)
            return best
    times = text.cast(pl.Int64, strict=False)
    if times.has_nulls():
        times = text.str.replace(r"[.,]0{1,2}$", "").cast(pl.Int64, strict=False)
    if times.has_nulls() and text.str.contains(r"^\d{9,}(\.\d+)?$").all():
        return text.cast(pl.Float64)
    return times


def _parse_dates(text: pl.Series, start: str, calendar: str) -> pl.Series:
    import polars as pl

    text = text.str.replace(r"(\d)T", "$1 ")
    times = pl.Series(text.name, dtype=pl.Datetime("us")).extend_constant(None, len(text))
    for clock in _CLOCKS:
        if times.has_nulls():
            dates = text.str.to_datetime(calendar + clock, time_unit="us", strict=False)
            times = times.fill_null(dates.dt.replace_time_zone(None))
    return times.set(~text.str.contains(f"^{start}"), None)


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


def as_days(times: Any) -> Array | None:
    """Polars' dates as they are, which is in half the bytes of `as_times`."""
    is_dates = str(getattr(times, "dtype", "")) == "Date" and not times.has_nulls()
    return times.to_physical().to_numpy() if is_dates else None


def from_days(days: Array) -> Array:
    times: Array = np.multiply(days, 86_400_000_000, dtype=np.int64).view("datetime64[us]")
    return times
