"""Top-10 lists from ``ItemKNN()``, beside implicit's cosine k-NN, on the same log.

Both keep 100 neighbours. We add 20 to the cosine's denominator, and sum over a candidate's
neighbours. implicit sums over the neighbours of the user's items. Its fit has threads, and its
lists have none. Its call for one user includes taking that user's row from the matrix.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from implicit.nearest_neighbours import CosineRecommender
from numpy.typing import NDArray
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import logs, nearest, peers
from benchmarks.harness.measure import (
    Afresh,
    OnOneCpu,
    Settings,
    best_times,
    require,
    require_close,
)
from benchmarks.harness.reference import COOCCURRENCE_SHRINKAGE
from benchmarks.harness.report import Row, compare_times, rate_of

WORKLOADS = ("ml-100k", "gowalla", "10M")
N = 10
NEIGHBORS = 100
SINGLE_CALLS = 1000
CHECKED_USERS = 10


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (log := logs.training_log(workload)) is None:
        return
    log = log._replace(items=np.unique(log.items, return_inverse=True)[1])
    seen, label = log.counts().sign().astype(np.float64), logs.label(workload)
    everyone = np.arange(seen.shape[0])
    users = everyone[:: max(1, len(everyone) // SINGLE_CALLS)].tolist()

    def fit_ours(ratings: cf.Ratings) -> cf.ItemKNN:
        model = cf.ItemKNN(list_k=NEIGHBORS).fit(ratings)
        model.recommend(ratings.users[:2], N)  # Whatever the fit puts off is charged to it.
        return model

    fit = Afresh(partial(cf.Ratings, log.users, log.items), fit_ours)
    (ours, model), (theirs, peer) = best_times(
        settings.repeats, fit, partial(peers.implicit_cosine, seen, NEIGHBORS, settings.threads)
    )
    shared = nearest.SharedUsers(seen)
    nearest.require_peers(
        "implicit", peer.similarity, shared.items, shared.cosines(), NEIGHBORS + 1
    )
    fit_row = compare_times("ItemKNN: fit, and the first lists", label, ours, "implicit", theirs)

    for_all = Afresh(lambda: fit.work(fit.prepare()), lambda fitted: fitted.recommend(None, N))
    (ours, table), (one_thread, same), (theirs, (items, scores)) = best_times(
        settings.repeats, for_all, OnOneCpu(for_all), partial(peer.recommend, everyone, seen, N)
    )
    require(len(table) == N * len(everyone) and table.equals(same), "lists are short, or differ")
    for user in users[:: len(users) // CHECKED_USERS]:
        _check_ours(table.filter(user=user), seen[user].indices, seen, shared.items)
        _check_theirs(items[user], scores[user], seen[user], peer)
    yield fit_row
    yield _rates("top 10, all users", label, len(everyone), ours, one_thread, theirs)

    def singly() -> list[pl.DataFrame]:
        return [model.recommend(user, N) for user in users]

    (ours, singles), (one_thread, _), (theirs, their_singles) = best_times(
        settings.repeats,
        singly,
        OnOneCpu(singly),
        lambda: [peer.recommend(user, seen[user], N) for user in users],
    )
    listed = table["item"].to_numpy().reshape(-1, N)
    for user, single, (their_items, _) in zip(users, singles, their_singles, strict=True):
        require(np.array_equal(single["item"], listed[user]), "a single list differs")
        require(np.array_equal(their_items, items[user, : len(their_items)]), "implicit's differs")
    yield _rates("top 10, one user a call", label, len(users), ours, one_thread, theirs)


def _rates(work: str, label: str, count: int, ours: float, one_thread: float, theirs: float) -> Row:
    show = rate_of(count)
    return compare_times(work, label, ours, "implicit", theirs, one_thread=one_thread, show=show)


def _check_ours(
    listed: pl.DataFrame, history: NDArray, seen: sparse.csr_matrix, rivals: NDArray
) -> None:
    """Check a list's scores, and that none of a sample of other items should be in it."""
    listed, counts = listed.filter(pl.col("fallback").is_null()), seen.getnnz(axis=0)
    chosen = listed["item"].to_numpy()
    rivals = np.setdiff1d(rivals[counts[rivals] > 1], np.append(history, chosen))[::10]
    items = np.append(chosen, rivals)
    norms = np.sqrt(np.outer(counts[items], counts)) + COOCCURRENCE_SHRINKAGE
    similarities = ((seen[:, items].T @ seen).toarray() / norms).astype(np.float32)
    similarities[np.arange(len(items)), items] = 0
    neighbors = np.argsort(-similarities, axis=1, kind="stable")[:, :NEIGHBORS]
    weights = np.take_along_axis(similarities, neighbors, axis=1)
    scores = (weights * np.isin(neighbors, history)).sum(axis=1)
    require(not np.isin(chosen, history).any(), "a list has a seen item")
    require_close(listed["score"], scores[: len(chosen)], 1e-4, "a list's scores")
    least = listed["score"].min() if len(chosen) == N else 0
    require(np.all(scores[len(chosen) :] <= least + 1e-4), "a list misses a better item")


def _check_theirs(
    items: NDArray, scores: NDArray, history: sparse.csr_matrix, peer: CosineRecommender
) -> None:
    exact = (history @ peer.similarity).toarray()[0]
    exact[history.indices] = 0
    scores = scores[items >= 0]
    require_close(scores, exact[items[items >= 0]], 1e-4, "implicit's scores")
    require_close(scores, np.sort(exact)[::-1][: len(scores)], 1e-4, "implicit's best items")
