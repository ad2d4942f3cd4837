"""Weighted Slope One beside Surprise's, and its update beside its own refit.

Both fits compute every deviation and co-support. Surprise's prediction does not weight them.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import surprise
from numpy.typing import NDArray

import ptree_cf as cf
from benchmarks.cf import predict
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_times, require_close
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, compare_times
from ptree_cf.datasets import Generated

# Surprise's Slope One cuts ratings to whole numbers, so it is wrong on half stars.
WORKLOADS = tuple(name for name in predict.WORKLOADS if name != "ml-latest-small")
ADDED = 1_000  # ratings in an update
ASKED = 10_000  # pairs predicted after it
MEMORY_BYTES = 4e9  # enough for every deviation, so that the fit leaves none for later
SLOPE_ONE = predict.Rivals(
    partial(cf.SlopeOne, memory=MEMORY_BYTES),
    Reference.slope_one,
    surprise.SlopeOne,
    Reference.surprise_slope_one,
    tolerance=1e-9,
)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (parts := workloads.split_known(workload)) is None:
        return
    yield from predict.compare(SLOPE_ONE, workload, *parts, settings)
    if workload not in workloads.REAL:
        yield from _update(*parts, workloads.label(workload), settings)


def _update(train: Generated, test: Generated, label: str, settings: Settings) -> Iterator[Row]:
    """Update a model that has already made predictions, or refit from arrays of all ratings."""
    added = workloads.rows(test, slice(ADDED))
    merged = Generated(*map(np.append, train, added))
    model = SLOPE_ONE.ours().fit(cf.Ratings(*train))
    table = model.predict(test.users[ADDED:], test.items[ADDED:], details=True)
    known = table.filter(table["fallback"].is_null()).head(ASKED)
    users, items = known["user"].to_numpy(), known["item"].to_numpy()

    def update(users: NDArray) -> NDArray:
        return model.update(add=cf.Ratings(*added)).predict(users, items)

    def refit(users: NDArray) -> NDArray:
        return SLOPE_ONE.ours().fit(cf.Ratings(*merged)).predict(users, items)

    reference = Reference(merged)
    sample = slice(None, None, ASKED // predict.CHECKED_PAIRS)
    # An unknown user needs the biases, which are then computed again from all the ratings.
    for kind, asked in ("known", users), ("one unknown", np.append(users[:-1], -1)):
        (ours, updated), (theirs, refitted) = best_times(
            settings.repeats, partial(update, asked), partial(refit, asked)
        )
        expected = reference.slope_one(asked[sample], items[sample])
        require_close(updated[sample], expected, 1e-9, "predictions after an update")
        require_close(updated, refitted, 1e-9, "an update against a refit")
        work = f"add {ADDED:,} ratings, predict {ASKED:,} pairs ({kind})"
        yield compare_times(work, label, ours, "own refit", theirs)
