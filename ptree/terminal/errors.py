"""Running a command: its errors, warnings and progress bar."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

import ptree
from ptree.terminal.output import plain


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
    except (click.Abort, KeyboardInterrupt):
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
