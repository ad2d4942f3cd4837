"""`ptree-cf evaluate`"""

from collections.abc import Iterable
from typing import Any

import click

from ptree_cf.cli import inputs, output
from ptree_cf.cli.models import MODELS, build, model_flags
from ptree_cf.cli.scoring import compare, describe
from ptree_cf.splits import Split, folds_of


@click.command()
@click.argument("ratings", type=inputs.FILE)
@click.option(
    "--model",
    "names",
    type=click.Choice([*MODELS, "all"]),
    multiple=True,
    default=["item-knn", "baseline"],
    show_default=True,
    help="Repeatable.",
)
@inputs.split_flags
@click.option("--folds", type=click.IntRange(2), help="Cross-validate, and report the means.")
@model_flags
@inputs.reading_flags
@click.option("--format", "form", type=click.Choice(output.FORMATS), default="table")
def evaluate(ratings: str, names: tuple[str, ...], form: str, **flags: Any) -> None:
    """Fit models and report their errors on ratings that they have not seen.

    RATINGS is a delimited text file, or a saved store. Each model takes the options that it has.
    """
    inputs.refuse_together("test", "folds", "holdout")
    inputs.refuse_together("test", "by")
    models = build(MODELS if "all" in names else names, flags)
    splits: Iterable[Split]
    with output.working("Reading"):
        whole = inputs.read(ratings, flags)
        if folds := flags["folds"]:
            splits = folds_of(whole, folds, flags["seed"], flags["by"])
            how = f"Means of {folds} folds ({flags['by']} split)."
        else:
            split, how = inputs.hold_out(whole, flags)
            splits = [split]
    click.echo(f"{describe(whole)}.\n{how} {output.machine(flags['threads'])}", err=form != "table")
    output.write(compare(models, splits), form)
