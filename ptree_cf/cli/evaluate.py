"""`ptree-cf evaluate`: fitting models and scoring them on held-out ratings."""

from typing import Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree.parallel import dask
from ptree_cf.cli import inputs, output, scoring, splitting
from ptree_cf.cli.durations import describe_length
from ptree_cf.cli.model_flags import (
    DEFAULT_FOR_LOGS,
    DEFAULT_FOR_RATINGS,
    MODELS,
    build,
    given_half_life,
    model_flags,
    suited,
)
from ptree_cf.evaluation.metrics import DEFAULT_N, check_held_out


@click.command("evaluate")
@inputs.ratings_argument
@click.option(
    "--model",
    "names",
    type=click.Choice([*MODELS, "all"]),
    multiple=True,
    help=f"A model to score. Repeatable.  [default: {DEFAULT_FOR_RATINGS} and baseline; for an "
    f"event log, {DEFAULT_FOR_LOGS}]",
)
@splitting.split_flags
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

    An event log with times is split by time. Its lists are scored beside popular, trending and
    buy-again, once for new items and, if people buy things again, once for all purchases.
    """
    splitting.check_split_flags(flags)
    with terminal.working("Reading"):
        all_ratings = inputs.read_input(ratings, flags)
        is_log, chosen = all_ratings.is_event_log, _choose(names, all_ratings)
        if is_log or not all(MODELS[name].predicts_ratings for name in chosen):
            n = n or DEFAULT_N
        if not n:
            for name in chosen:
                terminal.refuse_given(MODELS[name].list_options, "changes only lists: add -n")
        uses = {"seed": splitting.uses_seed(all_ratings, flags), "half_life": is_log}
        models = build(chosen, flags, all_ratings, [flag for flag in uses if uses[flag]])
        splits, summary = splitting.hold_out(all_ratings, flags)
        kinds = [scoring.NEW]
        if n or splits[0][1].is_event_log:
            kinds = scoring.kinds_of_list(splits)
            half_life = given_half_life(flags, all_ratings)
            baselines = scoring.baselines(splits[0][0], half_life, flags["threads"])
            if "all" in names and is_log:  # Popular stays plain: trending has the half-life.
                models |= baselines
            models |= {name: model for name, model in baselines.items() if name not in models}
            summary += f" Lists of {n or DEFAULT_N}."
            if isinstance(trending := models.get("trending"), cf.Popular) and trending.half_life:
                summary += f" Trending has a half-life of {describe_length(trending.half_life)}."
        else:
            check_held_out(*splits[0])
    click.echo(
        f"{scoring.describe_ratings(all_ratings)}.\n{terminal.escape_control_codes(summary)} "
        f"{output.describe_machine(flags['threads'])}",
        err=output_format != "table",
    )
    del all_ratings  # This frees memory before the fits. The splits keep what they need.
    with dask.connected(flags["scheduler"]) as client:
        tables = scoring.compare_models(models, splits, n, kinds, client)
    if is_log:
        scoring.print_log_scores(tables, output_format)
        if output_format == "table":
            click.echo(scoring.LEGEND)
    else:
        output.print_results(tables[kinds[0]], output_format)


def _choose(names: tuple[str, ...], ratings: cf.Ratings) -> list[str]:
    if "all" in names:
        return suited(ratings)
    if names:
        return list(names)
    return [DEFAULT_FOR_LOGS] if ratings.is_event_log else [DEFAULT_FOR_RATINGS, "baseline"]
