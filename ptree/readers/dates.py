"""Dates as people write them, in UTC."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ptree.parallel.threads import interruptible

if TYPE_CHECKING:
    import polars as pl

_CLOCKS = ("", " %T%.f", " %T%.f%#z", " %R", " %R%#z", " %I:%M:%S %p", " %I:%M %p")
# What a date starts like, and its readings.
_CALENDARS = {
    r"\d{4}-\d\d?-\d": ["%F"],
    r"\d{4}/\d\d?/\d": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
}
DATE = re.compile("|".join(_CALENDARS))


def parse_dates(text: pl.Series) -> pl.Series:
    """In the form of the first, which matches DATE. One that is unreadable or unclear is null."""
    first = text.drop_nulls()[0]
    start = next(start for start in _CALENDARS if re.match(start, first))
    readings = (
        interruptible(8 * len(text), _parse, text, start, each) for each in _CALENDARS[start]
    )
    best, *others = sorted(readings, key=lambda dates: dates.null_count())
    for other in others:
        if other.null_count() == best.null_count():
            best = best.set(best.ne_missing(other), None)
    return best


def _parse(text: pl.Series, start: str, calendar: str) -> pl.Series:
    import polars as pl

    text = text.str.replace(r"(\d)T", "$1 ").str.strip_suffix(" UTC")
    times = pl.Series(text.name, dtype=pl.Datetime("us")).extend_constant(None, len(text))
    for clock in _CLOCKS:
        if times.null_count() > text.null_count():
            dates = text.str.to_datetime(calendar + clock, time_unit="us", strict=False)
            times = times.fill_null(dates.dt.replace_time_zone(None))
    return times.set(~text.str.contains(f"^{start}").fill_null(False), None)
