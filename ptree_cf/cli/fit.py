"""`ptree-cf fit`: fitting one model and saving it for `predict`, `recommend` and `similar`."""

from pathlib import Path
from typing import Any

import click

from ptree import terminal
from ptree_cf.cli import inputs
from ptree_cf.cli.model_flags import (
    DEFAULT_FOR_LOGS,
    DEFAULT_FOR_RATINGS,
    MODELS,
    build,
    default_model,
    model_flags,
)
from ptree_cf.cli.scoring import describe_ratings
from ptree_cf.cli.sharded import PathOrURL, cluster_flags, fit_to_shards, holds_shards, is_url


@click.command("fit")
@click.argument("ratings", type=PathOrURL(exists=True, allow_dash=True), nargs=-1, required=True)
@click.option(
    "-o", "--out", type=PathOrURL(dir_okay=False), required=True, help="The model file to write."
)
@click.option(
    "--model",
    "name",
    type=click.Choice(list(MODELS)),
    help=f"The model to fit.  [default: {DEFAULT_FOR_RATINGS}; for an event log, "
    f"{DEFAULT_FOR_LOGS}]",
)
@inputs.probe_flag
@model_flags
@inputs.reading_flags
@cluster_flags
def fit_command(
    ratings: tuple[str, ...],
    out: str,
    name: str | None,
    scheduler: str | None,
    storage_options: dict[str, Any],
    **flags: Any,
) -> None:
    """Fit a model to RATINGS, and save the model and the ratings in one file.

    RATINGS may also be an event log, such as purchases, which has no rating column. Several files
    are read as one.

    RATINGS may also be the folder that `shard` wrote. The model is then item-knn or, by default for
    an event log, sparse-ease. It holds no ratings, so it answers for histories and not for user
    ids, and `lists` writes the users' lists.
    """
    if not is_url(out):
        terminal.check_output(Path(out))
    if holds_shards(ratings):
        fit_to_shards(ratings[0], out, name, scheduler, storage_options, flags)
        return
    terminal.refuse_given(["scheduler", "storage_options"], "is for a folder of shards")
    if is_url(out):
        raise click.UsageError("--out may be a URL only for a folder of shards")
    with terminal.working("Reading"):
        train = inputs.read_input(ratings, flags)
        if flags["probe"]:
            train, _ = inputs.split_probe(train, flags)
    name = name or default_model(train)
    (model,) = build([name], flags, train).values()
    with terminal.working(name):
        model.fit(train).save(out)
    megabytes = Path(out).stat().st_size / 1e6
    summary = describe_ratings(train)
    click.echo(f"Fitted {name} to {summary}. Wrote {out} ({megabytes:,.1f} MB).", err=True)
