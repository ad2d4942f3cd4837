"""`ptree-cf evaluate`: fitting models and scoring them on held-out ratings."""

from collections.abc import Sequence
from typing import Any

import click

from ptree import terminal
from ptree.parallel import dask
from ptree_cf.cli import inputs, output
from ptree_cf.cli.model_flags import MODELS, build, model_flags, suited
from ptree_cf.cli.scoring import compare_models, describe_ratings
from ptree_cf.evaluation.metrics import DEFAULT_N, check_held_out, count_items_to_find
from ptree_cf.evaluation.splits import Folds, Split

_DEFAULT_MODELS = "item-knn", "baseline"


@click.command("evaluate")
@inputs.ratings_argument
@click.option(
    "--model",
    "names",
    type=click.Choice([*MODELS, "all"]),
    multiple=True,
    help="A model to score. Repeatable.  [default: item-knn, and baseline if there are ratings]",
)
@inputs.split_flags
@click.option("--folds", type=click.IntRange(2), help="Cross-validate, and report the means.")
@click.option(
    "-n",
    "--top",
    "n",
    type=click.IntRange(1),
    help="Also score top-N lists of this length, beside popular's.  [default for an event log: 10]",
)
@model_flags
@inputs.reading_flags
@terminal.scheduler_flag
@terminal.format_flag
def evaluate_command(
    ratings: tuple[str, ...],
    names: tuple[str, ...],
    n: int | None,
    output_format: str,
    **flags: Any,
) -> None:
    """Fit models, and score their predictions and top-N lists on held-out ratings.

    RATINGS is a file of text or Parquet, the folder or zip of MovieLens or the Netflix Prize, a
    file of saved ratings, or - for standard input. Several files are read as one. A model option
    applies to every chosen model that has it.
    """
    inputs.refuse_together("test", "probe", "folds", "holdout")
    inputs.refuse_together("test", "probe", "by")
    splits: Sequence[Split]
    with terminal.working("Reading"):
        all_ratings = inputs.read_input(ratings, flags)
        if "all" in names:
            chosen = suited(all_ratings)
        else:
            chosen = list(names) or [
                name for name in _DEFAULT_MODELS if name in suited(all_ratings)
            ]
        if all_ratings.is_event_log or not all(MODELS[name].predicts_ratings for name in chosen):
            n = n or DEFAULT_N
        if n:
            chosen = [*chosen, "popular"]  # the baseline for top-N lists
        else:
            for name in chosen:
                terminal.refuse_given(MODELS[name].list_options, "changes only lists: add -n")
        is_drawn = not (flags["test"] or flags["probe"] or flags["by"] == "time")
        models = build(chosen, flags, all_ratings, also_used=["seed"] if is_drawn else [])
        if folds := flags["folds"]:
            splits = Folds(all_ratings, folds, flags["seed"], flags["by"])
            split_summary = f"Means of {folds} folds ({flags['by']} split)."
        else:
            split, split_summary = inputs.hold_out(all_ratings, flags)
            check_held_out(*split)
            if n or split[1].is_event_log:
                count_items_to_find(*split)
            splits = [split]
    split_summary = terminal.escape_control_codes(split_summary)
    if n:
        split_summary += f" Lists of {n}."
    machine = output.describe_machine(flags["threads"])
    click.echo(
        f"{describe_ratings(all_ratings)}.\n{split_summary} {machine}", err=output_format != "table"
    )
    del all_ratings  # This frees memory before the fits. The splits keep what they need.
    with dask.connected(flags["scheduler"]) as client:
        output.print_results(compare_models(models, splits, n, client), output_format)
