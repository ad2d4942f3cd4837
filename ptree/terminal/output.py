"""Results as a drawn table, CSV or JSON, in which users' text stays text."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import polars as pl

_MOST_DRAWN_ROWS = 1000
_FIGURE = re.compile(r"[\d.]+%?$")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TERMINAL_CODE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def write(
    rows: pl.DataFrame | Sequence[Mapping[str, Any]],
    form: str = "table",
    cells: Mapping[str, str] = {},
    headings: Mapping[str, str] = {},
) -> None:
    """`cells` has formats and `headings` has titles, for some columns of a drawn table."""
    import polars as pl

    table = pl.DataFrame(rows, infer_schema_length=None)
    if form == "json":
        floats = table.select(pl.col(pl.Float32, pl.Float64))
        is_finite = not any(column.is_infinite().any() for column in floats)  # Polars writes null
        click.echo(table.write_json() if is_finite else json.dumps(table.to_dicts(), default=str))
        return
    for name, kind in table.schema.items():
        if kind == pl.List:
            table = table.with_columns(table[name].cast(pl.List(pl.String)).list.join(", "))
    if form == "csv":
        for at in range(0, max(len(table), 1), 100_000):
            part = _inert(table.slice(at, 100_000))
            click.echo(part.write_csv(include_header=at == 0), nl=False)
    else:
        titles = [plain(headings.get(name, name)) for name in table.columns]
        _draw(table, titles, [cells.get(name) for name in table.columns])


def plain(text: str) -> str:
    """`text` with its control codes spelled out, so that a terminal shows them."""
    return _CONTROL.sub(lambda code: ascii(code[0])[1:-1], text)


def _inert(table: pl.DataFrame) -> pl.DataFrame:
    """Text that a terminal or a spreadsheet would act on, changed so that neither does."""
    import polars as pl

    for column in table.select(pl.col(pl.String)):
        risky = column.filter(column.str.contains(rf"^\s*[=+\-@]|{_TERMINAL_CODE}")).unique()
        texts = [_inert_text(text) for text in risky]
        table = table.with_columns(column.replace(risky, pl.Series(texts, dtype=pl.String)))
    return table.rename(_inert_text)


def _inert_text(text: str) -> str:
    return re.sub(r"^(?=\s*[=+\-@])(?!-?[\d.]+$)", "'", plain(text))


def _draw(table: pl.DataFrame, headings: list[str], formats: list[str | None]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    columns = [
        [_cell(form, v) for v in column] for column, form in zip(table, formats, strict=True)
    ]
    on_left = [
        not column.dtype.is_numeric() and not all(map(_FIGURE.match, cells))
        for column, cells in zip(table, columns, strict=True)
    ]
    if len(table) > _MOST_DRAWN_ROWS:  # Rich lays out about a thousand rows a second
        padded = []
        for heading, cells, is_left in zip(headings, columns, on_left, strict=True):
            width, pad = max(map(len, [heading, *cells])), str.ljust if is_left else str.rjust
            padded.append([pad(cell, width) for cell in (heading, *cells)])
        click.echo("\n".join("   ".join(row).rstrip() for row in zip(*padded, strict=True)))
        return
    drawn = Table(box=box.SIMPLE_HEAD)
    for heading, is_left in zip(headings, on_left, strict=True):
        drawn.add_column(heading, justify="left" if is_left else "right", overflow="fold")
    for row in zip(*columns, strict=True):
        drawn.add_row(*row)
    edge = None if sys.stdout.isatty() else 10_000  # a pipe has none to fold at
    Console(markup=False, highlight=False, emoji=False, width=edge).print(drawn)


def _cell(form: str | None, value: Any) -> str:
    if value is None:
        return ""
    return (
        plain(value)
        if isinstance(value, str)
        else (form or ("{:.10g}" if isinstance(value, float) else "{}")).format(value)
    )
