"""Progress bars and tables. Rich is imported where it is used, so that `--help` is quick."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import ptree
from ptree.tasks import thread_count

if TYPE_CHECKING:
    import polars as pl

format_flag = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table"
)

_MOST_DRAWN_ROWS = 1000
_FIGURE = re.compile(r"[\d.]+%?$")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TERMINAL_CODE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "ndcg": "NDCG",
    "fit_seconds": "fit",
    "predict_seconds": "predict",
    "list_seconds": "lists",
}
_CELLS = {
    **dict.fromkeys(["rmse", "mae", "ndcg", "precision", "recall"], "{:.4f}"),
    **dict.fromkeys(["score", "similarity", "deviation", "contribution"], "{:.4f}"),
    **dict.fromkeys(["fallbacks", "coverage"], "{:.1%}"),
    **dict.fromkeys(["fit_seconds", "predict_seconds", "list_seconds"], "{:.2f} s"),
    "prediction": "{:.2f}",
    "rating": "{:g}",
}


def machine(threads: int | None) -> str:
    return f"Kernels: {ptree.isa()}. Threads: {thread_count(threads)}."


@contextmanager
def working(title: str) -> Iterator[None]:
    """On a terminal, a bar that follows the stages of the work in the block."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=None)

        def show(stage: str, share: float) -> None:
            # Just short of the end, or Rich would stop the clock after the first stage.
            bar.update(task, description=f"{title}: {stage}", completed=share, total=1.001)

        with ptree.watch_progress(show):
            yield


def write(rows: pl.DataFrame | Sequence[Mapping[str, Any]], form: str = "table") -> None:
    import polars as pl

    table = pl.DataFrame(rows)
    if form == "json":
        click.echo(table.write_json())
    elif form == "csv":
        for at in range(0, max(len(table), 1), 100_000):
            part = _inert(table.slice(at, 100_000))
            click.echo(part.write_csv(include_header=at == 0), nl=False)
    else:
        _draw(table)


def plain(text: str) -> str:
    """`text` with its control codes spelled out, so that a terminal shows them."""
    return _CONTROL.sub(lambda code: ascii(code[0])[1:-1], text)


def _inert(table: pl.DataFrame) -> pl.DataFrame:
    """Text that a terminal or a spreadsheet would act on, changed so that neither does."""
    import polars as pl

    for column in table.select(pl.col(pl.String)):
        risky = column.filter(column.str.contains(rf"^\s*[=+\-@]|{_TERMINAL_CODE}")).unique()
        texts = [re.sub(r"^(?=\s*[=+\-@])(?!-?[\d.]+$)", "'", plain(text)) for text in risky]
        table = table.with_columns(column.replace(risky, pl.Series(texts, dtype=pl.String)))
    return table


def _draw(table: pl.DataFrame) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    headings = [_HEADINGS.get(name, name) for name in table.columns]
    columns = [[_cell(column.name, value) for value in column] for column in table]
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


def _cell(name: str, value: Any) -> str:
    if value is None:
        return ""
    return plain(value) if isinstance(value, str) else _CELLS.get(name, "{}").format(value)
