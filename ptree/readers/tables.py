"""Read a table of any kind, and give each column of a text file the type of its values."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from ptree.readers.columns import open_columns
from ptree.readers.dates import DATE, parse_dates
from ptree.readers.lazy import pl
from ptree.readers.sniff import Shape
from ptree.readers.source import Source
from ptree.readers.values import LINE, NO_VALUE, parse_numbers, refuse, refuse_thousands, typed_ids


def read_frame(
    source: Source,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
) -> pl.DataFrame:
    """Read a table as a Polars frame. The options are those of `ptree.read_table`."""
    with open_columns(source, Shape(separator=separator, header=header), encoding) as found:
        names, rows = found.names(), found.rows
        wanted = _select(names, columns) or names
        if not found.is_text:
            return rows[wanted]
        texts = _select(names, text)
        typed = {name: rows[name] if name in texts else _typed(rows, name) for name in wanted}
        refuse_thousands(rows, [name for name in wanted if typed[name].dtype.is_float()])
        return pl.DataFrame(typed)


def _select(names: list[str], wanted: Sequence[str]) -> list[str]:
    wanted = [wanted] if isinstance(wanted, str) and wanted else wanted or []
    for name in wanted:
        if name not in names:
            raise ValueError(f"no column {name!r} among {', '.join(names)}")
    return list(dict.fromkeys(wanted))


def _typed(rows: pl.DataFrame, name: str) -> pl.Series:
    """Return a column of text as integers, floats, booleans or dates, if its values are such."""
    text = rows[name]
    if (whole := typed_ids(rows, name, None)).dtype != pl.String:
        return whole
    if (numbers := text.cast(pl.Float64, strict=False)).null_count() == text.null_count():
        known = text.set(numbers.is_nan().fill_null(False), None)
    else:
        known = text.set(text.str.contains(NO_VALUE).fill_null(False), None)
        numbers = parse_numbers(known)
    if 2 * numbers.count() > known.count() and not known.str.contains(r"^0\d").any():
        return _as_numbers(rows, name, known, numbers)
    if known.is_null().all():
        return numbers
    if known.str.contains("(?i)^(true|false)$").all():
        return known.str.to_lowercase() == "true"
    starts_with_date = DATE.match(known.drop_nulls()[0])
    if starts_with_date and 2 * known.str.contains(f"^({DATE.pattern})").sum() > known.count():
        dates = parse_dates(known)
        _refuse_odd(rows, name, dates.is_null() & known.is_not_null(), "a clear date")
        return dates if known.str.contains(":").any() else dates.dt.date()
    return text


def _as_numbers(rows: pl.DataFrame, name: str, known: pl.Series, numbers: pl.Series) -> pl.Series:
    """Type a column that is mostly numbers.

    As text it would sort 10 before 9, so it stays text only if it has a code such as `C536`.
    """
    is_odd = numbers.is_null() & known.is_not_null()
    if (is_code := is_odd & known.str.contains(r"\pL.*\d|\d.*\pL")).any():
        row = rows.filter(is_code).row(0, named=True)
        message = f"{name!r} is read as text, as line {row[LINE]} has {row[name]!r}"
        warnings.warn(message, stacklevel=2)
        return rows[name]
    _refuse_odd(rows, name, is_odd, "a number")
    if not known.str.contains(r"^[-+\u2212]?\d+$").all():
        return numbers
    for kind in pl.Int64, pl.UInt64:  # floats would lose the last digits of large whole numbers
        whole = known.str.replace("\u2212", "-").cast(kind, strict=False)
        if whole.null_count() == known.null_count():
            return whole
    return rows[name]


def _refuse_odd(rows: pl.DataFrame, name: str, is_odd: pl.Series, kind: str) -> None:
    problem = f"{{!r}}, under {name!r}, is not {kind}: correct it, or name the column in text="
    refuse(rows, name, is_odd, problem)
