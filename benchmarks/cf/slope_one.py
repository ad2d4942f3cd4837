"""Weighted Slope One beside Surprise's, and its update beside its own refit.

Surprise's formula is a simpler one, so only its speed is compared. Our fit computes every
deviation, and our first prediction builds the index by user.
"""

from collections.abc import Iterator

import numpy as np
import surprise
from numpy.typing import NDArray

import ptree_cf as cf
from benchmarks.harness import peers, workloads
from benchmarks.harness.measure import Settings, best_time, require, require_close, rmse, timed
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, compare_rates, compare_times
from ptree_cf.datasets import Generated

WORKLOADS = ("1M", "10M")
TARGET = 200
UPDATE_TARGET = 10
PEER_PAIRS = 10_000  # Surprise predicts a pair at a time, so a sample gives its rate
ADDED = 1_000  # ratings in an update
ASKED = 10_000  # pairs predicted after it
MEMORY_BYTES = 4e9  # enough for every deviation, so that the fit leaves none for later


def run(workload: str, settings: Settings) -> Iterator[Row]:
    label = workloads.label(workload)
    train, test = workloads.split(workload)
    reference = Reference(train)
    checked = reference.rows_to_check(test)
    expected = reference.slope_one(test.users[checked], test.items[checked])
    fits, predicts = [], []
    for _ in range(settings.repeats):
        fit, model = timed(_unfitted(settings).fit, cf.Ratings(*train))
        predict, predicted = timed(model.predict, test.users, test.items)
        require_close(predicted[checked], expected, 1e-9, "predictions")
        fits.append(fit)
        predicts.append(predict)
    del model, reference
    if workload == "10M":
        yield from _update(train, test, label, settings)

    sample = workloads.rows(test, slice(PEER_PAIRS))
    peer_fit, peer = timed(surprise.SlopeOne().fit, peers.surprise_trainset(*train))
    seconds, theirs = best_time(settings.repeats, peers.surprise_predict, peer, *sample[:2])
    require(
        rmse(theirs, sample.values) < sample.values.std(), "Surprise is no better than the mean"
    )
    yield compare_times(
        "SlopeOne.fit",
        label,
        min(fits),
        "Surprise",
        peer_fit,
        TARGET if workload == "10M" else None,
    )
    ours = len(test.values) / min(predicts)
    yield compare_rates("SlopeOne.predict", label, ours, "Surprise", PEER_PAIRS / seconds, TARGET)


def _unfitted(settings: Settings) -> cf.SlopeOne:
    return cf.SlopeOne(memory=MEMORY_BYTES, threads=settings.threads)


def _update(train: Generated, test: Generated, label: str, settings: Settings) -> Iterator[Row]:
    """Update a model that has already made predictions, or refit from arrays of all ratings."""
    added = workloads.rows(test, slice(ADDED))
    merged = Generated(*map(np.append, train, added))
    model = _unfitted(settings).fit(cf.Ratings(*train))
    table = model.predict(test.users[ADDED:], test.items[ADDED:], details=True)
    known = table.filter(table["fallback"].is_null()).head(ASKED)
    users, items = known["user"].to_numpy(), known["item"].to_numpy()

    def update(users: NDArray) -> NDArray:
        return model.update(add=cf.Ratings(*added)).predict(users, items)

    def refit(users: NDArray) -> NDArray:
        return _unfitted(settings).fit(cf.Ratings(*merged)).predict(users, items)

    # An unknown user needs the biases, which are then computed again from all the ratings.
    for kind, asked in ("known", users), ("one unknown", np.append(users[1:], -1)):
        ours, found = best_time(settings.repeats, update, asked)
        theirs, expected = best_time(settings.repeats, refit, asked)
        require_close(found, expected, 1e-9, "predictions after an update")
        work = f"add {ADDED:,} ratings, predict {ASKED:,} pairs ({kind})"
        yield compare_times(work, label, ours, "own refit", theirs, UPDATE_TARGET)
