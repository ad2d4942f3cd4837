"""Any table, from delimited text or Parquet."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from itertools import islice
from statistics import mode
from typing import TYPE_CHECKING

from ptree.readers.dates import DATE, parse_dates
from ptree.readers.delimited import (
    MARKS,
    TOTAL,
    Dialect,
    Row,
    filled,
    parse,
    refuse,
    split_rows,
    typed_ids,
)
from ptree.readers.numbers import NUMBER, parse_numbers, refuse_thousands
from ptree.readers.parquet import read_parquet
from ptree.readers.source import Source, Text, error_context, is_parquet, reading

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 1 << 20
_NO_VALUE = r"(?i)^(n/?a|nan|null|none|#n/a|#[a-z/0]+[!?]|[?.\u2013\u2014]|--?)$"


def read_frame(
    source: Source,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
) -> pl.DataFrame:
    """All the columns, or these. Those not named in `text` get a type, if all their values do."""
    import polars as pl

    if is_parquet(source):
        frame = read_parquet(source)
        with error_context(source):
            return frame[_chosen(frame.columns, columns)]
    with reading(source, encoding) as content:
        keys, fields = parse_fields(content, header, separator)
        texts = _chosen(list(keys), text) if text else []
        typed = {
            name: fields[keys[name]] if name in texts else _typed(fields, keys[name], name)
            for name in _chosen(list(keys), columns)
        }
        refuse_thousands(fields, [keys[name] for name in typed if typed[name].dtype.is_float()])
        return pl.DataFrame(typed)


def parse_fields(
    text: Text, header: bool | None, separator: str | None, is_header_usual: bool = True
) -> tuple[dict[str, str], pl.DataFrame]:
    """The key of each named column, in a frame of text that also has each row's `line`."""
    import polars as pl

    head = text.head[: text.head.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    separator = separator or max((*MARKS, " "), key=lambda each: _fit(_sample(head, each), each))
    rows = _sample(head, separator)
    if not rows:
        raise ValueError("the file has no rows")
    names, rows = _names(rows, header, is_header_usual)
    width = len(rows[0].fields) if rows else len(names)
    if not rows:
        fields = pl.DataFrame(schema=dict.fromkeys(["line", *map(str, range(width))], pl.String))
    elif width < filled(names) or filled(rows[0].fields) > len(names):
        raise ValueError(f"line {rows[0].line} has {width} field(s), not {len(names)}")
    else:
        fields = parse(text, Dialect(separator, width, rows[0], {}))
    keys = {
        name or f"column {at + 1}": str(at)
        for at, name in enumerate(names[:width])
        if name or not fields[str(at)].is_null().all()  # as a separator that ends each row leaves
    }
    if len(keys) < sum(map(bool, names)):
        raise ValueError(f"two columns are named {mode(filter(None, names))!r}")
    first = fields["0"]
    if len(first) > 2 and TOTAL.fullmatch(first[-1] or "") and (first == first[-1]).sum() == 1:
        raise ValueError(f"line {fields['line'][-1]} is a row of totals: remove it")
    return keys, fields


def _chosen(names: list[str], wanted: Sequence[str]) -> list[str]:
    for name in (wanted := [wanted] if isinstance(wanted, str) else wanted):
        if name not in names:
            raise ValueError(f"no column {name!r} among {', '.join(names)}")
    return list(dict.fromkeys(wanted)) or names


def _sample(head: str, separator: str) -> list[Row]:
    return list(islice(split_rows(head, separator), _SAMPLE_ROWS))


def _fit(rows: list[Row], separator: str) -> tuple[bool, ...]:
    """Whether a separator gives rows of one width, from the first; spaces must give numbers."""
    widths = [len(row.fields) for row in rows]
    width = mode(reversed(widths)) if rows else 1
    is_even = width > 1 and 2 * widths.count(width) > len(rows)
    if separator == " ":
        is_even &= bool(rows) and any(map(NUMBER.fullmatch, rows[-1].fields)) and widths[0] == width
    return is_even, is_even and widths[0] == width


def _names(rows: list[Row], header: bool | None, is_usual: bool) -> tuple[list[str], list[Row]]:
    """The names, which are empty if there is no header, and the rows below any."""
    width = mode(len(row.fields) for row in reversed(rows))
    # A title has one field. A header may leave out only the name of a first column of row labels.
    top = next((at for at, row in enumerate(rows) if filled(row.fields) > 1), 0) if width > 1 else 0
    first, below = rows[top], rows[top + 1 :]
    if _is_header(first, below, is_usual) if header is None else header:
        return first.fields, below
    if top:
        raise ValueError(
            f"line {rows[0].line} has one field, but line {first.line} has {width}: "
            "remove a title, or for a single column name another separator="
        )
    return [""] * len(first.fields), rows


def _is_header(first: Row, below: list[Row], is_usual: bool) -> bool:
    """A word above numbers settles it. Otherwise the first row must look as it usually does."""
    cells = zip(first.fields, *(row.fields for row in below), strict=False)
    columns = [(name, list(filter(None, values))) for name, *values in cells if name]
    worded = [
        values
        for name, values in columns
        if not (NUMBER.fullmatch(name) or re.match(_NO_VALUE, name))
    ]
    if not worded or any(values and all(map(NUMBER.fullmatch, values)) for values in worded):
        return bool(worded)
    is_like_data = len(worded) < len(columns) or any(name in values for name, values in columns)
    if is_like_data == is_usual:
        raise ValueError(
            f"is line {first.line}, {first.fields[:5]}, a header? Say header=True or header=False"
        )
    return is_usual


def _typed(fields: pl.DataFrame, key: str, name: str) -> pl.Series:
    import polars as pl

    text = fields[key]
    if (whole := typed_ids(fields, key, None)).dtype != pl.String:
        return whole
    if (numbers := text.cast(pl.Float64, strict=False)).null_count() == text.null_count():
        known = text.set(numbers.is_nan().fill_null(False), None)
    else:
        known = text.set(text.str.contains(_NO_VALUE).fill_null(False), None)
        numbers = parse_numbers(known)
    if 2 * numbers.count() > known.count() and not known.str.contains(r"^0\d").any():
        return _as_numbers(fields, key, name, known, numbers)
    if known.is_null().all():
        return numbers
    if known.str.contains("(?i)^(true|false)$").all():
        return known.str.to_lowercase() == "true"
    if (
        DATE.match(known.drop_nulls()[0])
        and 2 * known.str.contains(f"^({DATE.pattern})").sum() > known.count()
    ):
        dates = parse_dates(known)
        _refuse_odd(fields, key, name, dates.is_null() & known.is_not_null(), "a clear date")
        return dates if known.str.contains(":").any() else dates.dt.date()
    return text


def _refuse_odd(fields: pl.DataFrame, key: str, name: str, is_odd: pl.Series, kind: str) -> None:
    escaped = re.sub("[{}]", r"\g<0>\g<0>", repr(name))
    problem = f"{{!r}}, under {escaped}, is not {kind}: correct it, or name the column in text="
    refuse(fields, key, is_odd, problem)


def _as_numbers(
    fields: pl.DataFrame, key: str, name: str, known: pl.Series, numbers: pl.Series
) -> pl.Series:
    """A column that is mostly numbers. As text it would sort 10 before 9, so that needs a cause."""
    import polars as pl

    is_odd = numbers.is_null() & known.is_not_null()
    if (codes := is_odd & known.str.contains(r"\pL.*\d|\d.*\pL")).any():
        line, code = fields.filter(codes).select("line", key).row(0)
        warnings.warn(f"{name!r} is read as text, as line {line} has {code!r}", stacklevel=2)
        return fields[key]
    _refuse_odd(fields, key, name, is_odd, "a number")
    if not known.str.contains(r"^[-+\u2212]?\d+$").all():
        return numbers
    for kind in pl.Int64, pl.UInt64:  # so that whole numbers lose no digit
        whole = known.str.replace("\u2212", "-").cast(kind, strict=False)
        if whole.null_count() == known.null_count():
            return whole
    return fields[key]
