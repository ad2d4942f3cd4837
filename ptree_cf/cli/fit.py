"""`ptree-cf fit`"""

import os
from pathlib import Path
from typing import Any

import click

from ptree_cf.cli import inputs, output
from ptree_cf.cli.models import MODELS, build, model_flags
from ptree_cf.cli.scoring import describe


@click.command()
@click.argument("ratings", type=inputs.FILE)
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    metavar="MODEL",
    help="The file to write.",
)
@click.option(
    "--model", "name", type=click.Choice(list(MODELS)), default="item-knn", show_default=True
)
@model_flags
@inputs.reading_flags
def fit(ratings: str, out: Path, name: str, **flags: Any) -> None:
    """Fit a model to RATINGS or a purchase log, and save it with them in one file."""
    if not out.parent.is_dir():
        raise click.UsageError(f"there is no folder {out.parent} to write {out.name} in")
    for source in filter(None, (ratings, flags["item_features"])):
        if out.exists() and os.path.samefile(out, source):
            raise click.UsageError(f"the model would replace {source}: choose another --out")
    with output.working("Reading"):
        known = inputs.read(ratings, flags)
    (model,) = build([name], flags, known).values()
    with output.working(name):
        model.fit(known).save(out)
    size = out.stat().st_size / 1e6
    click.echo(f"Fitted {name} to {describe(known)}. Wrote {out} ({size:,.1f} MB).", err=True)
