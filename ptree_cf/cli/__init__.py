"""The `ptree-cf` command. Progress and messages go to standard error."""

import click

from ptree import terminal
from ptree_cf.cli.demo import demo
from ptree_cf.cli.evaluate import evaluate
from ptree_cf.cli.fit import fit
from ptree_cf.cli.predict import predict, recommend, similar
from ptree_cf.cli.sharded import deviations, neighbors, shard
from ptree_cf.cli.study import study


@click.group(
    commands=[
        demo,
        deviations,
        evaluate,
        fit,
        neighbors,
        predict,
        recommend,
        shard,
        similar,
        study,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="ptree-cf")
def commands() -> None:
    """Exact neighbourhood recommenders on P-trees."""


def main(arguments: list[str] | None = None) -> int:
    return terminal.run(commands, "ptree-cf", arguments)
