"""Regresses every item on its nearest, and joins the results into one sparse matrix."""

import threading
from collections import deque
from typing import NamedTuple, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array, indptr_of
from ptree._util.memory import check_free_memory
from ptree.parallel.chunking import balanced_chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run
from ptree.sparse.column_stats import ColumnStats
from ptree_cf.similarity.ridge._gram import Gram
from ptree_cf.similarity.ridge._regression import Regression, count_by_source, place_by_source
from ptree_cf.similarity.ridge.gram import TASK_COST, build_gram

MIN_SHARE, TOLERANCE = 0.002, 0.003

_NEIGHBORS_PER_RATER = 32  # A few raters cannot tell more neighbours apart than this many each.
_NEIGHBOR_COST = 200  # of solving for one neighbour's weight, in the unit of TASK_COST
_MAX_PENALTY = 1e30  # which float32 can hold
_WEIGHT_BYTES = 8

# For some consecutive targets: the number of weights of each, their sources, and their values.
_Solved = tuple[Array, Array, Array]


class Problem(NamedTuple):
    """Each user's weight, and by popularity each item's penalty and its most neighbours."""

    user_weights: Array
    penalties: Array
    limits: Array

    @classmethod
    def of(
        cls,
        columns: ColumnStats,
        k: int,
        regularization: float,
        popularity_penalty: float,
        activity_exponent: float,
        threads: int | None = None,
    ) -> Self:
        counts = np.sort(columns.counts)[::-1]
        return cls(
            np.maximum(columns.row_counts(threads), 1.0) ** -activity_exponent,
            np.minimum(regularization + float(popularity_penalty) * counts, _MAX_PENALTY),
            np.minimum(min(k, len(columns) - 1), _NEIGHBORS_PER_RATER * counts),
        )


def learn_sparse_weights(
    columns: ColumnSet,
    *,
    k: int = 400,
    regularization: float = 5,
    popularity_penalty: float = 1.5,
    activity_exponent: float = 0.5,
    min_share: float = MIN_SHARE,
    tolerance: float = TOLERANCE,
    threads: int | None = None,
) -> tuple[Array, Array, Array]:
    """Learn what having an item, the source, adds to the score of each other item, the target.

    With G = Xᵀ diag(d^-β) X and L_i = λ + q n_i, the neighbours N of target j are the sources with
    the largest G_ij / √(G_ii + L_i), and their weights are (G_NN + diag L_N)⁻¹ G_Nj.

    Args:
        columns: A column for each item. Only which rows it has counts, and not their values.
        k: The most neighbours of a target. It also has at most 32 for each of its raters.
        regularization: λ.
        popularity_penalty: q, where n_i is an item's number of raters.
        activity_exponent: β, where d is a user's number of items.
        min_share: A source is no candidate if G_ij is below this share of G_ii. Such sources cost
            the most to solve for, and get the least weight. A weight is also dropped if it is
            below this share of G_ii / (G_ii + L_i), which a copy of the source would get.
        tolerance: A regression ends when what is left to gain is about this share of its gain.
        threads: The most threads to use. They do not change the result.

    Returns:
        A CSR matrix by popularity index, with a row for each source: its int64 offsets, the int32
        targets, which ascend within a row, and the float32 weights.
    """
    user_weights, penalties, limits = Problem.of(
        columns, k, regularization, popularity_penalty, activity_exponent, threads
    )
    gram = build_gram(columns, user_weights, threads)
    solved = _regress(gram, penalties, limits, min_share, tolerance, threads)
    del gram  # The weights are about to be held twice.
    return _by_source(solved, len(columns))


def _regress(
    gram: Gram,
    penalties: Array,
    limits: Array,
    min_share: float,
    tolerance: float,
    threads: int | None,
) -> deque[_Solved]:
    row_costs = np.asarray(gram.row_costs)
    limits = np.minimum(limits, row_costs)
    n_weights = int(limits.sum())
    check_free_memory(_WEIGHT_BYTES * n_weights, f"{n_weights:,} weights of neighbours")
    own = threading.local()

    def solve(targets: slice) -> _Solved:
        if not hasattr(own, "regression"):
            own.regression = Regression(gram, penalties, limits, min_share, tolerance)
        part: _Solved = own.regression.solve(targets)
        return part

    if gram.n_cached == len(limits):
        row_costs = np.minimum(row_costs, len(limits))
    tasks = balanced_chunks(row_costs + _NEIGHBOR_COST * limits, TASK_COST)
    progress, solved = Progress("regressions", len(tasks)), deque[_Solved]()
    for part in run(solve, tasks, threads):
        solved.append(part)
        progress.advance(1)
    return solved


def _by_source(solved: deque[_Solved], n_items: int) -> tuple[Array, Array, Array]:
    """Transpose the weights, and free each part of `solved` once it is placed."""
    counts = np.zeros(n_items, np.int64)
    for _, sources, _ in solved:
        count_by_source(sources, counts)
    indptr = indptr_of(counts)
    targets, weights = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    ends, first_target = indptr.copy(), 0
    while solved:
        part = solved.popleft()
        place_by_source(*part, first_target, ends, targets, weights)
        first_target += len(part[0])
    return indptr, targets, weights
