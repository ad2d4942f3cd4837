"""``SVD.fit`` beside Cornac's ``MF``, with 100 factors. Our test RMSE must be no higher."""

from collections.abc import Iterator

import cornac
import numpy as np

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, require, rmse, timed
from benchmarks.harness.report import Row, compare_times

WORKLOADS = ("10M",)
TARGET = 3
FACTORS = 100


def run(workload: str, settings: Settings) -> Iterator[Row]:
    label = workloads.label(workload)
    train, test = workloads.split(workload)
    n_users = int(max(train.users.max(), test.users.max())) + 1
    n_items = int(max(train.items.max(), test.items.max())) + 1
    user_indices = {user: user for user in range(n_users)}
    item_indices = {item: item for item in range(n_items)}
    triples = train.users.astype(np.int64), train.items.astype(np.int64), train.values.astype(float)
    dataset = cornac.data.Dataset(n_users, n_items, user_indices, item_indices, triples)
    theirs, peer = timed(cornac.models.MF(k=FACTORS, num_threads=settings.threads).fit, dataset)
    interactions = np.einsum("ij,ij->i", peer.u_factors[test.users], peer.i_factors[test.items])
    baseline = peer.global_mean + peer.u_biases[test.users] + peer.i_biases[test.items]
    predicted = baseline + interactions
    peer_error = rmse(predicted.clip(1, 5), test.values)

    seconds = []
    for _ in range(settings.repeats):
        elapsed, model = timed(cf.SVD(FACTORS, threads=settings.threads).fit, cf.Ratings(*train))
        error = rmse(model.predict(test.users, test.items), test.values)
        require(error <= peer_error, f"an RMSE of {error:.4f}, above Cornac's {peer_error:.4f}")
        seconds.append(elapsed)
    yield compare_times("SVD.fit", label, min(seconds), "Cornac MF", theirs, TARGET)
    yield Row("SVD, test RMSE", label, f"{error:.4f}", f"Cornac MF {peer_error:.4f}")
