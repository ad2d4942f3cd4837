"""Sparse columns whose rows are dealt among shards, of which one is in memory at a time.

Sums over rows add up across shards. They are whole numbers, so they equal those of one ColumnSet.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.encoding.fixed_point import Grid, coarsest
from ptree.pairwise.pair_sums import PairSums
from ptree.parallel import dask
from ptree.reducer import Reducer, SumTable
from ptree.sparse.column_set import ColumnSet, Ranked, fixed_point


class Shard(NamedTuple):
    """`load()` gives its columns, and `places` is where each stands among those of all shards."""

    load: Callable[[], ColumnSet]
    places: Array
    grid: Grid
    counts: Array
    row_counts: Array


class ShardedColumns(Ranked):
    """The counts and sums of a ColumnSet. Its rows are those of each shard in turn."""

    def __init__(self, shards: Sequence[Shard], count: int, client: Any) -> None:
        self.shards, self.client = shards, client
        self.counts = np.zeros(count, np.int64)
        for shard in shards:
            self.counts[shard.places] += shard.counts
        self._row_starts = indptr_of(np.array([len(shard.row_counts) for shard in shards]))
        self.size = int(self._row_starts[-1])
        self.grid = coarsest(np.concatenate([shard.grid.landmarks for shard in shards]))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"client": None}  # a task starts no tasks of its own

    def __len__(self) -> int:
        return len(self.counts)

    def row_counts(self, threads: int | None = None) -> Array:
        return np.concatenate([shard.row_counts for shard in self.shards])

    def column_sums(self, row_weights: Array | None = None, threads: int | None = None) -> Array:
        weights, unit = fixed_point(row_weights, self.size)
        totals = np.zeros(len(self), float if weights is None else np.int64)
        parts = self._each(ColumnSet.column_sums, weights, [rows for _, rows in self.with_rows()])
        for shard, part in zip(self.shards, parts, strict=True):
            totals[shard.places] += part
        return totals * unit

    def row_sums(self, column_weights: Array | None = None, threads: int | None = None) -> Array:
        weights, unit = fixed_point(column_weights, len(self))
        parts = self._each(ColumnSet.row_sums, weights, [shard.places for shard in self.shards])
        totals: Array = np.concatenate(list(parts)) * unit
        return totals

    def with_rows(self) -> Iterator[tuple[Shard, slice]]:
        return zip(self.shards, map(slice, self._row_starts, self._row_starts[1:]), strict=False)

    def finer(self, shard: Shard) -> int:
        """The units of the whole in one of a shard's, which may have fewer decimals."""
        return int(10 ** (self.grid.decimals - shard.grid.decimals))

    def _each(self, sums: Any, weights: Array | None, parts: Sequence[Any]) -> Iterator[Array]:
        tasks = [(shard.load, part) for shard, part in zip(self.shards, parts, strict=True)]
        found = dask.distribute(self.client, partial(_sum, sums), weights, tasks)
        for shard, totals in zip(self.shards, found, strict=True):
            yield totals * self.finer(shard) if weights is None else totals


class ShardedSums:
    """`PairSums.reduce` for some columns: their sums with all are added up, a shard at a time."""

    def __init__(
        self,
        columns: ShardedColumns,
        *,
        scale: int = 1,
        row_offsets: Array | None = None,
        column_offsets: Array,
    ) -> None:
        self.columns, self._scale = columns, scale
        self._by_row, self._by_column = row_offsets, column_offsets
        grid = columns.grid
        ends = [scale * end - column_offsets for end in (grid.origin, grid.highest)]
        shifts = [0] if row_offsets is None else [row_offsets.min(), row_offsets.max()]
        bound = max(int(np.abs(end - shift).max()) for end in ends for shift in shifts)
        self._is_wide = bound**2 * int(columns.counts.max()) >= 2**63

    def row_bytes(self, n_sums: int) -> int:
        """What each column that is asked for takes."""
        return 8 * (1 + self._is_wide) * n_sums * len(self.columns)

    def reduce(
        self,
        reducer: Reducer,
        ranks: Array | None,
        *,
        threads: int | None,
        stage: str | None = None,
    ) -> None:
        assert ranks is not None
        whole = self.columns
        table = SumTable(len(ranks), len(whole), reducer.n_sums, self._is_wide)
        slots = np.full(len(whole), -1, np.int32)
        slots[ranks] = np.arange(len(ranks))
        for shard, rows in whole.with_rows():
            columns = shard.load()
            own_ranks = whole.popularity_index[shard.places[columns.by_popularity]]
            walked = np.flatnonzero(slots[own_ranks] >= 0).astype(np.int32)
            if len(walked):
                table.aim(slots[own_ranks], own_ranks)
                PairSums(
                    columns,
                    scale=self._scale * whole.finer(shard),
                    row_offsets=None if self._by_row is None else self._by_row[rows],
                    column_offsets=self._by_column[shard.places],
                ).reduce(table, walked, threads=threads)
        table.feed(reducer, ranks)


def pair_sums(columns: ColumnSet | ShardedColumns, **options: Any) -> Any:
    """`PairSums`, or what stands for it over shards."""
    if isinstance(columns, ColumnSet):
        return PairSums(columns, **options)
    return ShardedSums(columns, **options)


def _sum(sums: Any, weights: Array | None, task: tuple[Callable[[], ColumnSet], Any]) -> Array:
    load, part = task
    totals: Array = sums(load(), None if weights is None else weights[part], 1)
    return totals
