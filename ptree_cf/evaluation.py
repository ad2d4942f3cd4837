"""Scoring a model on ratings that it has not seen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptree.arrays import Array
from ptree_cf.model import Model, check_model
from ptree_cf.ratings import Ratings, check_ratings
from ptree_cf.splits import By, folds_of

if TYPE_CHECKING:
    import polars as pl


def evaluate(model: Model, test: Ratings) -> dict[str, float]:
    """A fitted model's `rmse`, `mae` and share of `fallbacks`, over every rating in `test`."""
    check_model(model)
    check_ratings(test)
    if test.is_purchase_log:
        raise ValueError("a purchase log has no ratings to test predictions against")
    users, items, values = test.cells()
    table = model.predict(test.users[users], test.items[items], details=True)
    fallbacks = 1 - table["fallback"].null_count() / len(table)
    return errors(table["prediction"].to_numpy(), values) | {"fallbacks": fallbacks}


def errors(predicted: Array, actual: Array) -> dict[str, float]:
    misses = np.abs(predicted - actual)
    return {"rmse": float(np.sqrt(np.square(misses).mean())), "mae": float(misses.mean())}


def cross_validate(
    model: Model, ratings: Ratings, folds: int = 5, seed: int = 0, by: By = "random"
) -> pl.DataFrame:
    """A row for each fold: fold, rmse, mae, fallbacks. `model` itself is left as it is."""
    import polars as pl

    check_model(model)
    return pl.DataFrame(
        {"fold": fold, **evaluate(model.with_options().fit(train), test)}
        for fold, (train, test) in enumerate(folds_of(ratings, folds, seed, by), start=1)
    )
