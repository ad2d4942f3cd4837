"""The `ptree-cf` command. Results go to standard output, and progress and errors to standard error.

Each subcommand has a module of its own name, except that `sharded` holds `shard`, `neighbors` and
`deviations`. The other modules are what the subcommands share:

- `inputs`: the flags for reading ratings and holding some out.
- `model_flags`: the models by name, and the flags for their options.
- `saved_model` and `titles`: loading a fitted model, and showing item titles.
- `scoring` and `output`: comparing models, and printing the results.
"""

import click

from ptree import terminal
from ptree_cf.cli.demo import demo_command
from ptree_cf.cli.evaluate import evaluate_command
from ptree_cf.cli.fit import fit_command
from ptree_cf.cli.predict import predict_command
from ptree_cf.cli.recommend import recommend_command
from ptree_cf.cli.sharded import deviations_command, neighbors_command, shard_command
from ptree_cf.cli.similar import similar_command
from ptree_cf.cli.study import study_command


@click.group(
    commands=[
        demo_command,
        deviations_command,
        evaluate_command,
        fit_command,
        neighbors_command,
        predict_command,
        recommend_command,
        shard_command,
        similar_command,
        study_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="ptree-cf")
def commands() -> None:
    """Exact neighbourhood recommenders on P-trees."""


def main(arguments: list[str] | None = None) -> int:
    """Run `ptree-cf` with these arguments, or with the process's own. Return the exit status."""
    return terminal.run_command(commands, "ptree-cf", arguments)
