"""The `ptree` command. Progress and messages go to standard error."""

import click

from ptree import terminal
from ptree.cli.classify import classify
from ptree.cli.query import build, info, query
from ptree.cli.rules import rules


@click.group(
    commands=[build, classify, info, query, rules],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="ptree-cf")
def commands() -> None:
    """Query and mine tables and satellite scenes as P-trees."""


def main(arguments: list[str] | None = None) -> int:
    return terminal.run(commands, "ptree", arguments)
