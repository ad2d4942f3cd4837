"""Any table, from delimited text or Parquet."""

from __future__ import annotations

from itertools import islice
from statistics import mode
from typing import TYPE_CHECKING

from ptree.text.rows import MARKS, NUMBER, Dialect, Row, filled, parse, split_rows, typed_ids
from ptree.text.source import Source, Text, blaming, is_parquet, open_bytes, reading

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 1 << 20
_NO_VALUE = ("na", "n/a", "nan", "null", "none", "#n/a", "?")
_DATE_FORMATS = ("%F", "%F %T%.f", "%FT%T%.f", "%F %R", "%F %T%.f%#z", "%FT%T%.f%#z")


def read_frame(
    source: Source,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
) -> pl.DataFrame:
    """Each column as integers, floats, booleans or dates if all of it is, and else as text."""
    if is_parquet(source):
        return read_parquet(source)
    with reading(source, encoding) as text:
        return parse_frame(text, header, separator)


def read_parquet(source: Source) -> pl.DataFrame:
    import polars as pl

    with blaming(source), open_bytes(source) as file:
        try:
            return pl.read_parquet(file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            raise ValueError(f"cannot read it as Parquet: {error}") from None


def parse_frame(text: Text, header: bool | None, separator: str | None) -> pl.DataFrame:
    import polars as pl

    head = text.head[: text.head.find("\n", _SAMPLE_CHARACTERS) + 1 or None]
    separator = separator or max((*MARKS, " "), key=lambda each: _fit(_sample(head, each), each))
    rows = _sample(head, separator)
    if not rows:
        raise ValueError("the file has no rows")
    names, rows = _names(rows, header)
    if not rows:
        return pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    width = len(rows[0].fields)
    if width < filled(names) or filled(rows[0].fields) > len(names):
        raise ValueError(f"line {rows[0].line} has {width} field(s), not {len(names)}")
    fields = parse(text, Dialect(separator, width, rows[0], {}))
    columns = {
        name or f"column {at + 1}": _typed(fields, str(at), name)
        for at, name in enumerate(names[:width])
        if name or not fields[str(at)].is_null().all()  # as a separator that ends each row leaves
    }
    if len(columns) < sum(map(bool, names)):
        raise ValueError(f"two columns are named {mode(filter(None, names))!r}")
    return pl.DataFrame(columns)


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


def _names(rows: list[Row], header: bool | None) -> tuple[list[str], list[Row]]:
    """The names, which are empty if there is no header, and the rows below any."""
    width = mode(len(row.fields) for row in reversed(rows))
    # A title has one field. A header may leave out only the name of a first column of row labels.
    top = next((at for at, row in enumerate(rows) if filled(row.fields) > 1), 0) if width > 1 else 0
    first, below = rows[top], rows[top + 1 :]
    numbers = [bool(NUMBER.fullmatch(field)) for field in first.fields if field]
    if header is None and any(numbers) and not all(numbers):
        columns = zip(first.fields, *(row.fields for row in below), strict=False)
        header = any(
            name and not NUMBER.fullmatch(name) and all(map(NUMBER.fullmatch, values))
            for name, *values in columns
        )
        if not header or not below:
            raise ValueError(
                f"is line {first.line}, {first.fields[:5]}, a header? "
                "Say header=True or header=False"
            )
    if header or (header is None and not any(numbers)):
        return first.fields, below
    if top:
        raise ValueError(f"line {rows[0].line} has one field, but line {first.line} has {width}")
    return [""] * len(first.fields), rows


def _typed(fields: pl.DataFrame, key: str, name: str) -> pl.Series:
    import polars as pl

    text = fields[key]
    if (whole := typed_ids(fields, key, None)).dtype != pl.String:
        return whole
    lower = text.str.to_lowercase()
    known = text.set(lower.is_in(_NO_VALUE).fill_null(False), None)
    if known.is_null().all():
        return text
    if lower.filter(known.is_not_null()).is_in(["true", "false"]).all():
        return known.str.to_lowercase() == "true"
    numbers = known.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    if numbers.null_count() == known.null_count() and not known.str.contains(r"^0\d").any():
        return _exactly(fields, known, numbers, name)
    for form in _DATE_FORMATS if known.str.contains(r"^\d{4}-\d\d-\d\d").all() else ():
        times = known.str.to_datetime(form, time_unit="us", strict=False)
        if times.null_count() == known.null_count():
            return times.dt.date() if form == "%F" else times.dt.replace_time_zone(None)
    return text


def _exactly(fields: pl.DataFrame, text: pl.Series, numbers: pl.Series, name: str) -> pl.Series:
    """Whole numbers lose no digit, and a comma must be plainly a decimal one."""
    import polars as pl

    if text.str.contains(r"^[-+]?\d+$").all():
        for kind in pl.Int64, pl.UInt64:
            if (whole := text.cast(kind, strict=False)).null_count() == text.null_count():
                return whole
        return text
    unclear = text.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$").fill_null(False)
    is_settled = (text.str.contains(",") & ~unclear).any() and not text.str.contains(r"\.").any()
    if unclear.any() and not is_settled:
        at = unclear.arg_true()[0]
        raise ValueError(
            f"line {fields['line'][at]}: the comma in {text[at]!r}, under {name!r}, could mark "
            "decimals or thousands: write it with a point, or without"
        )
    return numbers
