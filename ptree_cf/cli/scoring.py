"""Fitting, timing and scoring models side by side."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from time import perf_counter
from typing import Any

from ptree.parallel.dask import distribute
from ptree.terminal import working
from ptree_cf.data.ratings import Ratings
from ptree_cf.evaluation.metrics import USUAL_N, score_lists, score_predictions
from ptree_cf.evaluation.splits import Split
from ptree_cf.models.base import Model


def compare(
    models: Mapping[str, Model], splits: Sequence[Split], n: int | None = None, client: Any = None
) -> list[dict[str, Any]]:
    """A row for each model, of means over the splits."""
    shared, numbers = (models, splits, n), range(len(splits))
    if client is None:
        found = [_score_split(shared, number) for number in numbers]
    else:
        with working("On the cluster"):
            found = list(distribute(client, _score_split, shared, numbers, "folds"))
    scores = {name: [each[name] for each in found] for name in models}
    keys = max((runs[0] for runs in scores.values()), key=len)  # some models only make lists
    return [
        {
            "model": name,
            **{k: fmean(run[k] for run in runs) if k in runs[0] else None for k in keys},
        }
        for name, runs in scores.items()
    ]


def _score_split(shared: Any, number: int) -> dict[str, dict[str, float]]:
    models, splits, n = shared
    (train, test), scores = splits[number], {}
    for name, unfitted in models.items():
        with working(name):
            scores[name] = _score(unfitted.with_options(), train, test, n)
    return scores


def _score(model: Model, train: Ratings, test: Ratings, n: int | None) -> dict[str, float]:
    start = perf_counter()
    model.fit(train)
    fitted = perf_counter()
    times, scores = {"fit_seconds": fitted - start}, score_predictions(model, test)
    predicted = perf_counter()
    if scores:
        times["predict_seconds"] = predicted - fitted
    if n or not scores:
        scores |= score_lists(model, test, n or USUAL_N)
        times["list_seconds"] = perf_counter() - predicted
    return scores | times


def describe(ratings: Ratings) -> str:
    lowest, highest = ratings.scale
    kind = "purchases" if ratings.is_purchase_log else f"ratings from {lowest:g} to {highest:g}"
    return (
        f"{len(ratings):,} {kind}, by {len(ratings.users):,} users of {len(ratings.items):,} items"
    )
