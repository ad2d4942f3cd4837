"""The arguments and flags that the `ptree` and `ptree-cf` commands both take."""

from collections.abc import Callable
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
mmap_flag = click.option(
    "--mmap", is_flag=True, help="Map the saved file instead of copying it. It must not change."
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
