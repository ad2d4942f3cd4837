"""What both commands share: flags, errors, progress bars and tables.

Rich and Polars are imported where they are used, so that `--help` is quick.
"""

from __future__ import annotations

import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

import ptree

if TYPE_CHECKING:
    import polars as pl

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
FILE_OR_FOLDER = click.Path(exists=True, allow_dash=True)
encoding_flag = click.option(
    "--encoding", default="utf-8", show_default=True, help="Of text files."
)
scheduler_flag = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster that has this scheduler."
)
format_flag = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table"
)

_MOST_DRAWN_ROWS = 1000
_FIGURE = re.compile(r"[\d.]+%?$")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TERMINAL_CODE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def out_flag(text: str) -> Callable[[Command], Command]:
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option("-o", "--out", type=kind, required=True, help=text)


def check_output(out: Path, inputs: Iterable[str | None]) -> None:
    """Fail before the work, not after it."""
    if not out.parent.is_dir():
        raise click.UsageError(f"there is no folder {out.parent} to write {out.name} in")
    for source in inputs:
        if source and out.exists() and os.path.exists(source) and out.samefile(source):
            raise click.UsageError(f"the output would replace {source}: choose another name")


def run(commands: click.Group, name: str, arguments: list[str] | None) -> int:
    """Run a command. A user's mistake ends in one line, not a traceback."""
    flags = {
        flag
        for each in commands.commands.values()
        for option in each.params
        for flag in (*option.opts, *option.secondary_opts)
    }
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say("Warning", str(message))
            commands(arguments, name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _say("Error", error.format_message())
        return error.exit_code
    except click.Abort:
        return 130
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        _say("Error", _with_flags(str(error), flags) or "out of memory")
        return 1
    return 0


def _say(kind: str, message: str) -> None:
    print(f"{kind}: {plain(' '.join(message.splitlines()))}", file=sys.stderr)


def _with_flags(message: str, flags: set[str]) -> str:
    """The library's messages name keyword arguments, which a command has as flags."""

    def as_flag(found: re.Match[str]) -> str:
        name, value = found["name"].removeprefix("read_").replace("_", "-"), found["value"]
        flag = f"--no-{name}" if value == "=False" else f"--{name}"
        if flag not in flags or not (value or "_" in found["name"]):
            return found[0]
        is_followed = value == "=" and found.string[found.end() :][:1] not in ("", " ", ",")
        return flag + " " * is_followed

    return re.sub(
        r"(?<=[ (])(?P<name>[a-z_]+)(?P<value>=False|=True|=|(?=[ ,)]|$))", as_flag, message
    )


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
