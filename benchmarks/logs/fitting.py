"""The time to fit, beside implicit's ALS with 128 factors and 15 rounds.

Each side starts from its own store: a CSR matrix, or our `Ratings`, built afresh for each run. Only
`ALS` is the same kind of model. For the others, it is what a user would run in their place.

implicit's time grows about 20-fold from 10M to 100M. Its step for the items reads each rater's
factors four times, and those of 480,189 users take 246 MB, which no longer fit in the CPU's cache.

`ALS` must also reach implicit's NDCG. That says little on 10M, where who rates what has nothing to
do with taste. So `ALS` runs on 10M-likes instead: 10 million generated ratings of 4 and 5 stars,
which do depend on taste. Popular's NDCG shows how much there is to learn.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import ptree_cf as cf
from benchmarks.harness import logs, workloads
from benchmarks.harness.logs import Log, Task
from benchmarks.harness.measure import Afresh, Settings, best_times, require
from benchmarks.harness.report import Row, compare_times, verdict
from benchmarks.logs import fresh, ours, peers, tuning

# The least ratio of implicit's time to ours.
TARGETS = {
    "gowalla": {"Recommender": 1 / 3, "SparseEASE": 2, "ALS": 2},
    "completejourney": {"Recommender": 1 / 3},
    "diginetica": {"Recommender": 1 / 3},
    "10M": {"Recommender": 1, "SparseEASE": 2},
    "10M-likes": {"ALS": 2},
    "100M": {"Recommender": 1},
}
WORKLOADS = tuple(TARGETS)
MODELS = ("Recommender", "SparseEASE", "ALS")
CHECKED = "these fits have no exact answer: each must give a whole list, and `quality` scores them"
LIKE = 4
SCORED_USERS = 30_000


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if not (names := list(filter(settings.runs, TARGETS[workload]))):
        return
    task = _scored_task(workload) if "ALS" in names else None
    if (log := task.train if task else logs.training_log(workload)) is None:
        return
    label, threads, options = logs.label(workload), settings.threads, {}
    protocol = logs.SETS.get(workload, logs.Protocol())
    if task:
        options = tuning.tuned(fresh.PEER, workload, task, protocol, threads)[0].settings
    seen = peers.weighted(log.counts())
    (theirs, peer), *results = best_times(
        settings.repeats,
        lambda: peers.fit_als(seen, threads, **options),
        *(Afresh(partial(ours.ratings_of, log), ours.make(name, threads).fit) for name in names),
    )
    require(np.isfinite(peer.recommend(0, seen[0], fresh.N)[1]).all(), "implicit gave no list")
    times_first = workload in logs.SETS  # A fresh process adds little to the larger fits.
    if times_first:
        their_first = fresh.first_calls(fresh.PEER, log, threads, **options).fit_seconds
    for name, (seconds, model) in zip(names, results, strict=True):
        require(len(model.recommend(log.users[0], fresh.N)) == fresh.N, f"{name} gave a short list")
        target = TARGETS[workload][name]
        yield compare_times(
            f"{name}.fit", label, seconds, "implicit ALS", theirs, target, checked=CHECKED
        )
        if name == "ALS":
            yield _ndcg_row(model, peers.als_scorer(peer), task, protocol.n, label)
        if times_first:
            first = fresh.first_calls(name, log, threads).fit_seconds
            work = f"{name}.fit, first in a process"
            yield compare_times(
                work, label, first, "implicit ALS", their_first, target, checked=CHECKED
            )


def _scored_task(workload: str) -> Task | None:
    if workload in logs.SETS:
        return logs.load(workload)
    data = workloads.load(workload)
    return logs.random_rows(Log(data.users, data.items).rows(data.values >= LIKE)).sample(
        SCORED_USERS
    )


def _ndcg_row(model: cf.Model, peer: peers.Scorer, task: Task, n: int, label: str) -> Row:
    found, theirs, popular = (
        logs.score(task, lists, include_seen=False)["NDCG"]
        for lists in (
            ours.lists(model, task, n, include_seen=False),
            peers.lists(peer, task, n, include_seen=False),
            ours.lists(cf.Popular().fit(model.ratings), task, n, include_seen=False),
        )
    )
    beside = f"implicit ALS, tuned {theirs:.4f}; Popular {popular:.4f}"
    goal = verdict("within 1%", found >= 0.99 * theirs)
    return Row(f"NDCG@{n} of that ALS", label, f"{found:.4f}", beside, target=goal)
