"""`ptree-cf demo`: a short tour on generated ratings, which needs no files."""

import click
import numpy as np

import ptree_cf as cf
from ptree import terminal
from ptree_cf.cli import output
from ptree_cf.cli.model_flags import MODELS
from ptree_cf.cli.recommend import with_reasons
from ptree_cf.cli.scoring import compare_models, describe_ratings

_USERS = 20_000
_ITEMS = 2_000


@click.command("demo")
def demo_command() -> None:
    """Compare k-NN, Slope One and SVD on generated ratings, and explain a top-10 list."""
    with terminal.working("Generating ratings"):
        ratings = cf.Ratings(*cf.datasets.netflix_like(_USERS, _ITEMS))
        train, test = cf.split(ratings)
    i, j = ratings.items[ratings.columns.by_popularity[:2]]
    both = ratings.item(i).present & ratings.item(j).present
    both_like = (ratings.item(i) >= 4) & (ratings.item(j) >= 4)
    click.echo(
        f"Generated data: {describe_ratings(ratings)}.\n"
        f"{output.describe_machine(None)} To try your own: ptree-cf evaluate FILE\n\n"
        f"As P-trees they take {ratings.nbytes / len(ratings):.1f} bytes a rating. "
        f"By AND and popcount, {both.count():,} users\n"
        f"rated both items {i} and {j}, and {both_like.count():,} gave both 4 or more.\n\n"
        f"Errors on {len(test):,} held-out ratings:"
    )
    models = {name: MODELS[name]() for name in ("item-knn", "slope-one", "svd", "baseline")}
    output.print_results(compare_models(models, [(train, test)]))

    knn = MODELS["item-knn"]().fit(ratings)
    counts = ratings.columns.row_counts()
    median_user = np.argsort(counts, kind="stable")[len(counts) // 2]
    user = ratings.users.item(median_user)
    click.echo(
        f"Closed k-NN's top 10 for user {user}, who rated {counts[median_user]} items.\n"
        "A score adds up the item's similarities to those that the user liked:"
    )
    titles = {item: f"item {item}" for item in ratings.items}
    output.print_results(with_reasons(knn.recommend(user), knn, titles).drop("user", "fallback"))
