"""`ptree-cf fit`"""

from pathlib import Path
from typing import Any

import click

import ptree_cf as cf
from ptree import terminal
from ptree_cf.cli import inputs
from ptree_cf.cli.model_flags import MODELS, build, model_flags
from ptree_cf.cli.scoring import describe


@click.command()
@click.argument("ratings", type=terminal.FILE_OR_FOLDER)
@terminal.out_flag("The model file to write.")
@click.option(
    "--model", "name", type=click.Choice(list(MODELS)), default="item-knn", show_default=True
)
@inputs.probe_flag
@model_flags
@inputs.reading_flags
def fit(ratings: str, out: Path, name: str, **flags: Any) -> None:
    """Fit a model to RATINGS or a purchase log, and save it with them in one file."""
    terminal.check_output(out, [ratings, flags["item_features"], flags["probe"]])
    with terminal.working("Reading"):
        known = inputs.read(ratings, flags)
        if flags["probe"]:
            known, _ = cf.split_probe(known, flags["probe"], encoding=flags["encoding"])
    (model,) = build([name], flags, known).values()
    with terminal.working(name):
        model.fit(known).save(out)
    size = out.stat().st_size / 1e6
    click.echo(f"Fitted {name} to {describe(known)}. Wrote {out} ({size:,.1f} MB).", err=True)
