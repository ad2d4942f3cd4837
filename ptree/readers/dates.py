"""Parse dates and times as people write them. A time with an offset becomes UTC."""

from __future__ import annotations

import re
from datetime import timedelta

from ptree.parallel.threads import interruptible
from ptree.readers.lazy import pl
from ptree.readers.values import distinct_texts

DATE_ORDERS = ("dmy", "mdy", "ymd")
ORDER_ADVICE = "give the order of day, month and year with date_order='dmy', 'mdy' or 'ymd'"
_CLOCKS = ("", " %T%.f", " %T%.f%#z", " %R", " %R%#z", " %I:%M:%S %p", " %I:%M %p")
_DAY, _MONTH = r"(?:[12]\d|3[01]|0?[1-9])", r"(?:1[0-2]|0?[1-9])"
_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_NAME += r"(?i:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]*,? )?"
_NTH = rf"{_DAY}(?:st|nd|rd|th)?"
_END = r"(?:[ ,T]|$)"
# For each way that a date can start: the orders that it may be in, and those that it is only ever
# taken to be in if the caller says so. Short forms are strict, to leave codes and versions alone.
_FORMS = {
    r"\d{4}[-/]\d\d?[-/]\d": ("ymd", ""),
    rf"(?:19|20)\d\d\.{_MONTH}\.{_DAY}{_END}": ("ymd", ""),
    rf"\d{{4}}[-/ ]{_NAME}[-/ ]\d": ("ymd", ""),
    r"\d\d?\.\d\d?\.\d{4}": ("dmy", "mdy"),
    r"\d\d?/\d\d?/\d{4}": ("dmy mdy", ""),
    rf"{_DAY}-{_DAY}-\d{{4}}{_END}": ("dmy mdy", ""),
    rf"(?:\d?\d[-/]{_MONTH}|{_MONTH}[-/]{_DAY})[-/]\d\d{_END}": ("dmy mdy ymd", ""),
    rf"[0-3]\d\.[01]\d\.\d\d{_END}": ("dmy ymd", "mdy"),
    rf"{_WEEKDAY}{_NTH}[-/ ]?{_NAME},?[-/ ]?\d{{4}}{_END}": ("dmy", ""),
    rf"{_WEEKDAY}{_NTH}[-/ ]?{_NAME},?[-/ ]?\d\d{_END}": ("dmy", "ymd"),
    rf"{_WEEKDAY}{_NAME}[-/ ]{_NTH},?[-/ ]\d{{4}}{_END}": ("mdy", ""),
    rf"{_WEEKDAY}{_NAME}[-/ ]{_NTH},?[-/ ]\d\d{_END}": ("mdy", ""),
}
DATE = "|".join(_FORMS)  # Compiling it takes milliseconds, so that is left to its first use.
_FIELD = re.compile(r"\d+|[A-Za-z]+")
# What is dropped before parsing, in this order. Only the groups that these capture are kept.
_ORNAMENTS = (
    rf"^{_WEEKDAY}",
    r"(\d)(?:st|nd|rd|th)",
    r"(?i)(sep)t\b",
    r"([A-Za-z]{3})\.",
    ",| at",
)
_SAMPLED_DATES = 100
_WORK_PER_DATE = 8  # in the units of `interruptible`


def check_date_order(order: str | None) -> None:
    """Raise ValueError unless `order` is None or one of `DATE_ORDERS`."""
    if order is not None and order not in DATE_ORDERS:
        raise ValueError(f"date_order must be 'dmy', 'mdy' or 'ymd', not {order!r}")


def is_date(text: pl.Series) -> pl.Series:
    """Tell which values start like a date."""
    return text.str.contains(f"^(?:{DATE})")


def parse_dates(text: pl.Series, order: str | None = None) -> pl.Series:
    """Parse dates that are all written like the first value that matches `DATE`.

    Where the form leaves the order of day, month and year open, `order` settles it, or else the
    order that reads most dates wins. In a tie, a date that depends on the order becomes null, as
    does one that cannot be read. Years of two digits run from 1970 to 2069.
    """
    return interruptible(_WORK_PER_DATE * len(text), _parse_distinct, text, order)


