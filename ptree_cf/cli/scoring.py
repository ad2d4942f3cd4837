"""Fitting, timing and scoring models side by side."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from time import perf_counter
from typing import Any

from ptree.terminal import working
from ptree_cf.evaluation import USUAL_N, score_lists, score_predictions
from ptree_cf.model import Model
from ptree_cf.ratings import Ratings


def compare(
    models: Mapping[str, Model], splits: Iterable[tuple[Ratings, Ratings]], n: int | None = None
) -> list[dict[str, Any]]:
    """A row for each model, of means over the splits."""
    scores = defaultdict(list)
    for train, test in splits:
        for name, unfitted in models.items():
            with working(name):
                scores[name].append(_score(unfitted.with_options(), train, test, n))
    keys = max((runs[0] for runs in scores.values()), key=len)  # some models only make lists
    return [
        {
            "model": name,
            **{k: fmean(run[k] for run in runs) if k in runs[0] else None for k in keys},
        }
        for name, runs in scores.items()
    ]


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
