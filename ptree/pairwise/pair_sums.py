"""The sums of pairs of columns: one pair by tree ANDs, and many by tiles.

There is one driver, `PairSums.reduce`. It takes the columns from fullest to emptiest in strips,
lays each strip out as a tile, walks columns down it on several threads, and hands each block of
sums to a reducer while it is in cache. Walking only the emptier column of each pair is what
makes a skewed catalogue cheap.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array, as_vector
from ptree._util.memory import check_free_memory
from ptree._util.validation import check_whole
from ptree.pairwise import _tiles
from ptree.pairwise.planner import ColumnBlock, Method, Planner
from ptree.pairwise.scheduler import Scheduler
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run_all
from ptree.reducer import SUMS, Reducer, SumTable
from ptree.sparse.column_set import ColumnSet
from ptree.table.column import Column
from ptree.table.sums import Sums
from ptree.tree._forest import Values

_MAX_VALUE = 2**46
_CELL_BYTES = 6 * (16 + 16)  # of a table, while it is made


class PairSums:
    """Exact sums over the rows that two columns share.

    A value is taken in its grid's units (tenths, if the values have one decimal), times `scale`,
    less the whole-number offsets of its row and of its column.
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
        by_row = _offsets(row_offsets, columns.size, "row_offsets")
        by_column = _offsets(column_offsets, len(columns), "column_offsets")
        self._step = scale * grid.step if grid.top else 1

        lowest = scale * grid.origin - int(by_column.max()) - int(by_row.max())
        highest = scale * grid.origin - int(by_column.min()) - int(by_row.min())
        bound = max(abs(lowest), abs(highest + self._step * grid.top))
        if bound >= _MAX_VALUE:
            raise ValueError("scaled values less their offsets must be smaller than 2^46")
        # Row offsets are moved to start at zero, so that they are as small as the values.
        self._row_offsets = by_row - by_row.min() if np.ptp(by_row) else None
        self._shifts = np.zeros(len(columns), np.int64) + (highest - (by_column - by_column.min()))
        self._values = Values(self._step, self._shifts, self._row_offsets, bound)
        self._planners: dict[int, Planner] = {}
        self._indexes: dict[int, list[_tiles.Tile]] = {}

    def of(self, i: int, j: int) -> Sums[int]:
        """The sums of one pair, from root counts of ANDed slices."""
        x, y = self._column(i), self._column(j)
        n, sx, sy, xx, yy, xy = map(int, x.pair_sums(y))
        if self._row_offsets is None:
            return Sums(n, sx, sy, xx, yy, xy)
        rows, a = x.present & y.present, self._offset_column
        sa, aa, xa, ya = map(int, (a.sum(rows), a.dot(a, rows), x.dot(a, rows), y.dot(a, rows)))
        return Sums(n, sx - sa, sy - sa, xx - 2 * xa + aa, yy - 2 * ya + aa, xy - xa - ya + aa)

    def table(
        self,
        columns: ArrayLike | None = None,
        *,
        threads: int | None = None,
        method: Method | None = None,
    ) -> Sums[Array]:
        """The sums of `columns` (by default all) with every column, as integer matrices."""
        ranks = self.columns.popularity_index
        asked = ranks if columns is None else ranks[as_vector(columns, "columns").tolist()]
        walked, back = np.unique(asked, return_inverse=True)
        slots = np.zeros(len(ranks), np.int32)
        slots[walked] = np.arange(len(walked))
        cells = max(len(asked), len(walked)) * len(ranks)
        check_free_memory(_CELL_BYTES * cells, f"the sums of {cells:,} pairs")
        is_wide = self._values.bound**2 * int(self.columns.counts.max()) >= 2**63
        table = SumTable(len(walked), len(ranks), SUMS, is_wide)
        table.aim(slots, self.columns.by_popularity)
        self.reduce(table, walked, threads=threads, method=method)
        return Sums(*(sums[back] for sums in table.sums()))

    def reduce(
        self,
        reducer: Reducer,
        ranks: Array | None = None,
        *,
        threads: int | None = None,
        method: Method | None = None,
        stage: str | None = None,
    ) -> None:
        """Pass `reducer` the sums of the columns at `ranks`, which rise, with every column.

        Without `ranks`, pass each pair once: every column with itself and those of lower rank.
        `method` overrides the choice by cost. `stage` names the work for a progress listener.
        """
        planner = self._planner(reducer.n_sums, threads)
        triangle = ranks is None
        walked = np.arange(len(self.columns), dtype=np.int32) if ranks is None else ranks
        strips = planner.best(ranks) if method is None else planner.strips(ranks, method)
        if strips is planner.index:
            if reducer.n_sums not in self._indexes:
                self._indexes[reducer.n_sums] = list(self._tiles(planner, strips, threads))
            tiles = iter(self._indexes[reducer.n_sums])
        else:
            strips = strips[:: -1 if reducer.emptiest_first else 1]
            tiles = self._tiles(planner, strips, threads)

        walks = [walked[strip.first :] if triangle else walked for strip in strips]
        costs = list(map(planner.costs, strips, walks))
        progress = Progress(stage, sum(cost.sum() for cost in costs))
        walker = Scheduler(
            planner.counts, self.columns.forest.keys, reducer, triangle, threads, progress
        )
        for tile, walk, cost in zip(tiles, walks, costs, strict=True):
            walker.walk(tile, walk, cost)

    def _planner(self, n_sums: int, threads: int | None) -> Planner:
        if n_sums not in self._planners:
            columns, order = self.columns, self.columns.by_popularity
            plain = self._row_offsets is None and not np.ptp(self._shifts)
            self._planners[n_sums] = Planner(
                columns.counts[order],
                columns.expected_overlap(threads)[order],
                columns.size,
                n_sums,
                self._values.bound,
                columns.grid.top + 1 if plain else None,
            )
        return self._planners[n_sums]

    def _tiles(
        self, planner: Planner, strips: list[ColumnBlock], threads: int | None
    ) -> Iterator[_tiles.Tile]:
        """Build each strip's tile when it is asked for. A dense one lasts until the next."""
        columns, values, memory = self.columns, self._values, None
        for method, first, width, reach, *_ in strips:
            members = columns.by_popularity[first : first + width]
            shared = columns.forest, values, columns.by_popularity, first, width, planner.n_sums
            if method in ("adders", "multiply"):
                top = columns.grid.top
                tile = (
                    _tiles.BitSlicedTile(*shared, top)
                    if method == "adders"
                    else _tiles.Int16Tile(*shared)
                )
                memory = tile.reserve(memory)
                run_all(tile.fill, columns.key_tasks(members), threads)
                yield tile
                continue
            memory, narrow = None, method == "scatter"
            lists = columns.list_by_row(members, values, _tiles.LIST_LABELS, narrow, threads)
            if narrow:
                yield _tiles.SparseTile(*shared, lists, reach * planner.reach)
            else:
                yield _tiles.WideSparseTile(*shared, lists)

    def _column(self, index: int) -> Column:
        index = range(len(self.columns))[index]
        rows, codes = self.columns.codes(slice(index, index + 1))
        return Column.from_rows(rows, self._step * codes + self._shifts[index], self.columns.size)

    @cached_property
    def _offset_column(self) -> Column:
        assert self._row_offsets is not None
        return Column(self._row_offsets)


def _offsets(offsets: ArrayLike | None, count: int, name: str) -> Array:
    if offsets is None:
        return np.zeros(1, np.int64)
    array = as_vector(offsets, name)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be whole numbers, not {array.dtype}")
    if len(array) != count:
        raise ValueError(f"expected {count} {name}, not {len(array)}")
    return array.astype(np.int64, casting="safe")
