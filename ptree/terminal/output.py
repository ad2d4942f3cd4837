"""Printing results as a table, CSV or JSON.

Ids and titles come from users' files. They are escaped, so that a terminal does not obey control
codes in them and a spreadsheet does not run them as formulas.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import polars as pl

_MAX_RICH_ROWS = 1000  # Rich lays out about a thousand rows a second.
_CSV_BATCH_ROWS = 100_000
_PIPE_WIDTH = 10_000  # A pipe has no right edge, so its lines should not be folded.
_NUMBER = re.compile(r"[\d.]+%?$")
# The C0 and C1 control codes, and the Unicode codes that change the direction of text.
_CONTROL_CODE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# CSV fields that need escaping: a formula, or a control code other than a tab or a line feed.
_UNSAFE_FIELD = r"^\s*[=+\-@]|[\x00-\x08\x0b-\x1f\x7f-\x9f]"
# The start of text that a spreadsheet would run as a formula. A negative number is not one.
_FORMULA_START = re.compile(r"^(?=\s*[=+\-@])(?!-?[\d.]+$)")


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
        floats = table.select(pl.col(pl.Float32, pl.Float64))
        if any(column.is_infinite().any() for column in floats):  # Polars would write null.
            click.echo(json.dumps(table.to_dicts(), default=str))
        else:
            click.echo(table.write_json())
        return
    for name, dtype in table.schema.items():
        if dtype == pl.List:
            table = table.with_columns(table[name].cast(pl.List(pl.String)).list.join(", "))
    if output_format == "csv":
        for start in range(0, max(len(table), 1), _CSV_BATCH_ROWS):
            batch = _escape_for_csv(table.slice(start, _CSV_BATCH_ROWS))
            click.echo(batch.write_csv(include_header=start == 0), nl=False)
    else:
        titles = [escape_control_codes(headings.get(name, name)) for name in table.columns]
        _print_table(table, titles, [cell_formats.get(name) for name in table.columns])


def escape_control_codes(text: str) -> str:
    """Spell out control codes as Python would, so that a terminal shows them instead of obeying."""
    return _CONTROL_CODE.sub(lambda code: ascii(code[0])[1:-1], text)


def _escape_for_csv(table: pl.DataFrame) -> pl.DataFrame:
    import polars as pl

    for column in table.select(pl.col(pl.String)):
        unsafe = column.filter(column.str.contains(_UNSAFE_FIELD)).unique()
        escaped = pl.Series([_escape_field(text) for text in unsafe], dtype=pl.String)
        table = table.with_columns(column.replace(unsafe, escaped))
    return table.rename(_escape_field)


def _escape_field(text: str) -> str:
    """A leading apostrophe tells a spreadsheet that a field is text."""
    return _FORMULA_START.sub("'", escape_control_codes(text))


def _print_table(table: pl.DataFrame, headings: list[str], formats: list[str | None]) -> None:
    columns = [
        [_format_cell(value, cell_format) for value in column]
        for column, cell_format in zip(table, formats, strict=True)
    ]
    # Numbers are aligned on the right, even if the caller has already turned them into text.
    left_aligned = [
        not column.dtype.is_numeric() and not all(map(_NUMBER.match, cells))
        for column, cells in zip(table, columns, strict=True)
    ]
    print_cells = _print_padded if len(table) > _MAX_RICH_ROWS else _print_with_rich
    print_cells(headings, columns, left_aligned)


def _print_padded(headings: list[str], columns: list[list[str]], left_aligned: list[bool]) -> None:
    padded = []
    for heading, cells, is_left in zip(headings, columns, left_aligned, strict=True):
        width = max(map(len, [heading, *cells]))
        pad = str.ljust if is_left else str.rjust
        padded.append([pad(cell, width) for cell in (heading, *cells)])
    click.echo("\n".join("   ".join(row).rstrip() for row in zip(*padded, strict=True)))


def _print_with_rich(
    headings: list[str], columns: list[list[str]], left_aligned: list[bool]
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD)
    for heading, is_left in zip(headings, left_aligned, strict=True):
        table.add_column(heading, justify="left" if is_left else "right", overflow="fold")
    for row in zip(*columns, strict=True):
        table.add_row(*row)
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def _format_cell(value: Any, cell_format: str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return escape_control_codes(value)
    default = "{:.10g}" if isinstance(value, float) else "{}"
    return (cell_format or default).format(value)
