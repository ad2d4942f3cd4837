"""One call at a time, on real ratings; and how long the packages and the commands take to start."""

import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import surprise
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import peers, workloads
from benchmarks.harness.measure import Settings, require_close, time_peer
from benchmarks.harness.report import Row, race

WORKLOADS = ("ml-100k", "start-up")
CALLS = 1000
STARTS = {
    "import ptree": ["-c", "import ptree"],
    "import ptree_cf": ["-c", "import ptree_cf"],
    "ptree --help": ["-m", "ptree", "--help"],
    "ptree-cf --help": ["-m", "ptree_cf", "--help"],
}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload == "start-up":
        yield from _starts(settings)
    elif path := workloads.find_real(workload):
        train, test = workloads.split_real(path)
        is_known = np.isin(test[0], train[0]) & np.isin(test[1], train[1])
        pairs = np.column_stack(test[:2])[is_known][:CALLS].tolist()
        for work, ours, peer, theirs in _contests(train, pairs):
            seconds = (_each(call, pairs, settings) for call in (ours, theirs))
            yield race(f"one call of {work}", workload, next(seconds), peer, next(seconds), 1)


def _each(call: Callable, pairs: list[list[int]], settings: Settings) -> float:
    return time_peer(settings.repeats, lambda: [call(*pair) for pair in pairs])[0] / len(pairs)


def _contests(train: workloads.Cells, pairs: list[list[int]]) -> Iterator[tuple]:
    ratings, trainset = cf.Ratings(*train), peers.surprise_trainset(*train)
    knn, svd = cf.ItemKNN().fit(ratings), cf.SVD().fit(ratings)
    for model, peer in (
        (knn, peers.surprise_fit(trainset)),
        (cf.SlopeOne().fit(ratings), surprise.SlopeOne().fit(trainset)),
        (svd, surprise.SVD().fit(trainset)),
        (cf.Baseline().fit(ratings), surprise.BaselineOnly(verbose=False).fit(trainset)),
    ):
        singly = [model.predict(*pair) for pair in pairs]
        require_close(singly, model.predict(*np.transpose(pairs)), 0, "single predictions")
        yield f"{type(model).__name__}.predict", model.predict, "Surprise", peer.predict

    seen = sparse.csr_matrix((np.ones(len(train[0])), train[:2]))
    with warnings.catch_warnings(action="ignore"):  # of a conversion of its own, and of BLAS
        cosine, als = CosineRecommender(K=100), AlternatingLeastSquares(100, iterations=1)
        for peer in cosine, als:
            peer.fit(seen, False)
    for model, peer in (knn, cosine), (svd, als):
        name, lists = type(model).__name__, partial(_implicit_list, peer, seen)
        yield f"{name}.recommend", lambda user, _, m=model: m.recommend(user), "implicit", lists
        yield (
            f"{name}.similar_items",
            lambda _, item, m=model: m.similar_items(item),
            "implicit",
            lambda _, item, p=peer: p.similar_items(item),
        )


def _implicit_list(peer, seen: sparse.csr_matrix, user: int, _: int) -> tuple:
    return peer.recommend(user, seen[user])


def _starts(settings: Settings) -> Iterator[Row]:
    # As an installed package is, with its bytecode.
    cached = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(workloads.FOLDER / "bytecode"),
    }
    start = partial(subprocess.check_output, env=os.environ | cached)

    def seconds(arguments: list[str]) -> float:
        return time_peer(3 * settings.repeats, start, [sys.executable, *arguments])[0]

    for name, arguments in STARTS.items():
        yield race(
            name, "", seconds(arguments), "import numpy", seconds(["-c", "import numpy"]), 0.5
        )
