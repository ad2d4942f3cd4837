"""A folder of shards, and what is computed from all of them in blocks of items."""

from __future__ import annotations

import math
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.pairwise.sharded import Shard, ShardedColumns
from ptree.parallel import dask
from ptree.reducer import SUMS
from ptree.storage import container
from ptree.storage.atomic_write import PathLike, new_folder, replacing
from ptree_cf.data.biases import BiasEstimator
from ptree_cf.data.id_index import IdIndex
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.knn.models import ItemKNN
from ptree_cf.models.slope_one.deviations import LISTED_BYTES, deviation_table, sums_from_lowest
from ptree_cf.similarity.measures import Similarity
from ptree_cf.similarity.neighbors import NeighborLists, SimilarityMatrix

if TYPE_CHECKING:
    import polars as pl


class ShardedRatings:
    """The folder that `shard_ratings` wrote. Its work runs on `client`, or without one, here.

    `paths` are the shards. Each is a `Ratings` of some of the users, which `ptree_cf.load` opens.
    """

    def __init__(self, folder: PathLike, client: Any = None) -> None:
        self.client, self.paths = client, _shard_paths(Path(folder).resolve())
        ids, kinds, metadata = zip(*dask.distribute(client, _survey, None, self.paths), strict=True)
        if len(set(kinds)) > 1:
            raise ValueError(f"the shards in {folder} are not of one set of ratings")
        self.item_ids, self.is_purchase_log = reduce(IdIndex.union, ids), kinds[0][1]
        shards = [
            Shard(partial(_load_columns, path), self.item_ids.find(own.values), *known)
            for path, own, known in zip(self.paths, ids, metadata, strict=True)
        ]
        self.columns = ShardedColumns(shards, len(self.item_ids), client)

    def __len__(self) -> int:
        return int(self.columns.counts.sum())

    def __repr__(self) -> str:
        return (
            f"ShardedRatings({len(self):,} {'purchases' if self.is_purchase_log else 'ratings'}, "
            f"{self.columns.size:,} users, {len(self.items):,} items, {len(self.paths):,} shards)"
        )

    @property
    def items(self) -> Array:
        """The item ids, sorted."""
        return np.asarray(self.item_ids.values)

    def similar_items(self, model: ItemKNN | None = None, n: int = 10) -> pl.DataFrame:
        """What `model.fit(ratings).similar_items(n=n)` gives for all the ratings."""
        import polars as pl

        model, n = ItemKNN() if model is None else model, check_whole(n, "n", 1)
        if not isinstance(model, ItemKNN):
            raise TypeError(f"expected an ItemKNN, not {model!r}")
        name, correction = model._measure(self.is_purchase_log)
        if name == "svd":
            raise ValueError(
                "similarity='svd' needs all the ratings in one process: choose another"
            )
        columns: Any = self.columns
        terms = columns, BiasEstimator(columns, 1), name, correction
        similarity = Similarity(*terms)  # which finds the averages, once for all the tasks
        blocks = self._blocks(
            similarity.sums.row_bytes(similarity.measure.n_sums) + 32 * min(n, len(columns))
        )
        found = dask.distribute(self.client, _nearest, (terms, n), blocks, "similarities")
        tables = (lists.table(self.item_ids, own) for lists, own in zip(found, blocks, strict=True))
        return pl.concat(tables).sort("item", maintain_order=True)

    def write_deviations(self, out: PathLike) -> None:
        """Write what `SlopeOne().fit(ratings).deviations()` gives, as a new folder of Parquet."""
        if self.is_purchase_log:
            raise ValueError("a purchase log has no ratings, and so no deviations")
        columns: Any = self.columns
        sums = sums_from_lowest(columns)
        blocks = self._blocks(sums.row_bytes(SUMS) + LISTED_BYTES * len(columns))
        with new_folder(out) as folder:
            shared, tasks = (columns, self.item_ids, folder), list(enumerate(blocks))
            list(dask.distribute(self.client, _write_deviations, shared, tasks, "deviations"))

    def _blocks(self, item_bytes: int) -> list[Array]:
        """The items are dealt by popularity, so that the blocks cost alike."""
        (slots, memory), order = dask.capacity(self.client), self.columns.by_popularity
        rounds = math.ceil(item_bytes * len(order) / memory / slots)
        count = min(rounds * slots, len(order))
        return [np.sort(order[first::count]) for first in range(count)]


def shard_path(folder: Path, number: int, count: int) -> Path:
    return folder / f"shard-{number}-of-{count}.ptree"


def _shard_paths(folder: Path) -> list[Path]:
    found = {path for path in folder.iterdir() if path.match("shard-*-of-*.ptree")}
    paths = [shard_path(folder, at + 1, len(found)) for at in range(len(found))]
    if not found:
        raise ValueError(
            f"{folder} has no shards: write some with shard_ratings or `ptree-cf shard`"
        )
    if found != set(paths):
        odd = min(found - set(paths)).name
        raise ValueError(f"{folder} is not whole: it has {len(found)} shards, among them {odd}")
    return paths


def _load(path: Path) -> Ratings:
    ratings: Ratings = container.load(path, {"ratings": Ratings.from_stored})
    return ratings


def _load_columns(path: Path) -> ColumnSet:
    return _load(path).columns


def _survey(_: None, path: Path) -> tuple[IdIndex, tuple[Any, bool], tuple[Any, ...]]:
    ratings = _load(path)
    columns = ratings.columns
    metadata = columns.grid, columns.counts, columns.row_counts().astype(np.int32)
    return ratings.item_ids, (ratings.id_types, ratings.is_purchase_log), metadata


def _nearest(shared: tuple[Any, int], items: Array) -> NeighborLists:
    terms, n = shared
    return SimilarityMatrix(Similarity(*terms), 0, 1).nearest(items, n)


def _write_deviations(shared: tuple[Any, IdIndex, Path], task: tuple[int, Array]) -> None:
    (columns, ids, folder), (number, items) = shared, task
    with replacing(folder / f"part-{number:05}.parquet") as temporary:
        deviation_table(columns, ids, items, 1).write_parquet(temporary)
