"""The arguments and flags that the `ptree` and `ptree-cf` commands both take."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)
FILE_OR_FOLDER = click.Path(exists=True, allow_dash=True)
encoding_flag = click.option(
    "--encoding", default="utf-8", show_default=True, help="The encoding of text files."
)
date_order_flag = click.option(
    "--date-order",
    type=click.Choice(["dmy", "mdy", "ymd"]),
    help="The order of day, month and year in dates such as 9/7/24.",
)
scheduler_flag = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster that has this scheduler."
)
format_flag = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="How to print the results.",
)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Combine decorators into one, which acts as if they were stacked in this order."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def out_flag(help_text: str) -> Callable[[Command], Command]:
    """The required `--out` flag, for a command that writes one file."""
    path_type = click.Path(dir_okay=False, path_type=Path)
    return click.option("-o", "--out", type=path_type, required=True, help=help_text)


def check_output(out: Path, inputs: Iterable[str | None]) -> None:
    """Check, before any long work, that `out` is in a folder that exists and is not an input."""
    if not out.parent.is_dir():
        raise click.UsageError(f"there is no folder {out.parent} to write {out.name} in")
    for source in inputs:
        if source and out.exists() and os.path.exists(source) and out.samefile(source):
            raise click.UsageError(f"the output would replace {source}: choose another name")
