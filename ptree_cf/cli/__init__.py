"""The `ptree-cf` command. Results go to standard output, and progress and errors to standard error.

Each subcommand has a module of its own name, except that `sharded` holds `shard` and the commands
that read shards. The other modules are what the subcommands share:

- `inputs` and `splitting`: the flags for reading ratings, and for holding some out.
- `durations`: lengths of time, such as 28d.
- `model_flags`: the models by name, and the flags for their options.
- `saved_model` and `titles`: loading a fitted model, and showing item titles.
- `scoring` and `output`: comparing models, and printing the results.
"""

import click

from ptree.terminal.errors import run_command
from ptree.terminal.subcommands import LazyGroup

_SUBCOMMANDS = {
    "demo": (
        "demo",
        "Compare models on generated ratings and a generated shop, and explain a list.",
    ),
    "deviations": (
        "sharded",
        "Write Slope One's deviation for each pair of items, from the folder that `shard` wrote.",
    ),
    "evaluate": (
        "evaluate",
        "Fit models, and score their predictions and top-N lists on held-out ratings.",
    ),
    "fit": ("fit", "Fit a model to RATINGS, and save the model and the ratings in one file."),
    "lists": (
        "sharded",
        "Write the list of every user in the folder that `shard` wrote, as Parquet.",
    ),
    "neighbors": (
        "sharded",
        "List the most similar items to every item, from the folder that `shard` wrote.",
    ),
    "predict": (
        "predict",
        "Predict a rating for each user and item in the file PAIRS, in the file's order.",
    ),
    "recommend": ("recommend", "List the best items for each USER."),
    "serve": (
        "serve",
        "Answer requests for a saved model over HTTP, with a page for looking at its lists.",
    ),
    "shard": (
        "sharded",
        "Split a folder of Parquet files into shards by user, without loading all the ratings.",
    ),
    "similar": ("similar", "List the items that are most similar to each ITEM."),
    "study": (
        "study",
        "Rerun Lu and Perrizo's comparison of similarities, corrections and models on RATINGS.",
    ),
    "update": (
        "update",
        "Erase users or items from a saved model, and then add new ratings or events to it.",
    ),
}


@click.group(
    cls=LazyGroup,
    package=__name__,
    subcommands=_SUBCOMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="ptree-cf")
def commands() -> None:
    """Exact neighbourhood recommenders on P-trees."""


def main(arguments: list[str] | None = None) -> int:
    """Run `ptree-cf` with these arguments, or with the process's own. Return the exit status."""
    return run_command(commands, "ptree-cf", arguments)
