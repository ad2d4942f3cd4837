"""The check that a command does not write over its input, under any name."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from ptree.storage import container
from ptree.storage.atomic_write import check_replaceable
from ptree.terminal.flags import input_paths


def check_output(
    out: Path, also_read: Iterable[str | None] = (), is_earlier_result: bool = False
) -> None:
    """Check, before any long work, that the running command can write `out` and does not read it.

    The inputs are the values of every parameter that must be an existing path, so a new flag is
    covered without being listed. Files are compared by identity, which sees through links.

    Any file in an input folder may be read, and any file at all may be behind a pipe. These are
    not replaced either, unless `out` is the result of an earlier run, as a saved file is.

    Args:
        out: The file that the command will write.
        also_read: The files that the inputs refer to, such as those of a virtual raster.
        is_earlier_result: Whether the caller knows that an earlier run wrote `out`.
    """
    if not out.parent.is_dir():
        raise click.UsageError(f"there is no folder {out.parent} to write {out.name} in")
    if not out.exists():
        return
    existing = out.stat()
    may_be_input = existing.st_size and not (is_earlier_result or container.is_stored(out))
    for source in filter(None, (*input_paths(), *also_read)):
        name = "standard input" if source == "-" else source
        if (status := _status(source)) is None:
            continue
        if os.path.samestat(status, existing):
            raise click.UsageError(f"the output would replace {name}: choose another name")
        if may_be_input and stat.S_ISDIR(status.st_mode) and _holds(source, existing):
            raise click.UsageError(
                f"the output would replace {out}, a file of the input {name}: choose another name"
            )
        if may_be_input and stat.S_ISFIFO(status.st_mode):
            raise click.UsageError(
                f"the output would replace {out}, which may be what is piped to {name}: "
                "choose another name"
            )
    check_replaceable(out)


def _status(source: str) -> os.stat_result | None:
    """Return the status of a file or of standard input, or None if there is no such file."""
    with suppress(OSError, AttributeError):  # A program may put any object in sys.stdin.
        return os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
    return None


def _holds(folder: str, file: os.stat_result) -> bool:
    """Return whether a file is anywhere below a folder, following links as the readers do."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real_parent := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real_parent)
        statuses = (_status(os.path.join(parent, name)) for name in names)
        if any(os.path.samestat(status, file) for status in statuses if status):
            return True
    return False
