"""Sparse columns whose rows are divided among shards, with one shard in memory at a time.

A sum over rows is the total of the shards' sums. These are whole numbers, so the results are
exactly those that one ColumnSet of all the rows would give.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.encoding.fixed_point import Grid, coarsest_grid
from ptree.pairwise.pair_sums import PairSums
from ptree.parallel import dask
from ptree.reducer import Reducer, SumTable
from ptree.sparse.column_set import ColumnSet
from ptree.sparse.column_stats import PopularityOrder
from ptree.sparse.sums import fixed_point


class Shard(NamedTuple):
    """What is known of a shard without loading it."""

    load: Callable[[], ColumnSet]
    column_indices: Array  # the index of each of its columns, among those of all shards
    grid: Grid
    counts: Array
    row_counts: Array


class ShardedColumns(PopularityOrder):
    """The `ColumnStats` of all the shards together. The rows are those of each shard in turn.

    Sums run on the Dask `client`, or in this process if that is None.
    """

    def __init__(self, shards: Sequence[Shard], count: int, client: Any) -> None:
        self.shards, self.client = shards, client
        self.counts = np.zeros(count, np.int64)
        for shard in shards:
            self.counts[shard.column_indices] += shard.counts
        self._row_offsets = indptr_of(np.array([len(shard.row_counts) for shard in shards]))
        self.size = int(self._row_offsets[-1])
        self.grid = coarsest_grid(np.concatenate([shard.grid.landmarks for shard in shards]))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"client": None}  # a Dask task must start no tasks of its own

    def __len__(self) -> int:
        return len(self.counts)

    def row_counts(self, threads: int | None = None) -> Array:
        return np.concatenate([shard.row_counts for shard in self.shards])

    def column_sums(self, row_weights: Array | None = None, threads: int | None = None) -> Array:
        weights, unit = fixed_point(row_weights, self.size)
        totals = np.zeros(len(self), float if weights is None else np.int64)
        parts = self._sum_each(
            ColumnSet.column_sums, weights, [rows for _, rows in self.with_rows()]
        )
        for shard, part in zip(self.shards, parts, strict=True):
            totals[shard.column_indices] += part
        return totals * unit

    def row_sums(self, column_weights: Array | None = None, threads: int | None = None) -> Array:
        weights, unit = fixed_point(column_weights, len(self))
        parts = self._sum_each(
            ColumnSet.row_sums, weights, [shard.column_indices for shard in self.shards]
        )
        totals: Array = np.concatenate(list(parts)) * unit
        return totals

    def with_rows(self) -> Iterator[tuple[Shard, slice]]:
        """Each shard, with the range that its rows have among all the rows."""
        for shard, (start, stop) in zip(self.shards, pairwise(self._row_offsets), strict=True):
            yield shard, slice(start, stop)

    def unit_ratio(self, shard: Shard) -> int:
        """The factor from a shard's units to the common ones: a shard may have fewer decimals."""
        return int(10 ** (self.grid.decimals - shard.grid.decimals))

    def _sum_each(self, sums: Any, weights: Array | None, parts: Sequence[Any]) -> Iterator[Array]:
        """Call `sums` on each shard, with that shard's part of the weights."""
        tasks = [(shard.load, part) for shard, part in zip(self.shards, parts, strict=True)]
        found = dask.distribute(self.client, partial(_sum_shard, sums), weights, tasks)
        for shard, totals in zip(self.shards, found, strict=True):
            yield totals * self.unit_ratio(shard) if weights is None else totals


class ShardedSums:
    """Stands in for `PairSums` over shards.

    `reduce` adds each shard's sums into a dense table, and passes the totals to the reducer. It
    must therefore be told which columns to pair with all the others.
    """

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
        """The bytes of the table for each column that `reduce` is asked for."""
        return 8 * (1 + self._is_wide) * n_sums * len(self.columns)

    def reduce(
        self,
        reducer: Reducer,
        pop_indices: Array | None,
        *,
        threads: int | None,
        stage: str | None = None,
    ) -> None:
        assert pop_indices is not None
        whole = self.columns
        table = SumTable(len(pop_indices), len(whole), reducer.n_sums, self._is_wide)
        row_of = np.full(len(whole), -1, np.int32)
        row_of[pop_indices] = np.arange(len(pop_indices))
        for shard, rows in whole.with_rows():
            columns = shard.load()
            # From a popularity index within the shard to the one among all shards.
            to_whole = whole.popularity_index[shard.column_indices[columns.by_popularity]]
            scanned = np.flatnonzero(row_of[to_whole] >= 0).astype(np.int32)
            if len(scanned):
                table.map_columns(row_of[to_whole], to_whole)
                PairSums(
                    columns,
                    scale=self._scale * whole.unit_ratio(shard),
                    row_offsets=None if self._by_row is None else self._by_row[rows],
                    column_offsets=self._by_column[shard.column_indices],
                ).reduce(table, scanned, threads=threads)
        table.feed(reducer, pop_indices)


def pair_sums(columns: ColumnSet | ShardedColumns, **options: Any) -> Any:
    """A `PairSums` for a ColumnSet, or a `ShardedSums` for shards."""
    if isinstance(columns, ColumnSet):
        return PairSums(columns, **options)
    return ShardedSums(columns, **options)


def _sum_shard(
    sums: Any, weights: Array | None, task: tuple[Callable[[], ColumnSet], Any]
) -> Array:
    load, part = task
    totals: Array = sums(load(), None if weights is None else weights[part], 1)
    return totals
