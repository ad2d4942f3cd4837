"""Read a table of any kind, and give each column of a text file the type of its values."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from ptree.readers.columns import Columns, open_columns
from ptree.readers.dates import DATE_ORDERS, ORDER_ADVICE, check_date_order, is_date, parse_dates
from ptree.readers.lazy import pl
from ptree.readers.sniff import Shape
from ptree.readers.source import Sources
from ptree.readers.values import (
    LINE,
    NO_VALUE,
    Spread,
    distinct_texts,
    parse_numbers,
    refuse,
    refuse_thousands,
    typed_ids,
)

_SAMPLE_SIZE = 1000  # this many values show what a column holds
# What programs write for a missing value of any type. "None" and "-" are often values of text.
_NULL_WORDS = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N", "<NA>", "?"]


def read_frame(
    source: Sources,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
    null_values: Sequence[str] | None = None,
    date_order: str | None = None,
) -> pl.DataFrame:
    """Read a table as a Polars frame. The options are those of `ptree.read_table`."""
    check_date_order(date_order)
    shape = Shape(separator=separator, header=header, other_kind="i")
    with open_columns(source, shape, encoding, sheet=sheet) as found:
        if not found.is_text and (header is not None or separator is not None):
            raise ValueError("it is not delimited text, so it takes neither header= nor separator=")
        if found.is_parquet and encoding != "utf-8":
            raise ValueError("it is Parquet, so it takes no encoding=")
        return typed_columns(found, date_order, columns, text, null_values)


def typed_columns(
    found: Columns,
    date_order: str | None,
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
    null_values: Sequence[str] | None = None,
) -> pl.DataFrame:
    """Give the columns that were read their types. The options are those of `read_frame`."""
    is_one_mark = isinstance(null_values, str | int | float)
    marks = [str(null_values)] if is_one_mark else [*map(str, null_values or ())]
    names = found.names()
    wanted, texts = _select(names, columns) or names, _select(names, text)
    # Each column goes by its name in quotes, which suits messages. Polars would take a bare
    # name such as ^a$ for a pattern.
    fields = [found.rows[name].alias(repr(name)) for name in names]
    if found.is_text:  # Whole numbers may have their type already.
        fields = [
            _as_text(c) if name in texts else c for name, c in zip(names, fields, strict=True)
        ]
    fields = [_without(column, marks) for column in fields]
    rows = pl.DataFrame([found.rows[LINE], *fields])
    typed = {}
    for name in wanted:
        column = rows[repr(name)]
        if name in texts:
            column = _as_text(column)
        elif found.is_text:
            column = _without(_typed(rows, column.name, date_order), marks)
            if column.dtype == pl.String and (null_values is None or any(marks)):
                column = _without(column, _null_marks(column, fields))
        elif column.dtype == pl.String and (date_order or not found.is_parquet):
            known = _without(column, ["", *_NULL_WORDS])
            if _are_dates(known):
                column = _as_dates(rows, column.name, known, date_order)
        typed[name] = column
    if found.is_text:
        refuse_thousands(rows, [repr(name) for name in wanted if typed[name].dtype.is_float()])
    return pl.DataFrame(typed)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise ValueError(f"{column.name} holds {column.dtype}, which cannot be read as text")
    return column.cast(pl.String)


def _without(column: pl.Series, marks: list[str]) -> pl.Series:
    """Make these values missing. In a column that has a type already, -999 is also -999.0."""
    if marks and column.dtype.is_numeric():
        numbers = pl.Series(marks, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        is_mark = column.cast(pl.Float64).is_in(numbers.to_list())
    elif marks and column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Date):
        is_mark = column.cast(pl.String).is_in(marks)
    else:
        return column
    kept = pl.when(is_mark).then(None).otherwise(column)
    return pl.select(kept).to_series().alias(column.name)


def _null_marks(text: pl.Series, columns: list[pl.Series]) -> list[str]:
    """Return the words in `text`, such as NA, that the file also puts among numbers or dates.

    Elsewhere NA may be Namibia. Every column counts, so choosing some changes no value.
    """
    marks = text.filter(text.is_in(_NULL_WORDS)).unique().to_list()
    found: set[str] = set()
    for column in columns:
        if len(found) == len(marks) or column.dtype != pl.String:
            continue
        if (is_mark := column.is_in(marks)).any():
            others = column.filter(~is_mark).head(_SAMPLE_SIZE)
            if len(others) and (parse_numbers(others).is_not_null() | is_date(others)).all():
                found.update(column.filter(is_mark).unique())
    return list(found)


def _select(names: list[str], wanted: Sequence[str]) -> list[str]:
    wanted = [wanted] if isinstance(wanted, str) and wanted else wanted or []
    for name in wanted:
        if name not in names:
            raise ValueError(f"no column {name!r} among {', '.join(names)}")
    return list(dict.fromkeys(wanted))


def _typed(rows: pl.DataFrame, name: str, date_order: str | None) -> pl.Series:
    """Return a column of text as integers, floats, booleans or dates, if its values are such."""
    if rows[name].dtype != pl.String:
        return rows[name]
    text, spread = distinct_texts(rows[name])
    if (whole := typed_ids(text.to_frame(), name, None)).dtype != pl.String:
        return spread(whole)
    if (numbers := text.cast(pl.Float64, strict=False)).null_count() == text.null_count():
        known = text.set(numbers.is_nan().fill_null(False), None)
    else:
        known = text.set(text.str.contains(NO_VALUE).fill_null(False), None)
        numbers = parse_numbers(known)
    if _is_usual(numbers.is_not_null(), known, spread) and not known.str.contains(r"^0\d").any():
        return _as_numbers(rows, name, known, numbers, spread)
    if known.is_null().all():
        return spread(numbers)
    if known.str.contains("(?i)^(true|false)$").all():
        return spread(known.str.to_lowercase() == "true")
    if _are_dates(known, spread):
        return _as_dates(rows, name, spread(known), date_order)
    return rows[name]


def _is_usual(marks: pl.Series, known: pl.Series, spread: Spread) -> bool:
    """Tell whether most of the rows that have a value are marked."""
    if (count := marks.sum()) in (0, known.count()):
        return count > 0
    return 2 * spread(marks).sum() > spread(known.is_not_null()).sum()


def _are_dates(text: pl.Series, spread: Spread = lambda results: results) -> bool:
    """Tell whether most values are dates, and most of the first. These rule out text quickly."""
    if not is_date(text.drop_nulls().head(_SAMPLE_SIZE)).any():
        return False
    marks = spread(is_date(text)).drop_nulls()
    return all(2 * each.sum() > len(each) for each in (marks.head(_SAMPLE_SIZE), marks))


def _as_dates(rows: pl.DataFrame, name: str, known: pl.Series, order: str | None) -> pl.Series:
    dates = parse_dates(known, order)
    is_odd = dates.is_null() & known.is_not_null()
    if order is None and is_odd.any():
        for each in DATE_ORDERS:
            is_unclear = is_odd & parse_dates(known, each).is_not_null()
            problem = f"{{!r}}, under {name}, is not a clear date: {ORDER_ADVICE}"
            refuse(rows, name, is_unclear, problem)
    _refuse_odd(rows, name, is_odd, "a date like the others")
    return dates if known.str.contains(":", literal=True).any() else dates.dt.date()


def _as_numbers(
    rows: pl.DataFrame, name: str, known: pl.Series, numbers: pl.Series, spread: Spread
) -> pl.Series:
    """Type a column that is mostly numbers, given its distinct values.

    As text it would sort 10 before 9, so it stays text only if it has a code such as `C536`.
    """
    is_odd = numbers.is_null() & known.is_not_null()
    if is_odd.any():
        if (is_code := is_odd & known.str.contains(r"\pL.*\d|\d.*\pL")).any():
            at = spread(is_code).arg_true()[0]
            message = f"{name} is read as text, as line {rows[LINE][at]} has {rows[name][at]!r}"
            warnings.warn(message, stacklevel=2)
            return rows[name]
        _refuse_odd(rows, name, spread(is_odd), "a number")
    if not known.str.contains(r"^[-+\u2212]?\d+$").all():
        return spread(numbers)
    for kind in pl.Int64, pl.UInt64:  # floats would lose the last digits of large whole numbers
        whole = known.str.replace("\u2212", "-").cast(kind, strict=False)
        if whole.null_count() == known.null_count():
            return spread(whole)
    return rows[name]


def _refuse_odd(rows: pl.DataFrame, name: str, is_odd: pl.Series, kind: str) -> None:
    problem = f"{{!r}}, under {name}, is not {kind}: correct it, list it in null_values="
    refuse(
        rows, name, is_odd, f"{problem} if it marks a missing value, or name the column in text="
    )
