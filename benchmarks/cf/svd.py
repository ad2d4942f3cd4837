"""``SVD.fit`` beside Cornac's ``MF``. Both get 100 factors, and Cornac's default of 20 epochs.

``SVD()`` is also timed as it comes, when it chooses its own epochs.
"""

from collections.abc import Iterator
from functools import partial

import cornac
import numpy as np

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Afresh, Settings, best_times, require, rmse
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, compare_times

WORKLOADS = ("1M", "10M")
FACTORS = 100
EPOCHS = 20
CHECKED = "SGD has no exact answer: both held-out RMSEs must beat that of the biases alone"


def run(workload: str, settings: Settings) -> Iterator[Row]:
    label = workloads.label(workload)
    train, test = workloads.split(workload)
    n_users = int(max(train.users.max(), test.users.max())) + 1
    n_items = int(max(train.items.max(), test.items.max())) + 1
    user_indices = {user: user for user in range(n_users)}
    item_indices = {item: item for item in range(n_items)}
    triples = train.users.astype(np.int64), train.items.astype(np.int64), train.values.astype(float)
    dataset = cornac.data.Dataset(n_users, n_items, user_indices, item_indices, triples)
    models = {f"{EPOCHS} epochs": cf.SVD(FACTORS, EPOCHS), "its own epochs": cf.SVD(FACTORS)}

    def fit_peer() -> cornac.models.MF:
        unfitted = cornac.models.MF(k=FACTORS, max_iter=EPOCHS, num_threads=settings.threads)
        return unfitted.fit(dataset)

    (theirs, peer), *results = best_times(
        settings.repeats,
        fit_peer,
        *(Afresh(partial(cf.Ratings, *train), model.fit) for model in models.values()),
    )
    interactions = np.einsum("ij,ij->i", peer.u_factors[test.users], peer.i_factors[test.items])
    baseline = peer.global_mean + peer.u_biases[test.users] + peer.i_biases[test.items]
    predicted = baseline + interactions
    peer_error = rmse(predicted.clip(1, 5), test.values)

    most = Reference(train).baseline_rmse(test)
    require(peer_error < most, "Cornac is no better than the biases")
    for name, (seconds, model) in zip(models, results, strict=True):
        error = rmse(model.predict(test.users, test.items), test.values)
        require(error < most, "SVD is no better than the biases")
        work = f"SVD.fit with {name}, to an RMSE of {error:.4f}"
        beside = f"Cornac MF, to {peer_error:.4f},"
        yield compare_times(work, label, seconds, beside, theirs, checked=CHECKED)
