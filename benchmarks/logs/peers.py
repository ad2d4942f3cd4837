"""implicit's and irspack's recommenders for event logs, each with the settings to tune."""

import contextlib
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.harness.logs import Task

# Takes the queries' rows, and their users or None for histories. Gives every item's scores.
Scorer = Callable[[sparse.csr_matrix, NDArray | None], NDArray]

FACTORS = 128
ROUNDS = 15
BATCH_SCORES = 1 << 23


def weighted(counts: sparse.csr_matrix, repeats: str = "once") -> sparse.csr_matrix:
    """Count a pair's events "once", by their "log", or "all"."""
    matrix = counts.copy()
    matrix.data = {"once": np.sign, "log": lambda n: 1 + np.log(n), "all": np.abs}[repeats](
        matrix.data
    )
    return matrix


def fit_als(
    matrix: sparse.csr_matrix, threads: int, rounds: int = ROUNDS, **options: float
) -> AlternatingLeastSquares:
    with threadpool_limits(1, "blas"):  # it is fastest when only its own loop has threads
        model = AlternatingLeastSquares(
            FACTORS, iterations=rounds, num_threads=threads, random_state=0, **options
        )
        model.fit(matrix, show_progress=False)
    return model


def als_scorer(model: AlternatingLeastSquares) -> Scorer:
    def scores(rows: sparse.csr_matrix, users: NDArray | None) -> NDArray:
        if users is not None:
            return model.user_factors[users] @ model.item_factors.T
        with threadpool_limits(1, "blas"):
            folded_in = model.recalculate_user(np.arange(rows.shape[0]), rows)
        return folded_in @ model.item_factors.T

    return scores


def _als(matrix: sparse.csr_matrix, threads: int, rounds: int, **options: float) -> Scorer:
    return als_scorer(fit_als(matrix, threads, rounds, **options))


def _bm25(matrix: sparse.csr_matrix, threads: int, _: int, **options: float) -> Scorer:
    model = BM25Recommender(num_threads=threads, **options)
    with warnings.catch_warnings(action="ignore"):  # it warns of a conversion of its own
        model.fit(matrix.astype(np.float64), show_progress=False)
    return item_weights_scorer(model.similarity)


def _ials(
    matrix: sparse.csr_matrix, threads: int, rounds: int, alpha: float, regularization: float
) -> Scorer:
    from irspack import IALSRecommender

    # In irspack's own terms, good settings lie on a diagonal that a search by steps cannot follow.
    options = {"alpha0": 1 / alpha, "reg": regularization / alpha, "nu": 0}
    model = IALSRecommender(matrix, FACTORS, train_epochs=rounds, n_threads=threads, **options)
    with contextlib.redirect_stdout(io.StringIO()):  # its progress bar would break up the table
        model.learn()
    return lambda rows, users: (
        model.get_score_cold_user(rows) if users is None else model.get_score(users)
    )


def _rp3beta(matrix: sparse.csr_matrix, threads: int, _: int, **options: Any) -> Scorer:
    from irspack import RP3betaRecommender

    return item_weights_scorer(RP3betaRecommender(matrix, n_threads=threads, **options).learn().W)


def item_weights_scorer(weights: sparse.spmatrix) -> Scorer:
    weights = sparse.csr_matrix(weights, dtype=np.float32)
    return lambda rows, _: (rows @ weights).toarray()


class Peer(NamedTuple):
    """`fit` takes a matrix, the threads, the rounds and a value from each row of `grid`."""

    library: str
    fit: Callable[..., Scorer]
    grid: dict[str, tuple]


_ALS_GRID = {"alpha": (1, 2, 5, 15, 50, 150, 500), "regularization": (1, 10, 30, 100, 300)}
PEERS = {
    "implicit-ALS": Peer("implicit", _als, _ALS_GRID),
    "implicit-BM25": Peer(
        "implicit",
        _bm25,
        {"K": (10, 30, 100, 300, 1000), "B": (0.25, 0.5, 0.75, 0.9, 1), "K1": (0.3, 1.2, 5, 20)},
    ),
    "irspack-iALS": Peer("irspack", _ials, _ALS_GRID),
    "irspack-RP3beta": Peer(
        "irspack",
        _rp3beta,
        {
            "beta": (0, 0.15, 0.3, 0.45, 0.6, 0.75),
            "top_k": (30, 100, 300, 1000),
            "normalize_weight": (True, False),
        },
    ),
}


def lists(scorer: Scorer, task: Task, n: int, include_seen: bool, repeats: str = "once") -> NDArray:
    """A row of `n` items for each query. Popular items fill short lists, as they fill ours."""
    seen = weighted(task.seen, repeats)
    filler = (1e-20 * np.bincount(task.train.items)).astype(np.float32)
    step, batches = max(1, BATCH_SCORES // len(filler)), []
    for start in range(0, seen.shape[0], step):
        batch = slice(start, start + step)
        scores = scorer(seen[batch], None if task.users is None else task.users[batch])
        scores += filler
        if not include_seen:
            scores[seen[batch].nonzero()] = -np.inf
        batches.append(_largest(scores, n))
    return np.concatenate(batches)


def _largest(scores: NDArray, n: int) -> NDArray:
    """The columns of each row's `n` largest scores, in order."""
    # No entry of the top n is below the least of n blocks' maxima, and few others are above it.
    floors = np.min([block.max(axis=1) for block in np.array_split(scores, n, axis=1)], axis=0)
    rows, columns = np.divmod(np.flatnonzero(scores >= floors[:, None]), scores.shape[1])
    order = np.lexsort((-scores[rows, columns], rows))
    return columns[order][rows.searchsorted(np.arange(len(scores)))[:, None] + np.arange(n)]