def _parse_distinct(text: pl.Series, order: str | None) -> pl.Series:
    values, spread = distinct_texts(text)
    dates = _parse_column(values, order)
    if len(values) < len(text) and dates.null_count() > values.null_count():
        return _parse_column(text, order)  # Every row has a say in which order reads most dates.
    return spread(dates)


def _parse_column(text: pl.Series, order: str | None) -> pl.Series:
    first = next(value for value in text if value and re.match(DATE, value))
    start = next(start for start in _FORMS if re.match(start, first))
    usual, rare = (orders.split() for orders in _FORMS[start])
    text = text.set(~text.str.contains(f"^{start}").fill_null(False), None)
    if re.search(r"[A-Za-z]{3}.\d|\d[A-Za-z]{3}|,", first):
        for ornament in _ORNAMENTS:
            text = text.str.replace_all(ornament, "${1}")
    text = text.str.replace(r"(\d)T", "$1 ").str.strip_suffix(" UTC").str.strip_suffix(" GMT")
    first = text.drop_nulls()[0]
    orders = [order] if order in usual + rare else usual
    readings = _readings(text, {each: _calendar(first, each) for each in orders}, first)
    if len(readings) > 1 and "ymd" in readings:
        # Nearly any 25/12/24 could start with its year. That is rare, so it is a rival only if it
        # puts the dates closer together: days that are taken for years scatter them.
        year_first = readings.pop("ymd")
        if _span(year_first) < _span(max(readings.values(), key=pl.Series.count)):
            readings["ymd"] = year_first
    best, *others = sorted(readings.values(), key=pl.Series.null_count)
    for other in [other for other in others if other.null_count() == best.null_count()]:
        best = best.set(best.ne_missing(other), None)
    return best


def _readings(text: pl.Series, calendars: dict[str, str], example: str) -> dict[str, pl.Series]:
    """Parse the dates in each order, apart from orders that are sure to lose."""
    readings = {}
    if len(calendars) > 1 and len(text) > 10 * _SAMPLED_DATES:
        sample = text.gather_every(len(text) // _SAMPLED_DATES)
        for order, calendar in calendars.items():
            if _parse(sample, calendar, example).count() == sample.count():
                readings[order] = _parse(text, calendar, example)
        if any(order != "ymd" and each.count() == text.count() for order, each in readings.items()):
            return readings
    return {
        order: readings[order] if order in readings else _parse(text, calendar, example)
        for order, calendar in calendars.items()
    }


def _calendar(date: str, order: str) -> str:
    """Return the format of a date whose fields are in this order: `%d-%B-%y` for `07-Sep-24`."""
    calendar, end = "", 0
    for letter, field in zip(order, _FIELD.finditer(date), strict=False):
        code = "B" if field[0].isalpha() else "Y" if len(field[0]) == 4 else letter
        calendar += f"{date[end : field.start()]}%{code}"
        end = field.end()
    return calendar


def _parse(text: pl.Series, calendar: str, example: str) -> pl.Series:
    times = pl.Series(text.name, dtype=pl.Datetime("us")).extend_constant(None, len(text))
    # A clock that fails costs as much as one that fits, so those like the example's go first.
    colons, has_noon = example.count(":"), example.upper().endswith(("AM", "PM"))
    for clock in sorted(_CLOCKS, key=lambda each: _outline(each) != (colons, has_noon)):
        if times.null_count() > text.null_count():
            dates = text.str.to_datetime(
                calendar + clock, time_unit="us", strict=False, cache=False
            )
            times = times.fill_null(dates.dt.replace_time_zone(None))
    return times


def _outline(clock: str) -> tuple[int, bool]:
    """Return how many colons a format writes, and whether it writes AM or PM."""
    return clock.replace("%T", "::").replace("%R", ":").count(":"), "%p" in clock


def _span(times: pl.Series) -> timedelta:
    return (times - times.min()).max() if times.count() else timedelta.max  # type: ignore[return-value]
