"""The time that `Recommender` takes to make top-10 lists, beside implicit's ALS.

implicit's calls include taking the users' rows from the matrix, or making a history's row. For each
kind of call it gets the quickest way to share the threads between BLAS and its own loop.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import ThreadpoolController

from benchmarks.harness import logs
from benchmarks.harness.measure import Afresh, Settings, best_times, require, require_close
from benchmarks.harness.report import Row, compare_times, duration, rate_of
from benchmarks.logs import fresh, ours, peers
from benchmarks.logs.fresh import N

WORKLOADS = ("gowalla", "online-retail", "completejourney")
MODELS = ("Recommender",)
TARGET = 2
SINGLE_CALLS = 500
HISTORY_LENGTH = 20
CHECKED = "implicit's scores, by NumPy. Ours only for whole lists of unseen items"


class Race(NamedTuple):
    ours: float
    answer: Any
    theirs: float
    their_answer: Any
    their_threads: tuple[int, int]  # BLAS's and its own


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if not settings.runs("Recommender") or (log := logs.training_log(workload)) is None:
        return
    seen = peers.weighted(log.counts())
    model = ours.make("Recommender", settings.threads).fit(ours.ratings_of(log))
    peer = peers.fit_als(seen, settings.threads)
    everyone = np.arange(seen.shape[0])
    users = everyone[:: max(1, len(everyone) // SINGLE_CALLS)].tolist()
    latest = (log.items[log.users == user][-HISTORY_LENGTH:] for user in users)
    histories = [list(dict.fromkeys(items.tolist())) for items in latest]

    def peer_history(items: list[int]) -> tuple:
        row = sparse.csr_matrix(
            (np.ones(len(items), np.float32), items, [0, len(items)]), (1, seen.shape[1])
        )
        return peer.recommend(0, row, N, recalculate_user=True)

    def row(query: str, seconds: float, theirs: float, show: Callable[[float], str]) -> Row:
        work = f"Recommender: top 10, {query}"
        return compare_times(
            work, workload, seconds, "implicit ALS", theirs, TARGET, checked=CHECKED, show=show
        )

    def per_call(seconds: float) -> str:
        return duration(seconds / len(users))

    race, rate = partial(_race, peer, settings), rate_of(len(everyone))
    result = race(lambda: model.recommend(None, N), lambda: peer.recommend(everyone, seen, N))
    items = result.answer["item"].to_numpy().reshape(len(everyone), N)
    require(not seen[everyone.repeat(N), items.ravel()].any(), "a list has a seen item")
    their_lists = [(result.their_answer[0][user], result.their_answer[1][user]) for user in users]
    own_items = [seen[user].indices for user in users]
    _check_peer(peer, peer.user_factors[users], own_items, their_lists)
    yield row("all users", result.ours, result.theirs, rate)
    first_calls = partial(
        fresh.first_calls, log=log, threads=settings.threads, n_lists=len(everyone)
    )
    first = first_calls("Recommender").list_seconds
    their_first = first_calls(fresh.PEER, list_threads=result.their_threads).list_seconds
    first_row = row("all users, first in a process", first, their_first, rate)
    yield first_row._replace(checked="only that the lists are whole")

    result = race(
        lambda: [model.recommend(user, N) for user in users],
        lambda: [peer.recommend(user, seen[user], N) for user in users],
    )
    singles = [each["item"] for each in result.answer]
    require(np.array_equal(singles, items[users]), "single lists differ")
    _check_peer(peer, peer.user_factors[users], own_items, result.their_answer)
    yield row("one user", result.ours, result.theirs, per_call)

    result = race(
        lambda: [model.recommend(history=each, n=N) for each in histories],
        lambda: [peer_history(each) for each in histories],
    )
    for history, each in zip(histories, result.answer, strict=True):
        require(len(set(each["item"]) - set(history)) == N, "a history has a short list")
    _check_peer(peer, _folded_in(peer, histories), histories, result.their_answer)
    yield row(f"a history of up to {HISTORY_LENGTH}", result.ours, result.theirs, per_call)


def _race(
    peer: AlternatingLeastSquares, settings: Settings, our_work: Callable, their_work: Callable
) -> Race:
    pools, every = ThreadpoolController(), (settings.threads, settings.threads)

    def with_threads(work: Callable, threads: tuple[int, int]) -> Afresh:
        def set_threads() -> None:
            blas_threads, peer.num_threads = threads
            pools.limit(limits=blas_threads, user_api="blas")

        return Afresh(set_threads, lambda _: work())

    ways = sorted(set(product((1, settings.threads), repeat=2)))  # The last is the default.
    our_result, *results = best_times(
        settings.repeats,
        with_threads(our_work, every),
        *(with_threads(their_work, way) for way in ways),
    )
    their_result, way = min(zip(results, ways, strict=True), key=lambda each: each[0][0])
    return Race(*our_result, *their_result, way)


def _folded_in(peer: AlternatingLeastSquares, histories: list[list[int]]) -> NDArray:
    """Least squares, in which every item has a confidence of 1."""
    factors = peer.item_factors.astype(np.float64)
    gram = factors.T @ factors + peer.regularization * np.eye(factors.shape[1])
    return np.linalg.solve(gram, np.transpose([factors[each].sum(axis=0) for each in histories])).T


def _check_peer(peer: AlternatingLeastSquares, factors: NDArray, own: list, lists: list) -> None:
    for exact, own_items, (items, scores) in zip(
        factors @ peer.item_factors.T, own, lists, strict=True
    ):
        exact[own_items] = -np.inf
        require_close(scores, exact[items], 1e-3, "implicit's scores")
        require_close(scores, np.sort(exact)[: -N - 1 : -1], 1e-3, "implicit's best items")
