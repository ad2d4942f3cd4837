"""The latency of single calls on real ratings, and the start-up time of imports and commands.

Both sides of a single call are kept to one CPU. Our lists are frames with ids, and implicit's are
arrays of indices. Its `recommend` includes taking the user's row from the matrix.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import surprise
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

import ptree_cf as cf
from benchmarks.cf.predict import ITEM_KNN, Rivals
from benchmarks.cf.slope_one import SLOPE_ONE
from benchmarks.harness import peers, workloads
from benchmarks.harness.measure import OnOneCpu, Settings, best_times, require, require_close, rmse
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, compare_times, duration
from ptree_cf.datasets import Generated

WORKLOADS = ("ml-100k", "start-up")
CALLS = 1000
N = 10
NEIGHBORS = FACTORS = 100
BASELINE = Rivals(
    cf.Baseline,
    Reference.baseline,
    partial(surprise.BaselineOnly, peers.OUR_BIASES, verbose=False),
    Reference.baseline,
    tolerance=1e-6,
)
SVD_CHECKED = "SGD has no exact answer: both RMSEs must beat that of the mean rating"
LISTS_CHECKED = "only that each side's single answers have the scores of its batch"
START_UP_COMMANDS = {
    "import numpy, for scale": ["-c", "import numpy"],
    # A bare import defers nearly all its work, so these take a name too.
    "from ptree import Table": ["-c", "from ptree import Table"],
    "from ptree_cf import ItemKNN": ["-c", "from ptree_cf import ItemKNN"],
    "ptree --help": ["-m", "ptree", "--help"],
    "ptree-cf --help": ["-m", "ptree_cf", "--help"],
}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload == "start-up":
        yield from _start_up_times(settings)
    elif parts := workloads.split_known(workload):
        train, test = parts[0], workloads.rows(parts[1], slice(CALLS))
        with threadpool_limits(1, "blas"):
            yield from _predictions(train, test, workload, settings)
            yield from _lists(train, test, workload, settings)


def _singly(settings: Settings, ours: Callable, theirs: Callable, *columns: np.ndarray) -> tuple:
    """Our seconds for a call and our answers, and then the peer's."""
    calls = np.column_stack(columns).tolist()
    sides = (OnOneCpu(lambda f=call: [f(*each) for each in calls]) for call in (ours, theirs))
    (our_time, found), (their_time, their_found) = best_times(settings.repeats, *sides)
    return our_time / len(calls), found, their_time / len(calls), their_found


def _predictions(
    train: Generated, test: Generated, workload: str, settings: Settings
) -> Iterator[Row]:
    ratings, trainset = cf.Ratings(*train), peers.surprise_trainset(*train)
    for rivals in ITEM_KNN, SLOPE_ONE, BASELINE, None:
        model = (rivals.ours() if rivals else cf.SVD(FACTORS)).fit(ratings)
        peer = (rivals.theirs() if rivals else surprise.SVD(FACTORS)).fit(trainset)
        ours, found, theirs, answers = _singly(settings, model.predict, peer.predict, *test[:2])
        found, estimates = np.array(found), np.array([answer.est for answer in answers])
        if rivals:
            rivals.check_ours(found, train, test)
            rivals.check_theirs(estimates, train, test)
        else:
            worst = max(rmse(each, test.values) for each in (found, estimates))
            require(worst < test.values.std(), "an SVD is no better than the mean")
        work, checked = f"one call of {type(model).__name__}.predict", "" if rivals else SVD_CHECKED
        yield compare_times(work, workload, ours, "Surprise", theirs, checked=checked)


def _lists(train: Generated, test: Generated, workload: str, settings: Settings) -> Iterator[Row]:
    ratings = cf.Ratings(*train)
    seen = sparse.csr_matrix((np.ones(len(train.values)), train[:2]))
    als = AlternatingLeastSquares(FACTORS, num_threads=1)
    als.fit(seen, show_progress=False)
    for model, peer in (
        (cf.ItemKNN(list_k=NEIGHBORS).fit(ratings), peers.implicit_cosine(seen, NEIGHBORS, 1)),
        (cf.SVD(FACTORS).fit(ratings), als),
    ):
        for name, keys, value, their_call in (
            ("recommend", test.users, "score", lambda key, p=peer: p.recommend(key, seen[key], N)),
            ("similar_items", test.items, "similarity", partial(peer.similar_items, N=N)),
        ):
            our_call = partial(getattr(model, name), n=N)
            ours, frames, theirs, answers = _singly(settings, our_call, their_call, keys)
            distinct, firsts = np.unique(keys, return_index=True)
            singles = np.concatenate([frames[first][value] for first in firsts])
            require_close(singles, our_call(distinct)[value], 1e-5, f"our single {name}")
            for (_, scores), batch in zip(answers, their_call(keys)[1], strict=True):
                require_close(scores, batch[: len(scores)], 1e-4, f"implicit's single {name}")
            work = f"one call of {type(model).__name__}.{name}"
            beside = f"implicit's {type(peer).__name__}"
            yield compare_times(work, workload, ours, beside, theirs, checked=LISTS_CHECKED)


def _start_up_times(settings: Settings) -> Iterator[Row]:
    # An installed package has cached bytecode, so the timed processes get a cache too.
    cached = {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(workloads.FOLDER / "bytecode"),
    }
    start = partial(subprocess.check_output, env=os.environ | cached)
    commands = ([sys.executable, *arguments] for arguments in START_UP_COMMANDS.values())
    results = best_times(3 * settings.repeats, *(partial(start, command) for command in commands))
    for name, (seconds, _) in zip(START_UP_COMMANDS, results, strict=True):
        yield Row(name, "", duration(seconds), checked="only that the process succeeds")
