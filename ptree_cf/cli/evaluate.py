"""`ptree-cf evaluate`"""

from collections.abc import Sequence
from typing import Any

import click

from ptree import terminal
from ptree.parallel import dask
from ptree_cf.cli import inputs, output
from ptree_cf.cli.model_flags import MODELS, build, model_flags, suited
from ptree_cf.cli.scoring import compare, describe
from ptree_cf.evaluation.metrics import USUAL_N
from ptree_cf.evaluation.splits import Folds, Split


@click.command()
@click.argument("ratings", type=terminal.FILE_OR_FOLDER)
@click.option(
    "--model",
    "names",
    type=click.Choice([*MODELS, "all"]),
    multiple=True,
    help="Repeatable.  [default: item-knn, and baseline if there are ratings]",
)
@inputs.split_flags
@click.option("--folds", type=click.IntRange(2), help="Cross-validate, and report the means.")
@click.option(
    "-n",
    "--top",
    "n",
    type=click.IntRange(1),
    help="Also score lists of this length, beside popular's.  [default for purchases: 10]",
)
@model_flags
@inputs.reading_flags
@terminal.scheduler_flag
@terminal.format_flag
def evaluate(ratings: str, names: tuple[str, ...], n: int | None, form: str, **flags: Any) -> None:
    """Fit models and report their errors and lists on ratings that they have not seen.

    RATINGS is a file of text or Parquet, the folder or zip of MovieLens or the Netflix Prize, a
    saved store, or - for standard input. Each model takes the options that it has.
    """
    inputs.refuse_together("test", "probe", "folds", "holdout")
    inputs.refuse_together("test", "probe", "by")
    splits: Sequence[Split]
    with terminal.working("Reading"):
        whole = inputs.read(ratings, flags)
        chosen = list(names) or [name for name in ("item-knn", "baseline") if name in suited(whole)]
        chosen = suited(whole) if "all" in names else chosen
        if whole.is_purchase_log or not all(MODELS[name].predicts_ratings for name in chosen):
            n = n or USUAL_N
        models = build([*chosen, *["popular"] * bool(n)], flags, whole)
        if folds := flags["folds"]:
            splits = Folds(whole, folds, flags["seed"], flags["by"])
            how = f"Means of {folds} folds ({flags['by']} split)."
        else:
            split, how = inputs.hold_out(whole, flags)
            splits = [split]
    how += f" Lists of {n}." if n else ""
    click.echo(f"{describe(whole)}.\n{how} {output.machine(flags['threads'])}", err=form != "table")
    del whole  # of which the splits have what they need
    with dask.connected(flags["scheduler"]) as client:
        output.write(compare(models, splits, n, client), form)
