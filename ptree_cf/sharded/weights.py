"""SparseEASE's weights, from shards. `similarity.ridge.in_parts` does the work of each task."""

import math

import numpy as np

from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.pairwise.sharded import ShardedColumns
from ptree.parallel import dask
from ptree.parallel.chunking import balanced_chunks
from ptree_cf.models.ease.sparse import SparseEASE
from ptree_cf.models.fitted import State
from ptree_cf.ranking.sparse_weights import SparseWeights
from ptree_cf.sharded._merging import BestNeighbors
from ptree_cf.similarity.ridge import in_parts
from ptree_cf.similarity.ridge.in_parts import Chosen
from ptree_cf.similarity.ridge.weights import Problem

# While neighbours are chosen, a task's memory goes to the ratings, the lists and a cache of pairs.
_BYTES_PER_RATING, _BYTES_PER_NEIGHBOR, _CACHE_SHARE = 20, 64, 0.3
_BLOCK_SHARE = 0.7  # of a task's memory while it solves; the rest is for one shard
_CALLER_BYTES_PER_NEIGHBOR = 32


def learn_weights(whole: ShardedColumns, model: SparseEASE) -> State:
    """Return the state from which `model` is restored: the weights, and their co-supports."""
    from scipy.sparse import csc_array

    problem = Problem.of(
        whole, model.k, model.regularization, model.popularity_penalty, model.activity_exponent
    )
    # An item has no more neighbours than its raters have items.
    reach = whole.column_sums(whole.row_counts().astype(np.int64))[whole.by_popularity]
    problem = problem._replace(limits=np.minimum(problem.limits, reach))
    chosen, supports = _choose(whole, problem)
    weights = _solve(whole, problem, chosen)

    kept = np.flatnonzero(weights)
    by_target = kept, chosen.sources[kept], kept.searchsorted(chosen.indptr)
    places = csc_array(by_target, shape=(len(whole),) * 2).tocsr()
    matrix = SparseWeights(
        places.indptr.astype(np.int64), places.indices.astype(np.int32), weights[places.data]
    )
    return {"weights": matrix.to_stored(), "supports": supports[places.data]}


def _choose(whole: ShardedColumns, problem: Problem) -> tuple[Chosen, Array]:
    """Return each item's neighbours, and its co-support with each."""
    count = int(problem.limits.sum())
    check_free_memory(_CALLER_BYTES_PER_NEIGHBOR * count, f"{count:,} weights of neighbours")
    best = BestNeighbors(problem.limits, in_parts.NEIGHBOR_WORDS)
    subsets = whole.subsets(_BYTES_PER_RATING, _BYTES_PER_NEIGHBOR * count / len(whole))
    shared = whole, problem, int(_CACHE_SHARE * dask.capacity(whole.client).memory)
    tasks = [subset.columns for subset in subsets]
    for found in dask.distribute(whole.client, _choose_among, shared, tasks, "co-supports"):
        best.add(*found)
    indptr, sources, _, sums, supports = best.finish()
    return Chosen(indptr, sources, sums.view(np.float32)), supports


def _solve(whole: ShardedColumns, problem: Problem, chosen: Chosen) -> Array:
    diagonal = whole.column_sums(problem.user_weights)[whole.by_popularity]
    slots, memory = dask.capacity(whole.client)
    sizes = in_parts.target_bytes(np.diff(chosen.indptr))
    # Each task reads every shard, so there are as few as memory allows, in whole rounds.
    n_tasks = slots * math.ceil(sizes.sum() / (_BLOCK_SHARE * memory) / slots)
    tasks = balanced_chunks(sizes, math.ceil(sizes.sum() / n_tasks))
    shared = whole, problem, diagonal, chosen
    parts = dask.distribute(whole.client, _solve_targets, shared, tasks, "regressions")
    return np.concatenate(list(parts))


def _choose_among(
    shared: tuple[ShardedColumns, Problem, int], items: Array
) -> tuple[Array, Array, Array]:
    whole, problem, cache_bytes = shared
    return in_parts.choose_among(whole, problem, items, cache_bytes)


def _solve_targets(shared: tuple[ShardedColumns, Problem, Array, Chosen], targets: slice) -> Array:
    return in_parts.solve_targets(*shared, targets)
