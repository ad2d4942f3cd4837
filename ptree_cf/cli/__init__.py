"""The `ptree-cf` command. Progress and messages go to standard error."""

import re
import sys
import warnings

import click

from ptree_cf.cli.answers import predict, recommend, similar
from ptree_cf.cli.demo import demo
from ptree_cf.cli.evaluate import evaluate
from ptree_cf.cli.fit import fit
from ptree_cf.cli.output import plain
from ptree_cf.cli.study import study


@click.group(
    commands=[demo, evaluate, fit, predict, recommend, similar, study],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="ptree-cf")
def commands() -> None:
    """Exact neighbourhood recommenders on P-trees."""


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A user's mistake ends in one line, not a traceback."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say("Warning", str(message))
            commands(arguments, "ptree-cf", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _say("Error", error.format_message())
        return error.exit_code
    except click.Abort:
        return 130
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        _say("Error", _with_flags(str(error)) or "out of memory")
        return 1
    return 0


def _say(kind: str, message: str) -> None:
    print(f"{kind}: {plain(' '.join(message.splitlines()))}", file=sys.stderr)


def _with_flags(message: str) -> str:
    """The library's messages name keyword arguments, which a command has as flags."""
    message = message.replace("time=False", "--no-time")
    message = message.replace("rating=False", "--no-rating").replace("(False if", "(--no-rating if")
    message = message.replace("read_baskets", "--baskets")
    message = re.sub(
        r"(?<= )(user|item|rating|time|duplicates|encoding|separator)=", r"--\1 ", message
    )
    message = message.replace("learning_rate", "--learning-rate")
    return re.sub(r"(--\w+) (?=[ ,]|$)", r"\1", message)
