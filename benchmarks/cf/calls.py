"""The latency of single calls on real ratings, and the start-up time of imports and commands."""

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
from benchmarks.harness.measure import Settings, best_time, require_close
from benchmarks.harness.report import Row, compare_times

WORKLOADS = ("ml-100k", "start-up")
CALLS = 1000
START_UP_COMMANDS = {
    # A bare import defers nearly all its work, so these take a name too.
    "from ptree import Table": ["-c", "from ptree import Table"],
    "from ptree_cf import ItemKNN": ["-c", "from ptree_cf import ItemKNN"],
    "ptree --help": ["-m", "ptree", "--help"],
    "ptree-cf --help": ["-m", "ptree_cf", "--help"],
}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload == "start-up":
        yield from _start_up_times(settings)
    elif path := workloads.find_real(workload):
        train, test = workloads.split_real(path)
        is_known = np.isin(test[0], train[0]) & np.isin(test[1], train[1])
        pairs = np.column_stack(test[:2])[is_known][:CALLS].tolist()
        for work, ours, peer, theirs in _calls_to_compare(train, pairs):
            our_time = _time_per_pair(ours, pairs, settings)
            peer_time = _time_per_pair(theirs, pairs, settings)
            yield compare_times(f"one call of {work}", workload, our_time, peer, peer_time, 1)


def _time_per_pair(call: Callable, pairs: list[list[int]], settings: Settings) -> float:
    return best_time(settings.repeats, lambda: [call(*pair) for pair in pairs])[0] / len(pairs)


def _calls_to_compare(train: workloads.Triples, pairs: list[list[int]]) -> Iterator[tuple]:
    """Yield the work's name, our call, the peer's name and its call. Calls take (user, item)."""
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
    with warnings.catch_warnings(action="ignore"):  # it warns of its own conversion, and of BLAS
        cosine, als = CosineRecommender(K=100), AlternatingLeastSquares(100, iterations=1)
        for peer in cosine, als:
            peer.fit(seen, False)
    for model, peer in (knn, cosine), (svd, als):
        name = type(model).__name__
        top_n = partial(_implicit_top_n, peer, seen)
        yield f"{name}.recommend", lambda user, _, m=model: m.recommend(user), "implicit", top_n
        yield (
            f"{name}.similar_items",
            lambda _, item, m=model: m.similar_items(item),
            "implicit",
            lambda _, item, p=peer: p.similar_items(item),
        )


def _implicit_top_n(peer, seen: sparse.csr_matrix, user: int, _: int) -> tuple:
    return peer.recommend(user, seen[user])


def _start_up_times(settings: Settings) -> Iterator[Row]:
    # An installed package has cached bytecode, so the timed processes get a cache too.
    cached = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(workloads.FOLDER / "bytecode"),
    }
    start = partial(subprocess.check_output, env=os.environ | cached)

    def seconds(arguments: list[str]) -> float:
        return best_time(3 * settings.repeats, start, [sys.executable, *arguments])[0]

    for name, arguments in START_UP_COMMANDS.items():
        yield compare_times(
            name, "", seconds(arguments), "import numpy", seconds(["-c", "import numpy"]), 0.5
        )
