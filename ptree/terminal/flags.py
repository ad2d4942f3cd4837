"""The arguments and flags that both commands have."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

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
