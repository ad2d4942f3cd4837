"""`ptree-cf demo`"""

import click
import numpy as np

import ptree_cf as cf
from ptree_cf.cli import output
from ptree_cf.cli.models import MODELS
from ptree_cf.cli.scoring import compare, describe

_USERS, _ITEMS, _SHOWN = 20_000, 2_000, 5


@click.command()
def demo() -> None:
    """Predict generated ratings by closed k-NN, Slope One and SVD. Needs no files or network."""
    with output.working("Generating ratings"):
        ratings = cf.Ratings(*cf.datasets.netflix_like(_USERS, _ITEMS))
        train, test = cf.split(ratings)
    i, j = ratings.items[ratings.columns.order[:2]]
    both = ratings.item(i).present & ratings.item(j).present
    both_like = (ratings.item(i) >= 4) & (ratings.item(j) >= 4)
    click.echo(
        f"Generated data: {describe(ratings)}.\n"
        f"{output.machine(None)}\n\n"
        f"As P-trees they take {ratings.nbytes / len(ratings):.1f} bytes a rating. "
        f"By AND and popcount, {both.count():,} users\n"
        f"rated both items {i} and {j}, and {both_like.count():,} gave both 4 or more.\n\n"
        f"Errors on {len(test):,} held-out ratings:"
    )
    models = {name: MODELS[name]() for name in ("item-knn", "slope-one", "svd", "baseline")}
    output.write(compare(models, [(train, test)]))

    click.echo("Some of closed k-NN's predictions:")
    knn = cf.ItemKNN().fit(train)
    some = test.to_frame()[np.linspace(0, len(test) - 1, _SHOWN, dtype=int)]
    predicted = knn.predict(some["user"], some["item"], details=True)
    output.write(some.hstack(predicted.select("prediction", "neighbors")).to_dicts())
    click.echo("To try your own ratings: ptree-cf evaluate FILE")
