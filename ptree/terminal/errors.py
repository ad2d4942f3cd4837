"""Running a command so that each error or warning is one line on standard error."""

import re
import warnings

import click

from ptree.terminal.output import escape_control_codes
from ptree.terminal.streams import checked_output, without_closed_streams
from ptree.terminal.subcommands import LazyGroup

_INTERRUPTED_STATUS = 130  # The shell's convention for Ctrl-C: 128 + SIGINT.
# A word in a message that may be a keyword argument: "min_support", "rating=" or "time=False".
_KEYWORD = re.compile(r"(?<=[ (])(?P<name>[a-z_]+)(?P<value>=False|=True|=|(?=[ ,)]|$))")


@without_closed_streams()
def run_command(commands: LazyGroup, program: str, arguments: list[str] | None) -> int:
    """Run the command that `arguments` name, and return the exit status.

    Errors that a user can cause are printed without a traceback. With `arguments` of None, the
    process's own are used.
    """

    def warn(message: Warning | str, *_: object, **__: object) -> None:
        text = str(message)  # Few warnings name an option, and finding the flags takes a moment.
        _report("Warning", _keywords_to_flags(text, _flags_of(commands)) if "=" in text else text)

    try:
        with checked_output(), warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = warn
            try:
                commands(arguments, program, standalone_mode=False)
            except click.exceptions.NoArgsIsHelpError as error:
                click.echo(error.format_message())
    except BrokenPipeError:  # A reader such as `head` has all that it wants.
        return 1
    except click.ClickException as error:
        _report("Error", error.format_message())
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        return _INTERRUPTED_STATUS
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        # A MemoryError from a failed allocation has no message.
        _report("Error", _keywords_to_flags(str(error), _flags_of(commands)) or "out of memory")
        return 1
    return 0


def note(text: str) -> None:
    """Print `text` as one line on standard error, with any control codes in it spelled out."""
    click.echo(escape_control_codes(text), err=True)


def _report(kind: str, message: str) -> None:
    note(f"{kind}: {' '.join(message.splitlines())}")


def _flags_of(commands: LazyGroup) -> set[str]:
    """Return the flags of every subcommand. This imports them all, so it waits for an error."""
    return {
        flag
        for name in commands.commands
        for option in commands.load(name).params
        for flag in (*option.opts, *option.secondary_opts)
    }


def _keywords_to_flags(message: str, flags: set[str]) -> str:
    """Rewrite the Python names in a library message as the matching command-line flags.

    For example, "min_support" becomes "--min-support", "time=False" becomes "--no-time", and
    "read_baskets" becomes "--baskets".
    """

    def as_flag(match: re.Match[str]) -> str:
        name = match["name"].removeprefix("read_").replace("_", "-")
        value = match["value"]
        flag = f"--no-{name}" if value == "=False" else f"--{name}"
        is_ordinary_word = not value and "_" not in match["name"]
        if is_ordinary_word or flag not in flags:
            return match[0]
        next_character = message[match.end() : match.end() + 1]
        has_argument = value == "=" and next_character not in ("", " ", ",", ";")
        return f"{flag} " if has_argument else flag

    return _KEYWORD.sub(as_flag, message)
