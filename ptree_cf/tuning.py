"""Choosing options by cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree.tasks import Progress, quietly
from ptree_cf.evaluation import evaluate
from ptree_cf.model import Model, check_model
from ptree_cf.ratings import Ratings
from ptree_cf.splits import By, folds_of

if TYPE_CHECKING:
    import polars as pl


def tune(
    model: Model,
    ratings: Ratings,
    grid: Mapping[str, Iterable[Any]],
    folds: int = 5,
    seed: int = 0,
    by: By = "random",
    n: int | None = None,
) -> pl.DataFrame:
    """Cross-validate every combination in `grid`, such as `{"k": [20, 40], "damping": [0, 1]}`.

    Returns a row for each, best first: its options, and the means of `evaluate`'s scores. The best
    has the highest NDCG if lists are scored, and else the lowest RMSE. `model` has the other
    options, and is left as it is.
    """
    import polars as pl

    choices = _combinations(check_model(model), grid)
    models = [model.with_options(**choice) for choice in choices]
    splits, progress = folds_of(ratings, folds, seed, by), Progress("tuning", folds * len(models))
    scores: list[list[dict[str, float]]] = [[] for _ in models]
    with quietly():
        for train, test in splits:
            for at, fitted in fit_each(models, train):
                scores[at].append(evaluate(fitted, test, n))
                progress.advance(1)
    options = [_column(name, [choice[name] for choice in choices]) for name in grid]
    means = [{name: fmean(fold[name] for fold in each) for name in each[0]} for each in scores]
    table = pl.DataFrame(options).hstack(pl.DataFrame(means))
    return table.sort(-pl.col("ndcg") if "ndcg" in table else "rmse", maintain_order=True)


def fit_each(models: Sequence[Model], ratings: Ratings) -> Iterator[tuple[int, Model]]:
    """The place and a fitted copy of each model. Those that would learn the same share a fit."""
    keys = [(type(model), _options_for_fit(model)) for model in models]
    for first, key in enumerate(keys):
        if keys.index(key) == first:
            fitted = models[first].with_options().fit(ratings)
            for at, model in enumerate(models):
                if keys[at] == key:
                    later = {name: getattr(model, name) for name in model._options_after_fit}
                    yield at, fitted._view(**later)


def _options_for_fit(model: Model) -> dict[str, Any]:
    options = model.options()
    return {name: options[name] for name in options if name not in model._options_after_fit}


def _combinations(model: Model, grid: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping):
        raise TypeError(f"grid must map options to values, as {{'k': [20, 40]}} does, not {grid!r}")
    lists = []
    for name, values in grid.items():
        if name not in (known := model.options()):
            raise ValueError(
                f"{type(model).__name__} has no option {name!r}: it has {', '.join(known)}"
            )
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"the grid needs a list of values for {name}, not {values!r}")
        lists.append([value.item() if isinstance(value, np.generic) else value for value in values])
    if not lists or not all(lists):
        raise ValueError("the grid needs at least one option, and a value for each")
    return [dict(zip(grid, values, strict=True)) for values in product(*lists)]


def _column(name: str, values: list[Any]) -> pl.Series:
    """Plain values get a plain column. Any others, such as functions, are kept as they are."""
    import polars as pl

    types = {type(value) for value in values if value is not None}
    if types <= {int, float} or types in ({str}, {bool}):
        return pl.Series(name, values, strict=False)
    return pl.Series(name, values, pl.Object)
