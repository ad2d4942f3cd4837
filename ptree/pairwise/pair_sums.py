"""PairSums: the sums of one pair of columns from their trees, and of many pairs from tiles."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array, as_vector
from ptree._util.memory import check_free_memory
from ptree._util.validation import check_whole
from ptree.pairwise._dense_tiles import BitSlicedTile, Int16Tile, PackedTile
from ptree.pairwise._sparse_tiles import SPARSE_LABELS, SparseTile, WideSparseTile
from ptree.pairwise._tiles import COUNT_ONLY, Tile
from ptree.pairwise.planner import DENSE_METHODS, ColumnBlock, Method, Planner
from ptree.pairwise.scheduler import Scheduler
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run_all
from ptree.reducer import SUMS, Reducer, SumTable
from ptree.sparse._lookup import sum_pair
from ptree.sparse.column_set import ColumnSet
from ptree.sparse.sums import key_tasks
from ptree.table.aggregation.sums import Sums
from ptree.tree._forest import ValueTransform

_MAX_VALUE = 2**46
_TABLE_BYTES_PER_PAIR = SUMS * 2 * 16  # each sum takes up to 16 bytes, and is copied once


class PairSums:
    """Exact integer sums over the rows that two columns share.

    A value is counted in units of the set's last decimal place (tenths, if the values have one
    decimal), times `scale`, less the offsets of its row and of its column. Offsets centre the
    values, and a larger `scale` lets them do so more finely.

    Args:
        columns: The columns to pair.
        scale: A positive whole number.
        row_offsets: A whole number for each row.
        column_offsets: A whole number for each column.

    Raises:
        ValueError: If a scaled value less its offsets could reach 2^46.

    Examples:
        >>> columns = ptree.ColumnSet([0, 3, 5], [0, 1, 2, 1, 2], [5, 3, 4, 1, 2], size=3)
        >>> ptree.PairSums(columns).of(0, 1).xy
        11
        >>> ptree.PairSums(columns, scale=2, row_offsets=[10, 4, 6]).of(0, 1).xy
        -8
    """

    def __init__(
        self,
        columns: ColumnSet,
        *,
        scale: int = 1,
        row_offsets: ArrayLike | None = None,
        column_offsets: ArrayLike | None = None,
    ) -> None:
        self.columns = columns
        grid, scale = columns.grid, check_whole(scale, "scale", 1)
        by_row = _checked_offsets(row_offsets, columns.size, "row_offsets")
        by_column = _checked_offsets(column_offsets, len(columns), "column_offsets")
        step = scale * grid.step if grid.top else 1

        # The range of what code 0 stands for, over all rows and columns.
        lowest = scale * grid.origin - int(by_column.max()) - int(by_row.max())
        highest = scale * grid.origin - int(by_column.min()) - int(by_row.min())
        bound = max(abs(lowest), abs(highest + step * grid.top))
        if bound >= _MAX_VALUE:
            raise ValueError("scaled values less their offsets must be smaller than 2^46")
        # Row offsets are moved to start at zero, so that they are as small as the values.
        from_zero = by_row - by_row.min() if np.ptp(by_row) else None
        shifts = np.zeros(len(columns), np.int64) + (highest - (by_column - by_column.min()))
        self._values = ValueTransform(step, shifts, from_zero, bound)
        self._is_plain = from_zero is None and not np.ptp(shifts)
        # Both of these are keyed by the number of sums.
        self._planners: dict[int, Planner] = {}
        self._kept_tiles: dict[int, list[Tile]] = {}

    def of(self, i: int, j: int) -> Sums[int]:
        """Sum one pair, by ANDing its presence trees and reading the values in the shared rows.

        Args:
            i: The column whose values are x.
            j: The column whose values are y.

        Returns:
            The named tuple `(n, x, y, xx, yy, xy)`.

        Examples:
            >>> columns = ptree.ColumnSet([0, 3, 5], [0, 1, 2, 1, 2], [5, 3, 4, 1, 2], size=3)
            >>> ptree.PairSums(columns).of(0, 1)
            Sums(n=2, x=7, y=3, xx=25, yy=5, xy=11)
        """
        columns, indices = self.columns, range(len(self.columns))
        rows = (columns.present(i) & columns.present(j)).to_indices()
        sums = sum_pair(columns.forest, self._values, indices[i], indices[j], rows)
        return Sums(len(rows), *sums)

    def table(
        self,
        columns: ArrayLike | None = None,
        *,
        threads: int | None = None,
        method: Method | None = None,
    ) -> Sums[Array]:
        """Sum some columns with every column, into dense matrices.

        Args:
            columns: The columns that make the matrices' rows. By default, all.
            threads: By default, as many as the CPUs that the process may use.
            method: "adders", "packed", "multiply", "scatter" or "wide", to override the planner's
                choice.

        Returns:
            The named tuple `(n, x, y, xx, yy, xy)`, in which x is from the matrix row's column.
            The matrices hold int64, or Python integers if a sum does not fit.

        Raises:
            MemoryError: If the matrices would not fit in the free memory.
            ValueError: If `method` would not be exact for these values.

        Examples:
            >>> columns = ptree.ColumnSet([0, 3, 5], [0, 1, 2, 1, 2], [5, 3, 4, 1, 2], size=3)
            >>> ptree.PairSums(columns).table().xy.tolist()
            [[50, 11], [11, 5]]
        """
        asked, n_columns = self.columns.popularity_index, len(self.columns)
        if columns is not None:
            asked = asked[as_vector(columns, "columns").tolist()]
        pop_indices, inverse = np.unique(asked, return_inverse=True)
        row_of = np.zeros(n_columns, np.int32)
        row_of[pop_indices] = np.arange(len(pop_indices))
        n_pairs = len(asked) * n_columns
        check_free_memory(_TABLE_BYTES_PER_PAIR * n_pairs, f"the sums of {n_pairs:,} pairs")
        is_wide = self._values.bound**2 * int(self.columns.counts.max()) >= 2**63
        table = SumTable(len(pop_indices), n_columns, SUMS, is_wide)
        table.map_columns(row_of, self.columns.by_popularity)
        self.reduce(table, pop_indices, threads=threads, method=method)
        return Sums(*(sums[inverse] for sums in table.sums()))

    def reduce(
        self,
        reducer: Reducer,
        pop_indices: Array | None = None,
        *,
        threads: int | None = None,
        method: Method | None = None,
        stage: str | None = None,
    ) -> None:
        """Pass the sums of many pairs to a reducer, without keeping them.

        Args:
            reducer: An instance of a Cython subclass of `ptree.reducer.Reducer`.
            pop_indices: The popularity indices of the columns to pair with every column, as an
                ascending int32 array. By default each pair is passed once: every column with
                itself and with those of lower popularity index.
            threads: By default, as many as the CPUs that the process may use.
            method: As in `table`.
            stage: The name of this work, for `watch_progress`.
        """
        planner = self._planner(reducer.n_sums, threads)
        blocks = planner.best(pop_indices) if method is None else planner.plan(pop_indices, method)
        if blocks is planner.reusable:
            if reducer.n_sums not in self._kept_tiles:
                self._kept_tiles[reducer.n_sums] = list(self._tiles(planner, blocks, threads))
            tiles = iter(self._kept_tiles[reducer.n_sums])
            if pop_indices is not None and len(pop_indices) == 1:  # Scheduling would take longer.
                keys = slice(0, self.columns.forest.keys)
                for tile in tiles:
                    tile.scan_columns(pop_indices, keys, None, False, reducer)
                return
            if pop_indices is not None and len(pop_indices) == len(self.columns):
                pop_indices = self.columns.popularity_index  # the order of the trees in memory
        else:
            blocks = blocks[::-1] if reducer.emptiest_first else blocks
            tiles = self._tiles(planner, blocks, threads)

        if pop_indices is None:
            every_column = np.arange(len(self.columns), dtype=np.int32)
            scanned = [every_column[block.first :] for block in blocks]
        else:
            scanned = [pop_indices] * len(blocks)
        costs = list(map(planner.costs, blocks, scanned))
        progress = Progress(stage, sum(cost.sum() for cost in costs))
        triangle, n_keys = pop_indices is None, self.columns.forest.keys
        scheduler = Scheduler(planner.counts, n_keys, reducer, triangle, threads, progress)
        for tile, columns, cost in zip(tiles, scanned, costs, strict=True):
            scheduler.scan(tile, columns, cost)

    def has_few_overlaps(self, threads: int | None = None) -> bool:
        """Whether the columns overlap so little that it costs little to sum each pair twice.

        A reducer that keeps something for each column is then quicker if `reduce` is given every
        popularity index, because a column's pairs all come together.
        """
        return self._planner(COUNT_ONLY, threads).has_few_hits

    def _planner(self, n_sums: int, threads: int | None) -> Planner:
        if n_sums not in self._planners:
            columns, order = self.columns, self.columns.by_popularity
            self._planners[n_sums] = Planner(
                counts=columns.counts[order],
                overlap=columns.expected_overlap(threads)[order],
                size=columns.size,
                n_sums=n_sums,
                bound=self._values.bound,
                plain_codes=columns.grid.top + 1 if self._is_plain else None,
                codes=columns.grid.top + 1,
            )
        return self._planners[n_sums]

    def _tiles(
        self, planner: Planner, blocks: list[ColumnBlock], threads: int | None
    ) -> Iterator[Tile]:
        """Build each block's tile in turn. A dense tile's memory is reused for the next one."""
        columns, values, memory = self.columns, self._values, None
        forest, order = columns.forest, columns.by_popularity
        for block in blocks:
            members = order[block.first : block.first + block.width]
            common = forest, values, order, block.first, block.width, planner.n_sums
            if block.method in DENSE_METHODS:
                tile = (
                    BitSlicedTile(*common, columns.grid.top)
                    if block.method == "adders"
                    else (PackedTile if block.method == "packed" else Int16Tile)(*common)
                )
                memory = tile.reserve(memory)
                n_entries = int(columns.counts[members].sum())
                run_all(tile.fill, key_tasks(forest, n_entries, threads), threads)
                yield tile
                continue
            memory, narrow = None, block.method == "scatter"
            if planner.n_sums == COUNT_ONLY:
                index = columns.presence_by_row(block.first, block.width, threads)
            else:
                index = columns.index_by_row(members, values, SPARSE_LABELS, narrow, threads)
            yield (SparseTile if narrow else WideSparseTile)(*common, index)


def _checked_offsets(offsets: ArrayLike | None, count: int, name: str) -> Array:
    if offsets is None:
        return np.zeros(1, np.int64)
    array = as_vector(offsets, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be whole numbers, not {array.dtype}")
    if len(array) != count:
        raise ValueError(f"expected {count} {name}, not {len(array)}")
    return array.astype(np.int64, casting="safe")
