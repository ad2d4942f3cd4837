"""Item k-NN predictions for a held-out tenth of the ratings, beside Surprise's ``KNNBaseline``.

Each repeat fits a new model on new ``Ratings`` and times its first call, so whatever that call has
to build, such as the index by user, is charged to it.
"""

from collections.abc import Iterator

import click
import numpy as np
import psutil
from numpy.typing import NDArray

import ptree_cf as cf
from benchmarks.harness import peers, workloads
from benchmarks.harness.measure import Settings, best_time, require, require_close, rmse, timed
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, compare_rates, compare_times, duration
from ptree_cf.datasets import Generated

WORKLOADS = ("1M", "10M")
TARGET = 200
K = 40
DAMPING = 0.2
PEER_PAIRS = 10_000  # Surprise predicts a pair at a time, so a sample gives its rate
TOLERANCE = 0.01  # leaves room for biases rounded to the library's unit


def run(workload: str, settings: Settings) -> Iterator[Row]:
    label = workloads.label(workload)
    train, test = workloads.split(workload)
    fit, predict, predicted = _ours(train, test, settings)
    rate = len(predicted) / predict
    work = f"predict {len(predicted):,} pairs"

    needed = peers.surprise_fit_bytes(len(np.unique(train.items)), len(train.values))
    if needed > psutil.virtual_memory().available:
        click.echo(f"Skipped Surprise on {workload}: it needs {needed / 1e9:.0f} GB.", err=True)
        yield Row("fit", label, duration(fit), "skipped")
        yield Row(work, label, f"{rate:,.0f} a second", "skipped")
        return

    sample = workloads.rows(test, slice(PEER_PAIRS))
    peer_fit, peer_predict, peer_error = _surprise(train, sample, settings)
    peer_rate = len(sample.values) / peer_predict
    yield compare_times("fit", label, fit, "Surprise", peer_fit)
    yield compare_rates(work, label, rate, "Surprise", peer_rate, TARGET)
    yield Row(
        f"RMSE of the first {len(sample.values):,} pairs",
        label,
        f"{rmse(predicted[:PEER_PAIRS], sample.values):.4f}",
        f"Surprise {peer_error:.4f}",
    )


def _ours(train: Generated, test: Generated, settings: Settings) -> tuple[float, float, NDArray]:
    """The best times to fit and to predict, and the predictions."""
    reference = Reference(train)
    checked = reference.rows_to_check(test)
    expected = reference.predictions(test.users[checked], test.items[checked], K, DAMPING)

    fits, predicts = [], []
    for _ in range(settings.repeats):
        unfitted = cf.ItemKNN(k=K, damping=DAMPING, threads=settings.threads)
        fit, model = timed(unfitted.fit, cf.Ratings(*train))
        predict, predicted = timed(model.predict, test.users, test.items)
        require(len(predicted) == len(test.values), "not one prediction a pair")
        require(np.all((predicted >= 1) & (predicted <= 5)), "a prediction is off the scale")
        require_close(predicted[checked], expected, TOLERANCE, "predictions")
        fits.append(fit)
        predicts.append(predict)
    return min(fits), min(predicts), predicted


def _surprise(train: Generated, test: Generated, settings: Settings) -> tuple[float, float, float]:
    """Surprise's times to fit and to predict, and its RMSE."""
    fit, model = timed(peers.surprise_fit, peers.surprise_trainset(*train))
    predict, predicted = best_time(
        settings.repeats, peers.surprise_predict, model, test.users, test.items
    )
    # Its baselines and damping differ from ours, so the reference cannot give its exact answers.
    error = rmse(predicted, test.values)
    require(error < 0.95 * test.values.std(), "Surprise is hardly better than the mean rating")
    return fit, predict, error
