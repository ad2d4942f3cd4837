"""``SVD().fit`` beside Cornac's ``MF`` with 100 factors, to its test RMSE or lower."""

from collections.abc import Iterator

import cornac
import numpy as np

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, require, rmse, timed
from benchmarks.harness.report import Row, race

WORKLOADS = ("10M",)
TARGET, FACTORS = 3, 100


def run(workload: str, settings: Settings) -> Iterator[Row]:
    label, (train, test) = workloads.label(workload), workloads.split(workload)
    sizes = [
        int(max(ids.max(), more.max())) + 1 for ids, more in zip(train[:2], test[:2], strict=True)
    ]
    cells = train.users.astype(np.int64), train.items.astype(np.int64), train.values.astype(float)
    dataset = cornac.data.Dataset(*sizes, *({n: n for n in range(size)} for size in sizes), cells)
    theirs, peer = timed(cornac.models.MF(k=FACTORS, num_threads=settings.threads).fit, dataset)
    tastes = np.einsum("ij,ij->i", peer.u_factors[test.users], peer.i_factors[test.items])
    predicted = peer.global_mean + peer.u_biases[test.users] + peer.i_biases[test.items] + tastes
    peer_error = rmse(predicted.clip(1, 5), test.values)

    seconds = []
    for _ in range(settings.repeats):
        elapsed, model = timed(cf.SVD(FACTORS, threads=settings.threads).fit, cf.Ratings(*train))
        error = rmse(model.predict(test.users, test.items), test.values)
        require(error <= peer_error, f"an RMSE of {error:.4f}, above Cornac's {peer_error:.4f}")
        seconds.append(elapsed)
    yield race("SVD.fit", label, min(seconds), "Cornac MF", theirs, TARGET)
    yield Row("SVD, test RMSE", label, f"{error:.4f}", f"Cornac MF {peer_error:.4f}")
