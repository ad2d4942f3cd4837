"""Progress bars and tables. Rich is imported where it is used, so that `--help` is quick."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ptree
from ptree.tasks import thread_count

FORMATS = ("table", "csv", "json")

_FIGURE = re.compile(r"[\d.]+%?$")
_HEADINGS = {"rmse": "RMSE", "mae": "MAE", "fit_seconds": "fit", "predict_seconds": "predict"}
_CELLS = {
    "rmse": "{:.4f}",
    "mae": "{:.4f}",
    "fallbacks": "{:.1%}",
    "fit_seconds": "{:.2f} s",
    "predict_seconds": "{:.2f} s",
    "prediction": "{:.2f}",
    "rating": "{:g}",
}


def machine(threads: int | None) -> str:
    return f"Kernels: {ptree.isa()}. Threads: {thread_count(threads)}."


@contextmanager
def working(title: str) -> Iterator[None]:
    """On a terminal, a bar that follows the stages of the work in the block."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None)

        def show(stage: str, share: float) -> None:
            # Just short of the end, or Rich would stop the clock after the first stage.
            bar.update(task, description=f"{title}: {stage}", completed=share, total=1.001)

        with ptree.watch_progress(show):
            yield


def write(rows: Sequence[Mapping[str, Any]], form: str = "table") -> None:
    if form == "json":
        print(json.dumps(rows, indent=2))
    elif form == "csv":
        writer = csv.DictWriter(sys.stdout, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    else:
        from rich import box
        from rich.console import Console
        from rich.table import Table

        table = Table(box=box.SIMPLE_HEAD)
        for name, value in rows[0].items():
            justify: Any = (
                "left" if isinstance(value, str) and not _FIGURE.match(value) else "right"
            )
            table.add_column(_HEADINGS.get(name, name), justify=justify, overflow="fold")
        for row in rows:
            table.add_row(*(_cell(name, value) for name, value in row.items()))
        Console(markup=False, highlight=False).print(table)


def _cell(name: str, value: Any) -> str:
    return value if isinstance(value, str) else _CELLS.get(name, "{}").format(value)
