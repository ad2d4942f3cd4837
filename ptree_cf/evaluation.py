"""Holding ratings out, and scoring a model on them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from ptree.arrays import Array, check_whole, starts_of
from ptree_cf._cells import sort_cells
from ptree_cf._options import check_choice, check_number
from ptree_cf.model import Model, check_ratings
from ptree_cf.ratings import Ratings

if TYPE_CHECKING:
    import polars as pl


def split(
    ratings: Ratings,
    test: float = 0.2,
    by: Literal["random", "user", "time"] = "random",
    seed: int = 0,
) -> tuple[Ratings, Ratings]:
    """Training and test ratings, with the share `test` held out. Row order plays no part.

    "random" draws from all the ratings. "user" draws that share of each user's, and leaves each
    at least one. "time" holds out the latest, and keeps ratings of one moment together.
    """
    check_ratings(ratings)
    check_choice(by, "by", ("random", "user", "time"))
    if not 0 < check_number(test, "test") < 1:
        raise ValueError(f"test is the share held out, between 0 and 1, not {test}")
    count = round(test * len(ratings))
    if by == "time":
        if ratings.times is None:
            raise ValueError("these ratings have no times to split by")
        last_kept = max(len(ratings) - count - 1, 0)
        held = ratings.times > np.partition(ratings.times, last_kept)[last_kept]
    elif by == "user":
        users, counts = ratings.cells()[0], ratings.columns.row_counts()
        order = np.lexsort((_draws(ratings, seed), users))
        turn = np.arange(len(ratings)) - starts_of(counts)[:-1].repeat(counts)
        held = np.empty(len(ratings), bool)
        held[order] = turn < np.minimum(np.rint(test * counts), counts - 1).repeat(counts)
    else:
        held = _deal(_draws(ratings, seed), [min(count, len(ratings) - 1)]) == 0
    return ratings._divide(held)


def folds_of(ratings: Ratings, folds: int, seed: int) -> Iterator[tuple[Ratings, Ratings]]:
    """Training and test ratings for each fold. Every rating is tested once."""
    check_ratings(ratings)
    if check_whole(folds, "folds", 2) > len(ratings):
        raise ValueError(f"{len(ratings)} ratings are too few for {folds} folds")
    fold_of = _deal(_draws(ratings, seed), len(ratings) * np.arange(1, folds) // folds)
    return (ratings._divide(fold_of == fold) for fold in range(folds))


def evaluate(model: Model, test: Ratings) -> dict[str, float]:
    """A fitted model's `rmse`, `mae` and share of `fallbacks`, over every rating in `test`."""
    _check_model(model)
    check_ratings(test)
    if test.is_purchase_log:
        raise ValueError("a purchase log has no ratings to test predictions against")
    users, items, values = test.cells()
    table = model.predict(test.users[users], test.items[items], details=True)
    errors = table["prediction"].to_numpy() - values
    return {
        "rmse": float(np.sqrt(np.square(errors).mean())),
        "mae": float(np.abs(errors).mean()),
        "fallbacks": 1 - table["fallback"].null_count() / len(errors),
    }


def cross_validate(model: Model, ratings: Ratings, folds: int = 5, seed: int = 0) -> pl.DataFrame:
    """A row for each fold: fold, rmse, mae, fallbacks. `model` itself is left as it is."""
    import polars as pl

    _check_model(model)
    return pl.DataFrame(
        {"fold": fold, **evaluate(type(model)(**model.options()).fit(train), test)}
        for fold, (train, test) in enumerate(folds_of(ratings, folds, seed), start=1)
    )


def _check_model(model: object) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as ItemKNN(), not {model!r}")


def _draws(ratings: Ratings, seed: int) -> Array:
    """A uniform number for each rating, drawn by user and then item, as rating files are sorted."""
    users, items, _ = ratings.cells()
    draws = np.empty(len(ratings))
    # RandomState gives the same numbers in every NumPy release, which a Generator does not promise.
    generator = np.random.RandomState(check_whole(seed, "seed", 0))
    draws[sort_cells(users, items, np.arange(len(ratings)))[2]] = generator.rand(len(ratings))
    return draws


def _deal(draws: Array, cuts: ArrayLike) -> Array:
    """The part that each draw falls in, if the sorted draws are cut at these places."""
    places = np.asarray(cuts)
    parts: Array = np.partition(draws, places)[places].searchsorted(draws, side="right")
    return parts
