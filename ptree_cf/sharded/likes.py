"""The lowest rating that counts as a like, from shards. It depends on the median of them all."""

from collections.abc import Callable

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree.pairwise.sharded import ShardedColumns
from ptree.parallel import dask
from ptree.sparse.building import build_forest
from ptree_cf.ranking.likes import Likes


def like_threshold(whole: ShardedColumns) -> float:
    """Return the threshold of two ratings that have the scale and the median of all of them."""
    grid = whole.grid
    middle = _middle_codes(whole) if grid.top else np.zeros(2, np.int64)
    forest = build_forest(np.array([0, 2]), np.arange(2, dtype=np.uint32), middle, 2, grid.bits)
    return Likes(ColumnSet.from_forest(forest, grid), 1).threshold


def _middle_codes(whole: ShardedColumns) -> Array:
    """Return the two codes whose mean is the median."""
    codes: Array = np.zeros(0, np.int64)
    counts: Array = np.zeros(0)
    tasks = [(shard.load, whole.recoding(shard)) for shard in whole.shards]
    for more_codes, more_counts in dask.distribute(whole.client, _count_codes, None, tasks):
        codes, inverse = np.unique(np.append(codes, more_codes), return_inverse=True)
        counts = np.bincount(inverse, np.append(counts, more_counts))
    total = int(whole.counts.sum())
    return codes.take(counts.cumsum().searchsorted([(total - 1) // 2, total // 2], "right"))


def _count_codes(
    _: None, task: tuple[Callable[[], ColumnSet], tuple[int, int]]
) -> tuple[Array, Array]:
    load, (factor, shift) = task
    codes, counts = np.unique(load().codes()[1], return_counts=True)
    return factor * codes + shift, counts
