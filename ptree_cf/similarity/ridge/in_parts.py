"""The regressions of `weights`, for ratings that no one process can hold.

There are two steps, each made of independent tasks. `choose_among` finds the best neighbours within
a subset of the items, from those items' whole columns. Once those lists are merged, `solve_targets`
adds up the blocks G_NN of some targets, a few shards at a time, and solves them.

The formulas and the solver are those of one process. The users are summed in another order, so the
float32 sums, and with them the weights, differ in their last digits.
"""

from typing import NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.pairwise.sharded import ShardedColumns
from ptree_cf.similarity.ridge._regression import BLOCK_ROW_STEP, Regression
from ptree_cf.similarity.ridge.gram import build_gram, gram_in_order, gram_of_diagonal
from ptree_cf.similarity.ridge.weights import MIN_SHARE, TOLERANCE, Problem

NEIGHBOR_WORDS = 4  # the source, its key, its G_ij and its co-support

_BYTES_PER_USE = 96  # what `solve_targets` holds for each neighbour, beside its row of the block
# Each pass over the blocks is costly, so small shards share one. This is fixed, because the sums
# must not depend on the workers' memory.
_BATCH_RATINGS = 2_000_000


class Chosen(NamedTuple):
    """Each target's neighbours in CSR form, with G_ij. Items are popularity indices."""

    indptr: Array
    sources: Array
    shared: Array


def choose_among(
    whole: ShardedColumns, problem: Problem, items: Array, cache_bytes: int
) -> tuple[Array, Array, Array]:
    """Find the best neighbours that each of `items` has among the others.

    Returns:
        The targets' popularity indices, the offsets of their lists, and the neighbours from the
        best, as rows of `NEIGHBOR_WORDS` 32-bit words.
    """
    columns = whole.gather(items, with_values=False)
    targets = whole.popularity_index[items[columns.by_popularity]]
    gram = build_gram(columns, problem.user_weights, 1, cache_bytes)
    limits = np.minimum(problem.limits[targets], gram.row_costs)
    regression = Regression(gram, problem.penalties[targets], limits, MIN_SHARE, TOLERANCE)
    indptr, sources, keys = regression.choose()
    ranks = sources - (keys.view(np.int32).astype(np.int64) << 32)
    for start, stop in zip(indptr[:-1].tolist(), indptr[1:].tolist(), strict=True):
        ranks[start:stop].sort()
    sources = ranks.astype(np.int32)
    shared = gram.entries(indptr, sources).view(np.int32)
    del gram, regression
    supports = build_gram(columns, np.ones(columns.size), 1, cache_bytes).entries(indptr, sources)
    words = targets[sources], -(ranks >> 32), shared, supports
    return targets, indptr, np.stack(words, axis=1, dtype=np.int32, casting="unsafe")


def target_bytes(counts: Array) -> Array:
    """Return the most memory that `solve_targets` takes for targets with this many neighbours."""
    sizes: Array = 2 * counts * (counts + BLOCK_ROW_STEP) + _BYTES_PER_USE * (counts + 1)
    return sizes


def solve_targets(
    whole: ShardedColumns, problem: Problem, diagonal: Array, chosen: Chosen, targets: slice
) -> Array:
    """Return the weight of each chosen neighbour of some targets, or 0 if it is too small."""
    indptr = chosen.indptr[targets.start : targets.stop + 1]
    own, indptr = slice(indptr[0], indptr[-1]), indptr - indptr[0]
    if not indptr[-1]:  # These targets share no user with any other item.
        return np.zeros(0, np.float32)
    firsts = indptr[:-1].repeat(np.diff(indptr))
    order = (firsts * len(whole) + chosen.sources[own]).argsort()
    sources, weights = chosen.sources[own][order], np.empty(len(order), np.float32)

    # A neighbour's row of its block has an entry for each neighbour before it.
    positions = np.arange(len(sources))
    row_starts = indptr_of(-((firsts - positions) // BLOCK_ROW_STEP) * BLOCK_ROW_STEP)
    blocks = np.zeros(row_starts[-1] + 1, np.float32)
    # Sorting the pairs as numbers is several times quicker than a stable argsort.
    by_source = np.sort(sources.astype(np.int64) << 32 | positions) & 0xFFFFFFFF
    uses = np.stack([firsts, positions, row_starts[:-1]], axis=1).take(by_source, axis=0)
    n_uses = np.bincount(sources)
    needed = np.flatnonzero(n_uses)
    members = ((n_uses > 0).cumsum(dtype=np.int32) - 1).take(sources)
    use_starts = indptr_of(n_uses[needed])

    for batch, rows in whole.batches(_BATCH_RATINGS):
        columns = batch.gather(whole.by_popularity[needed], with_values=False)
        if columns.indptr[-1]:
            gram = gram_in_order(columns, problem.user_weights[rows])
            gram.add_to_blocks(members, use_starts, uses, blocks)
            del gram

    regression = Regression(
        gram_of_diagonal(diagonal), problem.penalties, problem.limits, MIN_SHARE, TOLERANCE
    )
    shared = chosen.shared[own][order]
    weights[order] = regression.solve_blocks(indptr, sources, shared, row_starts, blocks)
    return weights
