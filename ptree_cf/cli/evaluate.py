"""`ptree-cf evaluate`"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

import ptree_cf as cf
from ptree import storage
from ptree_cf.cli import output
from ptree_cf.cli.scoring import compare, describe
from ptree_cf.evaluation import folds_of
from ptree_cf.knn import EFFECTS
from ptree_cf.model import Model
from ptree_cf.similarity import CORRECTIONS, SIMILARITIES

Command = TypeVar("Command", bound=Callable[..., Any])

_FILE = click.Path(exists=True, dir_okay=False)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)
_KNN = cf.ItemKNN().options()
_COLUMN = "The {} column: a name, or a position from 1."


def _knn_option(name: str, *choices: str | None, **settings: Any) -> Callable[[Command], Command]:
    """An option of ItemKNN, with the model's default. "none" stands for None."""
    if choices:
        settings["type"] = click.Choice([choice or "none" for choice in choices])
        settings["callback"] = lambda _, __, value: None if value == "none" else value
    return click.option(f"--{name}", default=_KNN[name], show_default=True, **settings)


@click.command()
@click.argument("ratings", type=_FILE)
@click.option(
    "--model",
    "names",
    type=click.Choice(["item-knn", "baseline"]),
    multiple=True,
    help="Repeatable.  [default: both]",
)
@click.option("--test", type=_FILE, help="Train on all of RATINGS and test on this file.")
@click.option("--folds", type=click.IntRange(2), help="Cross-validate, and report the means.")
@click.option(
    "--holdout",
    type=_SHARE,
    default=0.2,
    show_default=True,
    help="The share of RATINGS to test on.",
)
@click.option(
    "--by",
    type=click.Choice(["random", "user", "time"]),
    default="random",
    show_default=True,
    help="Hold out any ratings, a share of each user's, or the latest.",
)
@click.option("--seed", default=0, show_default=True, help="For the split or the folds.")
@_knn_option("k", help="The neighbours that vote.")
@_knn_option("similarity", "auto", *SIMILARITIES)
@_knn_option("correction", "auto", *CORRECTIONS)
@_knn_option("effects", *EFFECTS)
@_knn_option("damping", help="Added to the sum of the similarities.")
@click.option("--closed/--open", default=True, help="Whether ties with the k-th neighbour vote.")
@click.option("--memory", type=float, metavar="BYTES", help="For similarities, such as 2e9.")
@click.option("--threads", type=int, help="[default: all CPUs]")
@click.option("--user", metavar="COLUMN", help=_COLUMN.format("user"))
@click.option("--item", metavar="COLUMN", help=_COLUMN.format("item"))
@click.option("--rating", metavar="COLUMN", help=_COLUMN.format("rating"))
@click.option("--time", metavar="COLUMN", help=_COLUMN.format("time"))
@click.option("--no-time", is_flag=True, help="Leave the time column out.")
@click.option(
    "--duplicates",
    type=click.Choice(["first", "last", "mean"]),
    help="For a pair with different ratings that times do not settle.",
)
@click.option("--format", "form", type=click.Choice(output.FORMATS), default="table")
def evaluate(
    ratings: str,
    names: tuple[str, ...],
    test: str | None,
    folds: int | None,
    holdout: float,
    by: Any,
    seed: int,
    no_time: bool,
    form: str,
    **options: Any,
) -> None:
    """Fit models and report their errors on ratings that they have not seen.

    RATINGS is a delimited text file, or a saved store.
    """
    _refuse_together("test", "folds", "holdout")
    _refuse_together("test", "folds", "by")
    knn = cf.ItemKNN(**{name: options.pop(name) for name in _KNN})
    models: dict[str, Model] = {"item-knn": knn, "baseline": cf.Baseline(threads=knn.threads)}
    if no_time:
        options["time"] = False

    splits: Iterable[tuple[cf.Ratings, cf.Ratings]]
    with output.working("Reading"):
        whole = _read(ratings, options)
        if test:
            splits = [(whole, held := _read(test, options | {"like": whole}))]
            how = f"Tested on the {len(held):,} ratings of {test}."
        elif folds:
            splits, how = folds_of(whole, folds, seed), f"Means of {folds} folds."
        else:
            train, held = cf.split(whole, holdout, by, seed)
            splits = [(train, held)]
            how = f"Tested on {len(held):,} held out ({by} split)."
    click.echo(f"{describe(whole)}.\n{how} {output.machine(knn.threads)}", err=form != "table")
    output.write(compare({name: models[name] for name in names or models}, splits), form)


def _read(path: str, options: dict[str, Any]) -> cf.Ratings:
    if storage.is_stored(path):
        if given := [name for name in options if name != "like" and options[name] is not None]:
            raise click.UsageError(f"--{given[0]} is for text files, and {path} is a saved store")
        ratings, advice = cf.load(path), ""
    else:
        ratings, advice = cf.read_ratings(path, **options), ": name one with rating="
    if ratings.is_purchase_log:
        raise ValueError(f"{path} has no rating column to predict{advice}")
    return ratings


def _refuse_together(*names: str) -> None:
    source = click.get_current_context().get_parameter_source
    given = [f"--{name}" for name in names if source(name) != ParameterSource.DEFAULT]
    if len(given) > 1:
        raise click.UsageError(f"{' and '.join(given)} cannot be used together")
