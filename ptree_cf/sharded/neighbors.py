"""Each item's nearest neighbours, from shards.

A task gathers a subset of the items from all the shards, and finds their nearest among each other
as one process would. Every two items are together in some subset, so the best of an item's lists
are its nearest of all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.pairwise.sharded import ShardedColumns
from ptree.parallel import dask
from ptree_cf.data.biases import BiasEstimator
from ptree_cf.models.knn.models import ItemKNN
from ptree_cf.models.knn.options import resolve_similarity
from ptree_cf.sharded._merging import BestNeighbors
from ptree_cf.similarity.measures import FACTOR_SIMILARITIES, Similarity, SimilarityFunction
from ptree_cf.similarity.neighbors import NeighborLists, SimilarityMatrix

# What a task needs for each rating that it gathers, and for each neighbour that it keeps.
_BYTES_PER_RATING, _BYTES_PER_NEIGHBOR = 16, 56
_NEIGHBOR_WORDS = 3  # the item, its similarity and its co-support


class Measure(NamedTuple):
    name: str | SimilarityFunction
    correction: str | None
    damping: float


def measures_of(model: ItemKNN, is_event_log: bool) -> list[Measure]:
    """Return the measure of `similar_items`, and then that of the lists if it is another."""
    name, correction = resolve_similarity(model.similarity_option, model.correction, is_event_log)
    if name in FACTOR_SIMILARITIES:
        raise ValueError(
            f"similarity={name!r} needs all the ratings in one process: choose another"
        )
    measures = [Measure(name, correction, model.cooccurrence_damping)]
    if model.similarity_option == "auto" and name != "cooccurrence":
        measures.append(Measure("cooccurrence", None, model.cooccurrence_damping))
    return measures


def find_nearest(whole: ShardedColumns, measures: Sequence[Measure], n: int) -> list[NeighborLists]:
    """Return every item's `n` nearest neighbours by each measure."""
    n, estimator = min(n, len(whole)), BiasEstimator(whole, 1)
    # The estimator keeps what it computes, so the tasks do not each compute it again.
    if measures[0].name == "baseline":
        _ = estimator.biases
    elif measures[0].name in ("adjusted_cosine", "combined"):
        _ = estimator.user_means, estimator.item_means
    subsets = whole.subsets(_BYTES_PER_RATING, _BYTES_PER_NEIGHBOR * n * len(measures))
    tasks, shared = [subset.columns for subset in subsets], (whole, estimator, measures, n)
    merged = [BestNeighbors(np.full(len(whole), n), _NEIGHBOR_WORDS) for _ in measures]
    results = dask.distribute(whole.client, _nearest_among, shared, tasks, "similarities")
    for result, items in zip(results, tasks, strict=True):
        for best, (indptr, found) in zip(merged, result, strict=True):
            best.add(items, indptr, found)
    return [
        NeighborLists(indptr, items, keys.view(np.float32), supports)
        for indptr, items, keys, supports in (best.finish() for best in merged)
    ]


def _nearest_among(
    shared: tuple[ShardedColumns, BiasEstimator, Sequence[Measure], int], items: Array
) -> list[tuple[Array, Array]]:
    whole, estimator, measures, n = shared
    columns = whole.gather(items)
    averages: Any = _AveragesOf(items, estimator)
    results = []
    for name, correction, damping in measures:
        similarity = Similarity(columns, averages, name, correction, damping=damping)
        found = SimilarityMatrix(similarity, 0, 1).nearest(None, n)
        words = items[found.items], found.similarities.view(np.int32), found.supports
        results.append((found.indptr, np.stack(words, axis=1)))
    return results


class _AveragesOf:
    """Stands in for the `BiasEstimator` of some items, with the averages over all the items."""

    def __init__(self, items: Array, estimator: BiasEstimator) -> None:
        self._items, self._estimator = items, estimator

    @property
    def mean(self) -> float:
        return self._estimator.mean

    @property
    def user_means(self) -> Array:
        return self._estimator.user_means

    @property
    def item_means(self) -> Array:
        return self._estimator.item_means.take(self._items)

    @property
    def biases(self) -> tuple[Array, Array]:
        by_user, by_item = self._estimator.biases
        return by_user, by_item[self._items]
