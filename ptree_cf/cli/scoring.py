"""Fitting, timing and scoring several models side by side, for `evaluate` and `demo`."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import fmean
from time import perf_counter
from typing import Any

import click
import numpy as np

from ptree.parallel.dask import distribute
from ptree.terminal import working
from ptree_cf.cli import output
from ptree_cf.data.decay import HalfLife
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.timestamps import ages_of
from ptree_cf.evaluation import metrics
from ptree_cf.evaluation.splits import Split
from ptree_cf.models.base import Model
from ptree_cf.models.popular import BuyAgain, Popular

# The kinds of list on an event log: the value of the column `items`, and the table's heading.
NEW, ALL = "new", "all"
_HEADINGS = {
    NEW: "New items: lists leave out what each user already has.",
    ALL: "All purchases: lists may have what a user already has, and buying it again counts.",
}
LEGEND = """\
A hit is a listed item that the user chose in the held-out data. Higher is better.
NDCG and MRR run from 0 to 1, and are highest when the hits come first. Precision is the share of a
list that hits, recall the share of a user's held-out items that it finds, hit rate the share of
users with a hit, and coverage the share of all items that some list has."""
_BASELINES = "popular", "trending", "buy-again"
_TRENDING_SHARE = 0.03  # of a log's span

Scores = dict[tuple[str, str], dict[str, float]]  # by the kind of list and the model's name


def baselines(train: Ratings, half_life: HalfLife, threads: int | None) -> dict[str, Model]:
    """Return what a model's lists have to beat. A `half_life` is for trending and buy-again."""
    models: dict[str, Model] = {"popular": Popular(threads=threads)}
    if train.is_event_log and train.times is not None:
        models["trending"] = Popular(half_life or _trending_half_life(train), threads=threads)
        models["buy-again"] = BuyAgain(half_life, threads=threads)
    return models


def _trending_half_life(log: Ratings) -> float | timedelta:
    """Return a half-life in proportion to the log. Quartiles keep a stray date from mattering."""
    times = log.to_events().times
    assert times is not None
    ages = ages_of(times)
    ages = ages / np.timedelta64(1, "s") if log.has_dates else ages.astype(float)
    span = 2 * np.ptp(np.quantile(ages, [0.25, 0.75])) or ages.max() or 1
    length = float(_TRENDING_SHARE * span)
    return max(timedelta(seconds=length), timedelta.resolution) if log.has_dates else length


def kinds_of_list(splits: Sequence[Split]) -> list[str]:
    """Return the kinds of list that can be scored. Refuse a test that can give no score at all."""
    has_new, has_repeats = True, False
    for train, test in splits:
        metrics.check_held_out(train, test)
        # Without times, a test with nothing new may well be a copy of some training rows.
        is_timed = train.times is not None and test.times is not None
        wanted = int(metrics.count_items_to_find(train, test, include_seen=is_timed).sum())
        repeats = int(metrics.is_seen(train, test).sum())
        has_new &= not is_timed or wanted > repeats
        has_repeats |= repeats > 0
        try:
            if repeats:
                metrics.check_repeats_are_later(train, test)
        except ValueError as error:
            metrics.count_items_to_find(train, test)
            warnings.warn(f"only new items are scored, since {error}", stacklevel=1)
            return [NEW]
    return [kind for kind, has_any in ((NEW, has_new), (ALL, has_repeats)) if has_any]


def compare_models(
    models: Mapping[str, Model],
    splits: Sequence[Split],
    n: int | None = None,
    kinds: Sequence[str] = (NEW,),
    client: Any = None,
) -> dict[str, list[dict[str, Any]]]:
    """For each kind of list, return a row for each model, with its means over the splits.

    With `n`, top-N lists of that length are scored too. With a Dask `client`, each split is a task.
    """
    shared = models, splits, n, kinds
    split_indices = range(len(splits))
    if client is None:
        by_split = [_score_split(shared, index) for index in split_indices]
    else:
        with working("On the cluster"):
            by_split = list(distribute(client, _score_split, shared, split_indices, "folds"))
    # A model that only recommends has no prediction errors, so the fullest row gives the columns.
    columns = max(by_split[0].values(), key=len)
    tables: dict[str, list[dict[str, Any]]] = {kind: [] for kind in kinds}
    for kind, name in by_split[0]:
        runs = [scores[kind, name] for scores in by_split]
        means = {key: fmean(run[key] for run in runs) for key in runs[0]}
        tables[kind].append({"model": name, **{key: means.get(key) for key in columns}})
    return tables


def _score_split(shared: Any, index: int) -> Scores:
    models, splits, n, kinds = shared
    train, test = splits[index]
    scores = {}
    for name, model in models.items():
        with working(name):
            # Fitting a copy lets each fitted model be freed before the next one is fitted.
            start, copy = perf_counter(), model.with_options()
            copy.fit(train)
            times = {"fit_seconds": perf_counter() - start}
            metrics.warn_if_earlier(copy, test, "--mix-holdout random")
            for kind in kinds:
                scores[kind, name] = _score(copy, test, n, kind == ALL, dict(times))
    return scores


def _score(
    model: Model, test: Ratings, n: int | None, include_seen: bool, times: dict[str, float]
) -> dict[str, float]:
    start = perf_counter()
    scores = metrics.score_predictions(model, test)
    predicted = perf_counter()
    if scores:
        times["predict_seconds"] = predicted - start
    if n or not scores:
        scores |= metrics.score_lists(model, test, n or metrics.DEFAULT_N, include_seen)
        times["list_seconds"] = perf_counter() - predicted
    return scores | times


def print_log_scores(tables: Mapping[str, list[dict[str, Any]]], output_format: str) -> None:
    """Print a table for each kind of list; or as CSV or JSON, one that has the column `items`."""
    if output_format != "table":
        rows = [row | {"items": kind} for kind, rows in tables.items() for row in rows]
        output.print_results(rows, output_format)
        return
    for kind, rows in tables.items():
        click.echo(_HEADINGS[kind])
        output.print_results(rows)
        if verdict := _verdict(rows):
            click.echo(f"{verdict}\n")


def _verdict(rows: list[dict[str, Any]]) -> str | None:
    """Compare the best model with the best baseline, if a table has both."""
    ranked = sorted(rows, key=lambda row: -row["ndcg"])
    model = next((row for row in ranked if row["model"] not in _BASELINES), None)
    rival = next((row for row in ranked if row["model"] in _BASELINES), None)
    if model is None or rival is None or not rival["ndcg"]:
        return None
    return (
        f"{model['model']} has {model['ndcg'] / rival['ndcg']:.2f} times the NDCG of "
        f"{rival['model']}, the best baseline."
    )


def describe_ratings(ratings: Ratings) -> str:
    lowest, highest = ratings.scale
    kind = "events" if ratings.is_event_log else f"ratings from {lowest:g} to {highest:g}"
    users, items = len(ratings.users), len(ratings.items)
    return f"{ratings.n_events:,} {kind}, by {users:,} users of {items:,} items"
