"""Parse dates and times as people write them. A time with an offset becomes UTC."""

from __future__ import annotations

import re

from ptree.parallel.threads import interruptible
from ptree.readers.lazy import pl

_CLOCKS = ("", " %T%.f", " %T%.f%#z", " %R", " %R%#z", " %I:%M:%S %p", " %I:%M %p")
# For each way that a date can start, the formats that it could be in.
_CALENDARS = {
    r"\d{4}-\d\d?-\d": ["%F"],
    r"\d{4}/\d\d?/\d": ["%Y/%m/%d"],
    r"\d\d?\.\d\d?\.\d{4}": ["%d.%m.%Y"],
    r"\d\d?/\d\d?/\d{4}": ["%d/%m/%Y", "%m/%d/%Y"],
}
DATE = re.compile("|".join(_CALENDARS))
_WORK_PER_DATE = 8  # in the units of `interruptible`


def parse_dates(text: pl.Series) -> pl.Series:
    """Parse dates that are all written like the first, which must match `DATE`.

    If the day or the month could come first, the order that reads more dates wins. If neither does,
    a date that depends on the order becomes null, as does one that cannot be read.
    """
    first = text.drop_nulls()[0]
    start = next(start for start in _CALENDARS if re.match(start, first))
    work = _WORK_PER_DATE * len(text)
    readings = (interruptible(work, _parse, text, start, each) for each in _CALENDARS[start])
    best, *others = sorted(readings, key=lambda dates: dates.null_count())
    for other in others:
        if other.null_count() == best.null_count():
            best = best.set(best.ne_missing(other), None)
    return best


def _parse(text: pl.Series, start: str, calendar: str) -> pl.Series:
    text = text.str.replace(r"(\d)T", "$1 ").str.strip_suffix(" UTC")
    times = pl.Series(text.name, dtype=pl.Datetime("us")).extend_constant(None, len(text))
    for clock in _CLOCKS:
        if times.null_count() > text.null_count():
            dates = text.str.to_datetime(calendar + clock, time_unit="us", strict=False)
            times = times.fill_null(dates.dt.replace_time_zone(None))
    return times.set(~text.str.contains(f"^{start}").fill_null(False), None)
