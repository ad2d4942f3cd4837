"""The `ptree` command. Results go to standard output, and progress and errors to standard error.

`query` holds the subcommands `info`, `build` and `query`. `classify` and `rules` each hold the
subcommand of that name, and `inputs` reads the files that they are given.
"""

import click

from ptree import terminal
from ptree.cli.classify import classify_command
from ptree.cli.query import build_command, info_command, query_command
from ptree.cli.rules import rules_command


@click.group(
    commands=[build_command, classify_command, info_command, query_command, rules_command],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="ptree-cf")
def commands() -> None:
    """Query and mine tables and satellite scenes as P-trees."""


def main(arguments: list[str] | None = None) -> int:
    """Run `ptree` with these arguments, or with the process's own. Return the exit status."""
    return terminal.run_command(commands, "ptree", arguments)
