"""`ptree-cf demo`"""

import click
import numpy as np

import ptree_cf as cf
from ptree import terminal
from ptree_cf.cli import output
from ptree_cf.cli.model_flags import MODELS
from ptree_cf.cli.predict import with_reasons
from ptree_cf.cli.scoring import compare, describe

_USERS, _ITEMS = 20_000, 2_000


@click.command()
def demo() -> None:
    """Compare k-NN, Slope One and SVD on generated ratings, and explain a top-10 list."""
    with terminal.working("Generating ratings"):
        ratings = cf.Ratings(*cf.datasets.netflix_like(_USERS, _ITEMS))
        train, test = cf.split(ratings)
    i, j = ratings.items[ratings.columns.by_popularity[:2]]
    both = ratings.item(i).present & ratings.item(j).present
    both_like = (ratings.item(i) >= 4) & (ratings.item(j) >= 4)
    click.echo(
        f"Generated data: {describe(ratings)}.\n"
        f"{output.machine(None)} To try your own: ptree-cf evaluate FILE\n\n"
        f"As P-trees they take {ratings.nbytes / len(ratings):.1f} bytes a rating. "
        f"By AND and popcount, {both.count():,} users\n"
        f"rated both items {i} and {j}, and {both_like.count():,} gave both 4 or more.\n\n"
        f"Errors on {len(test):,} held-out ratings:"
    )
    models = {name: MODELS[name]() for name in ("item-knn", "slope-one", "svd", "baseline")}
    output.write(compare(models, [(train, test)]))

    knn, counts = cf.ItemKNN().fit(ratings), ratings.columns.row_counts()
    typical = np.argsort(counts, kind="stable")[len(counts) // 2]
    user = ratings.users.item(typical)
    click.echo(
        f"Closed k-NN's top 10 for user {user}, who rated {counts[typical]} items.\n"
        "A score adds up the item's similarities to those that the user liked:"
    )
    lists = with_reasons(knn.recommend(user), knn, {item: f"item {item}" for item in ratings.items})
    output.write(lists.drop("user", "fallback"))
