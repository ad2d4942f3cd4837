"""Scoring a model on several splits of the same ratings."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ptree.parallel.dask import distribute
from ptree_cf.data.ratings import Ratings
from ptree_cf.evaluation.metrics import evaluate
from ptree_cf.evaluation.splits import By, Folds
from ptree_cf.models.base import Model, check_model

if TYPE_CHECKING:
    import polars as pl


def cross_validate(
    model: Model,
    ratings: Ratings,
    folds: int = 5,
    seed: int = 0,
    by: By = "random",
    n: int | None = None,
    *,
    client: Any = None,
) -> pl.DataFrame:
    """A row for each fold, with the scores of `evaluate`. `model` itself is left as it is.

    With a Dask `client`, each fold is a task.
    """
    import polars as pl

    shared = check_model(model).with_options(), Folds(ratings, folds, seed, by), n
    return pl.DataFrame(distribute(client, _score_fold, shared, range(folds), "folds"))


def _score_fold(shared: tuple[Model, Folds, int | None], fold: int) -> dict[str, float]:
    model, folds, n = shared
    train, test = folds[fold]
    return {"fold": fold + 1, **evaluate(model.with_options().fit(train), test, n)}
