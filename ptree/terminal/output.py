"""Printing results as a table, CSV or JSON.

Ids and titles come from users' files. They are escaped, so that a terminal does not obey control
codes in them and a spreadsheet does not run them as formulas.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from ptree.terminal.layout import TextColumn, print_table

if TYPE_CHECKING:
    import polars as pl

_CSV_BATCH_ROWS = 100_000
_NUMBER = re.compile(r"[\d.]+%?$")
# The C0 and C1 control codes, and the Unicode codes that change the direction of text.
_CONTROL_CODE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# CSV fields that need escaping: a formula wherever a spreadsheet may start a cell, or a control
# code other than a tab or a line feed. In many countries a spreadsheet splits at semicolons, and
# then ignores the quotes around a comma-separated field.
_UNSAFE_FIELD = (
    r'^\s*[=+\-@]|[;\t\n][\s"]*[=+\-@]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]'
)
# The start of text that a spreadsheet would run as a formula. A negative number is not one.
_FORMULA_START = re.compile(r'(?:^(?=\s*[=+\-@])|(?<=;)(?=[\s"]*[=+\-@]))(?!-[\d.]+(?:;|$))')


def print_rows(
    rows: pl.DataFrame | Sequence[Mapping[str, Any]],
    output_format: str = "table",
    cell_formats: Mapping[str, str] = {},
    headings: Mapping[str, str] = {},
) -> None:
    """Print rows to standard output, in the format "table", "csv" or "json".

    In a table, `cell_formats` and `headings` give a format string and a heading for any column
    that they name. CSV and JSON keep the full values and the columns' own names.
    """
    import polars as pl

    table = pl.DataFrame(rows, infer_schema_length=None)
    if output_format == "json":
        click.echo(_to_json(table))
    elif output_format == "csv":
        for text in csv_batches(table):
            click.echo(text, nl=False)
    else:
        columns = [
            _text_column(_joined(column), headings.get(name, name), cell_formats.get(name))
            for name, column in zip(table.columns, _numbered(table), strict=True)
        ]
        print_table(columns)


def csv_batches(table: pl.DataFrame) -> Iterator[str]:
    """Yield a table as CSV, a batch of lines at a time, with its text escaped."""
    import polars as pl

    header = pl.DataFrame([[_escape_field(name) for name in table.columns]], orient="row")
    yield header.write_csv(include_header=False)
    for batch in _numbered(table).iter_slices(_CSV_BATCH_ROWS):
        columns = [_csv_column(column) for column in batch]
        yield pl.DataFrame(columns).write_csv(include_header=False)


def escape_control_codes(text: str) -> str:
    """Spell out control codes as Python would, so that a terminal shows them instead of obeying."""
    return _CONTROL_CODE.sub(lambda code: ascii(code[0])[1:-1], text)


def _numbered(table: pl.DataFrame) -> pl.DataFrame:
    """Name the columns by position, since Polars takes a name such as "^a$" for a pattern."""
    import polars as pl

    return pl.DataFrame([column.alias(str(at)) for at, column in enumerate(table)])


def _to_json(table: pl.DataFrame) -> str:
    """JSON has no number for infinity. Polars writes null, which would pass for a missing value."""
    text = table.write_json()
    infinite = [
        (row, name, "Infinity" if column[row] > 0 else "-Infinity")
        for name, column in zip(table.columns, _numbered(table), strict=True)
        if column.dtype.is_float()
        for row in column.is_infinite().arg_true()
    ]
    if not infinite:
        return text
    rows = json.loads(text)
    for row, name, spelling in infinite:
        rows[row][name] = spelling
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))


def _joined(column: pl.Series) -> pl.Series:
    """Turn a column of lists into text, and leave any other as it is."""
    import polars as pl

    return column.cast(pl.List(pl.String)).list.join(", ") if column.dtype == pl.List else column


def _csv_column(column: pl.Series) -> pl.Series:
    import polars as pl

    column = _joined(column)
    if column.dtype == pl.Duration:  # Polars cannot write these. It spells them so in JSON.
        return column.dt.to_string("iso")
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    column = column.cast(pl.String)
    unsafe = column.filter(column.str.contains(_UNSAFE_FIELD)).unique()
    return column.replace(unsafe, pl.Series([*map(_escape_field, unsafe)], dtype=pl.String))


def _escape_field(text: str) -> str:
    """A leading apostrophe tells a spreadsheet that a field is text."""
    return _FORMULA_START.sub("'", escape_control_codes(text))


def _text_column(column: pl.Series, heading: str, cell_format: str | None) -> TextColumn:
    cells = [_format_cell(value, cell_format) for value in column]
    # Numbers are aligned on the right, even if the caller has already turned them into text.
    is_number = column.dtype.is_numeric() or all(map(_NUMBER.match, cells))
    wraps = not (is_number or column.dtype.is_temporal())
    return TextColumn(escape_control_codes(heading), cells, wraps, is_number)


def _format_cell(value: Any, cell_format: str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return escape_control_codes(value)
    default = "{:.10g}" if isinstance(value, float) else "{}"
    return (cell_format or default).format(value)
