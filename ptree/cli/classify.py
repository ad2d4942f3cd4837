"""`ptree classify`"""

from pathlib import Path
from typing import Any

import click
import numpy as np

import ptree
from ptree import terminal
from ptree._util.arrays import Array
from ptree.cli import inputs
from ptree.parallel import dask
from ptree.storage import container
from ptree.storage.atomic_write import replacing

_CELLS = {"recall": "{:.1%}"}


@click.command()
@click.argument("paths", metavar="BANDS...", type=terminal.FILE, nargs=-1, required=True)
@click.option("--labels", type=terminal.FILE, required=True, help="A raster of known classes.")
@terminal.out_flag("The GeoTIFF to write. The preview and the confusion matrix go beside it.")
@click.option(
    "-k", "--k", default=5, show_default=True, help="The neighbours that vote, with ties."
)
@click.option(
    "--metric",
    type=click.Choice(["euclidean", "manhattan", "chebyshev", "hobbit"]),
    default="euclidean",
    show_default=True,
)
@click.option(
    "--unlabeled", type=int, metavar="VALUE", help="A label that means none, beside nodata."
)
@click.option("--sample", default=100_000, show_default=True, help="The most pixels to train on.")
@click.option(
    "--block", default=64, show_default=True, help="The side of a held-out square, in pixels."
)
@click.option("--folds", default=5, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--threads", type=int, help="[default: all CPUs]")
@terminal.scheduler_flag
@terminal.format_flag
def classify(paths: tuple[str, ...], labels: str, out: Path, form: str, **flags: Any) -> None:
    """Classify every pixel of a scene by closed k-NN, from the pixels that have labels.

    The accuracy is measured on square blocks of pixels that were held out of training in turn.
    """
    from ptree.raster import classification, training_pixels

    picture, matrix = out.with_suffix(".png"), out.with_name(f"{out.stem}-confusion.csv")
    inputs.check_geotiff(out)
    if any(map(container.is_stored, paths)):
        raise click.UsageError("classify reads raster files a window at a time: give it the bands")
    for output in out, picture, matrix:
        terminal.check_output(output, [*paths, labels])
    if any(Path(path).samefile(labels) for path in paths):
        raise click.UsageError(f"{labels} is among the bands, which would give the classes away")
    classifier = ptree.mining.ClosedKNNClassifier(flags["k"], flags["metric"], flags["threads"])
    with dask.connected(flags["scheduler"]) as client, terminal.working("Closed k-NN"):
        pixels = ptree.raster.labeled_pixels(
            paths, labels, most=flags["sample"], unlabeled=flags["unlabeled"], seed=flags["seed"]
        )
        predicted = training_pixels.held_out_predictions(
            classifier, pixels, flags["block"], flags["folds"], flags["seed"]
        )
        areas = ptree.raster.classify(
            classifier.fit(pixels.bands, pixels.classes), paths, out, client=client
        )
    classes = classifier.classes_
    classification.preview(out, classes, picture)
    confusion = _confusion(classes, pixels.classes, predicted)
    with replacing(matrix) as temporary:
        confusion.write_csv(temporary)
    click.echo(
        f"Accuracy {np.mean(predicted == pixels.classes):.1%} on {len(predicted):,} labelled "
        f"pixels, with blocks of {flags['block']} by {flags['block']} held out.\n"
        f"Wrote {out}, {picture} and {matrix}.\n"
        "A row is a true class, and a column a predicted one.",
        err=form != "table",
    )
    colors = [f"#{bytes(color[:3]).hex()}" for color in classification.colors(len(classes))]
    shown = confusion.with_columns(mapped=np.array(list(areas.values())), color=np.array(colors))
    terminal.write(shown, form, _CELLS)


def _confusion(classes: Array, actual: Array, predicted: Array) -> Any:
    import polars as pl

    cells = classes.searchsorted(actual) * len(classes) + classes.searchsorted(predicted)
    counts = np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1)
    columns = {str(name): column for name, column in zip(classes, counts.T, strict=True)}
    return pl.DataFrame(
        {"class": classes, **columns, "recall": counts.diagonal() / counts.sum(axis=1)}
    )
