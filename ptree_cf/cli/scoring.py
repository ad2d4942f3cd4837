"""Fitting, timing and scoring several models side by side, for `evaluate` and `demo`."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from time import perf_counter
from typing import Any

from ptree.parallel.dask import distribute
from ptree.terminal import working
from ptree_cf.data.ratings import Ratings
from ptree_cf.evaluation.metrics import DEFAULT_N, score_lists, score_predictions
from ptree_cf.evaluation.splits import Split
from ptree_cf.models.base import Model


def compare_models(
    models: Mapping[str, Model], splits: Sequence[Split], n: int | None = None, client: Any = None
) -> list[dict[str, Any]]:
    """Return a row for each model, with its scores and times averaged over the splits.

    With `n`, top-N lists of that length are scored too. With a Dask `client`, each split is a task.
    """
    shared = models, splits, n
    split_indices = range(len(splits))
    if client is None:
        by_split = [_score_split(shared, index) for index in split_indices]
    else:
        with working("On the cluster"):
            by_split = list(distribute(client, _score_split, shared, split_indices, "folds"))
    # A model that only recommends has no prediction errors, so the fullest row gives the columns.
    columns = max(by_split[0].values(), key=len)
    rows = []
    for name in models:
        runs = [scores[name] for scores in by_split]
        means = {key: fmean(run[key] for run in runs) for key in runs[0]}
        rows.append({"model": name, **{key: means.get(key) for key in columns}})
    return rows


def _score_split(shared: Any, index: int) -> dict[str, dict[str, float]]:
    models, splits, n = shared
    train, test = splits[index]
    scores = {}
    for name, model in models.items():
        with working(name):
            # Fitting a copy lets each fitted model be freed before the next one is fitted.
            scores[name] = _score(model.with_options(), train, test, n)
    return scores


def _score(model: Model, train: Ratings, test: Ratings, n: int | None) -> dict[str, float]:
    start = perf_counter()
    model.fit(train)
    fitted = perf_counter()
    times = {"fit_seconds": fitted - start}
    scores = score_predictions(model, test)
    predicted = perf_counter()
    if scores:
        times["predict_seconds"] = predicted - fitted
    if n or not scores:
        scores |= score_lists(model, test, n or DEFAULT_N)
        times["list_seconds"] = perf_counter() - predicted
    return scores | times


def describe_ratings(ratings: Ratings) -> str:
    lowest, highest = ratings.scale
    kind = "purchases" if ratings.is_event_log else f"ratings from {lowest:g} to {highest:g}"
    return (
        f"{len(ratings):,} {kind}, by {len(ratings.users):,} users of {len(ratings.items):,} items"
    )
