"""Sparse columns whose rows are divided among shards, with one shard in memory at a time.

A sum over rows is the total of the shards' sums, which are whole numbers. For work on pairs of
columns, a task *gathers* a subset of the columns from all the shards into an ordinary `ColumnSet`.
Either way, the results are exactly those that one ColumnSet of all the rows would give.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.encoding.fixed_point import Grid, coarsest_grid
from ptree.pairwise._gathering import copy_entries
from ptree.parallel import dask
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.sparse.building import build_forest
from ptree.sparse.column_set import ColumnSet
from ptree.sparse.column_stats import PopularityOrder
from ptree.sparse.sums import fixed_point

_MOST_SUMMED = 8  # shards in one task, whose results it holds together


class Subset(NamedTuple):
    """Some columns, whose pairs one task works on.

    Attributes:
        columns: Their indices, ascending.
        groups: The group of each. Two columns of one group are together in other subsets too.
        owns_groups: Whether those pairs are this subset's, for work that must see a pair only once.
    """

    columns: Array
    groups: Array
    owns_groups: bool


class Shard(NamedTuple):
    """What is known of a shard without loading it."""

    load: Callable[[], ColumnSet]
    column_indices: Array  # the index of each of its columns, among those of all shards
    grid: Grid
    counts: Array
    row_counts: Array

    def find(self, columns: Array) -> tuple[Array, Array]:
        """Return the positions in `columns` of those that the shard has, and their own indices."""
        own = self.column_indices.searchsorted(columns).clip(max=len(self.column_indices) - 1)
        positions = np.flatnonzero(self.column_indices[own] == columns)
        return positions, own[positions].astype(np.int32)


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

    def gather(self, columns: Array, with_values: bool = True) -> ColumnSet:
        """Return these columns whole, on the common grid, or else with every value 1."""
        grid = self.grid if with_values else Grid(1, 1, 0, 0)
        indptr = indptr_of(self.counts[columns])
        rows, ends = np.empty(indptr[-1], np.uint32), indptr[:-1].copy()
        codes = np.zeros(indptr[-1], np.uint8 if grid.bits <= 8 else np.uint64)
        for shard, own_rows in self.with_rows():
            positions, own = shard.find(columns)
            if len(own):
                recoding = self.recoding(shard) if grid.top else None
                forest = shard.load().forest
                copy_entries(forest, own, ends[positions], own_rows.start, recoding, rows, codes)
                ends[positions] += shard.counts[own]
        forest = build_forest(indptr, rows, codes, self.size, grid.bits, 1)
        return ColumnSet.from_forest(forest, grid)

    def batches(self, entries: int) -> Iterator[tuple[ShardedColumns, slice]]:
        """Yield runs of shards that have about this many entries, or one shard, and their rows."""
        sizes = np.array([shard.counts.sum() for shard in self.shards])
        for batch in balanced_chunks(sizes, entries):
            rows = slice(self._row_offsets[batch.start], self._row_offsets[batch.stop])
            yield ShardedColumns(self.shards[batch], len(self), None), rows

    def subsets(self, entry_bytes: float, column_bytes: float) -> list[Subset]:
        """Return `covering_subsets` that keep the cluster busy, and each fit a task's memory."""
        slots, memory = dask.capacity(self.client)
        needed = entry_bytes * self.counts.sum() + column_bytes * len(self)
        return covering_subsets(self.by_popularity, needed / memory, slots)

    def recoding(self, shard: Shard) -> tuple[int, int]:
        """The factor and then the shift that turn a shard's codes into those of the common grid."""
        ratio, own, grid = self.unit_ratio(shard), shard.grid, self.grid
        return ratio * own.step // grid.step, (ratio * own.origin - grid.origin) // grid.step

    def with_rows(self) -> Iterator[tuple[Shard, slice]]:
        """Each shard, with the range that its rows have among all the rows."""
        for shard, (start, stop) in zip(self.shards, pairwise(self._row_offsets), strict=True):
            yield shard, slice(start, stop)

    def unit_ratio(self, shard: Shard) -> int:
        """The factor from a shard's units to the common ones: a shard may have fewer decimals."""
        return int(10 ** (self.grid.decimals - shard.grid.decimals))

    @cached_property
    def _shards_per_task(self) -> int:
        return min(math.ceil(len(self.shards) / dask.capacity(self.client).slots), _MOST_SUMMED)

    def _sum_each(self, sums: Any, weights: Array | None, parts: Sequence[Any]) -> Iterator[Array]:
        """Call `sums` on each shard, with that shard's part of the weights."""
        tasks = [(shard.load, part) for shard, part in zip(self.shards, parts, strict=True)]
        # Summing a shard takes less time than handing out a task, so each task has several.
        runs = [tasks[run] for run in chunks(len(tasks), self._shards_per_task)]
        found = dask.distribute(self.client, partial(_sum_shards, sums), weights, runs)
        for shard, totals in zip(self.shards, chain.from_iterable(found), strict=True):
            yield totals * self.unit_ratio(shard) if weights is None else totals


def covering_subsets(by_popularity: Array, least_parts: float, least_subsets: int) -> list[Subset]:
    """Return subsets of the columns such that every two columns are together in at least one.

    For a prime q, the columns are dealt into q² groups, which are laid out as a square. The subsets
    are the q² + q lines of that square, with coordinates modulo q. Each has 1 / q of the entries,
    and two groups lie on exactly one line. Only the pairs within a group come up again, so all the
    subsets together have 1 + 1 / q times the pairs of the whole.

    Args:
        by_popularity: The columns, from fullest to emptiest.
        least_parts: The least q, as far as there are columns enough.
        least_subsets: The least number of subsets, likewise.
    """
    count, q = len(by_popularity), 2
    while (q < least_parts or q * q + q < least_subsets) and q * q < count:
        q = next(n for n in range(q + 1, 2 * q + 1) if all(n % d for d in range(2, n)))
    # Dealing back and forth evens out the groups' entries.
    rounds, seats = np.divmod(np.arange(count), q * q)
    groups = np.empty(count, np.int32)
    groups[by_popularity] = np.where(rounds % 2, q * q - 1 - seats, seats)
    x, y = np.divmod(groups, q)
    subsets = []
    for slope in range(q + 1):
        lines = x if slope == q else (y - slope * x) % q
        for line in np.unique(lines):
            columns = np.flatnonzero(lines == line).astype(np.int32)
            subsets.append(Subset(columns, groups[columns], owns_groups=slope == q))
    return subsets


def _sum_shards(
    sums: Any, weights: Array | None, task: Sequence[tuple[Callable[[], ColumnSet], Any]]
) -> list[Array]:
    return [sums(load(), None if weights is None else weights[part], 1) for load, part in task]
