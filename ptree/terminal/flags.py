"""The arguments and flags that the `ptree` and `ptree-cf` commands both take."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from ptree.readers.source import is_parquet
from ptree.storage.container import is_stored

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
header_flag = click.option(
    "--header/--no-header", default=None, help="Whether the first row has the column names."
)
sheet_flag = click.option(
    "--sheet", metavar="NAME", help="The sheet to read, if an Excel workbook has several."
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


def is_given(name: str) -> bool:
    """Whether the user gave this parameter, rather than leaving it at its default."""
    source = click.get_current_context().get_parameter_source(name)
    return source not in (None, ParameterSource.DEFAULT)


def refuse_given(names: Iterable[str], reason: str) -> None:
    """Refuse any of these parameters that the user gave. The message is its flag, then `reason`."""
    given = set(filter(is_given, names))
    for option in click.get_current_context().command.params:
        if option.name in given:
            raise click.UsageError(
                f"{'/'.join([option.opts[-1], *option.secondary_opts])} {reason}"
            )


def refuse_idle_file_flags() -> None:
    """Refuse `--mmap` or `--encoding` if none of the command's inputs is of the kind it is for."""
    if is_given("mmap") and not any(map(is_stored, input_paths())):
        refuse_given(["mmap"], "is for saved files, and none is read")
    if is_given("encoding") and all(is_stored(path) or is_parquet(path) for path in input_paths()):
        refuse_given(["encoding"], "is for text files, and none is read")


def input_paths() -> Iterator[str]:
    """Yield the command's inputs: the values of its parameters that must be existing paths."""
    context = click.get_current_context()
    for parameter in context.command.params:
        if isinstance(parameter.type, click.Path) and parameter.type.exists:
            value = context.params[str(parameter.name)]
            paths = value if isinstance(value, tuple) else [value]
            yield from map(os.fspath, filter(None, paths))
