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
from benchmarks.harness.measure import Settings, require, require_close, rmse, time_peer, timed
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, race, rates
from ptree_cf.datasets import Generated

WORKLOADS = ("1M", "10M")
TARGET, UPDATE_TARGET = 200, 10
PEER_PAIRS, ADDED, ASKED = 10_000, 1_000, 10_000
WHOLE_TABLE = 4e9  # bytes, so that nothing is left for later


def run(workload: str, settings: Settings) -> Iterator[Row]:
    label, (train, test) = workloads.label(workload), workloads.split(workload)
    reference = Reference(train)
    checked = reference.some_known(test)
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
    seconds, theirs = time_peer(settings.repeats, peers.surprise_predict, peer, *sample[:2])
    require(
        rmse(theirs, sample.values) < sample.values.std(), "Surprise is no better than the mean"
    )
    yield race(
        "SlopeOne.fit",
        label,
        min(fits),
        "Surprise",
        peer_fit,
        TARGET if workload == "10M" else None,
    )
    ours = len(test.values) / min(predicts)
    yield rates("SlopeOne.predict", label, ours, "Surprise", PEER_PAIRS / seconds, TARGET)


def _unfitted(settings: Settings) -> cf.SlopeOne:
    return cf.SlopeOne(memory=WHOLE_TABLE, threads=settings.threads)


def _update(train: Generated, test: Generated, label: str, settings: Settings) -> Iterator[Row]:
    """The model has already predicted. A refit starts from the arrays of all the ratings."""
    added = workloads.rows(test, slice(ADDED))
    merged = Generated(*map(np.append, train, added))
    model = _unfitted(settings).fit(cf.Ratings(*train))
    table = model.predict(test.users[ADDED:], test.items[ADDED:], details=True)
    users, items = (ids.to_numpy() for ids in table.filter(table["fallback"].is_null())[:ASKED, :2])

    def update(users: NDArray) -> NDArray:
        return model.update(add=cf.Ratings(*added)).predict(users, items)

    def refit(users: NDArray) -> NDArray:
        return _unfitted(settings).fit(cf.Ratings(*merged)).predict(users, items)

    # An unknown user needs the biases, which are then computed again from all the ratings.
    for kind, asked in ("known", users), ("one unknown", np.append(users[1:], -1)):
        ours, found = time_peer(settings.repeats, update, asked)
        theirs, expected = time_peer(settings.repeats, refit, asked)
        require_close(found, expected, 1e-9, "predictions after an update")
        work = f"add {ADDED:,} ratings, predict {ASKED:,} pairs ({kind})"
        yield race(work, label, ours, "own refit", theirs, UPDATE_TARGET)
