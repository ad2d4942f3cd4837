"""The sums of pairs of columns: one pair by tree ANDs, and many by tiles.

There is one driver, `PairSums.reduce`. It takes the columns from fullest to emptiest in strips,
lays each strip out as a tile, walks columns down it on several threads, and hands each block of
sums to a reducer while it is in cache. Walking only the emptier column of each pair is what
makes a skewed catalogue cheap.
"""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ptree import _tiles
from ptree._forest import Values
from ptree.arrays import Array, as_vector, check_whole
from ptree.column import Column, Sums
from ptree.columns import ColumnSet
from ptree.plan import Method, Planner, Strip
from ptree.reducer import Reducer, SumTable
from ptree.tasks import Progress, balanced, run, run_all, thread_count

_MAX_VALUE = 2**46
_SHORTEST_TASK, _LONGEST_TASK = 3e6, 1.5e8  # CPU cycles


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
        ranks = self.columns.ranks
        asked = ranks if columns is None else ranks[as_vector(columns, "columns")]
        walked, back = np.unique(asked, return_inverse=True)
        slots = np.zeros(len(ranks), np.int32)
        slots[walked] = np.arange(len(walked))
        table = SumTable(slots, len(walked))
        self.reduce(table, walked, threads=threads, method=method)
        return Sums(*(sums[np.ix_(back, ranks)] for sums in table.sums()))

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
        planner = self._planner(reducer.wanted, threads)
        counts, triangle = planner.counts, ranks is None
        walked = np.arange(len(counts), dtype=np.int32) if ranks is None else ranks
        strips = planner.strips(None if triangle else counts[walked], method)
        tiles = self._tiles(strips, reducer.wanted, threads)
        if not triangle and method is None and planner.prefers_index(counts[walked], strips):
            strips = planner.index()
            if reducer.wanted not in self._indexes:
                self._indexes[reducer.wanted] = list(self._tiles(strips, reducer.wanted, threads))
            tiles = iter(self._indexes[reducer.wanted])

        walks = [walked[strip.first :] if triangle else walked for strip in strips]
        costs = [strip.costs(counts[walk]) for strip, walk in zip(strips, walks, strict=True)]
        progress = Progress(stage, sum(cost.sum() for cost in costs))
        for tile, walk, cost in zip(tiles, walks, costs, strict=True):
            share = cost.sum() / (12 * thread_count(threads))
            parts = balanced(cost, np.clip(share, _SHORTEST_TASK, _LONGEST_TASK))
            work = partial(tile.walk, triangle=triangle, reducer=reducer)
            for part, _ in zip(parts, run(work, [walk[p] for p in parts], threads), strict=True):
                progress.advance(cost[part].sum())

    def _planner(self, wanted: int, threads: int | None) -> Planner:
        columns = self.columns
        by_row = columns.row_counts(threads).astype(np.float64)
        crowding = float(np.square(by_row).sum() / max(by_row.sum(), 1) ** 2)
        plain = self._row_offsets is None and not np.ptp(self._shifts)
        top = columns.grid.top if plain else None
        counts = columns.counts[columns.order]
        return Planner(counts, columns.size, crowding, wanted, self._values.bound, top)

    def _tiles(
        self, strips: list[Strip], wanted: int, threads: int | None
    ) -> Iterator[_tiles.Tile]:
        """Build each strip's tile when it is asked for. A dense one lasts until the next."""
        columns, memory = self.columns, None
        for strip in strips:
            members = columns.order[strip.first :][: strip.width]
            shared = columns.forest, self._values, columns.order, strip.first, strip.width, wanted
            if strip.method in ("scatter", "wide"):
                memory, narrow = None, strip.method == "scatter"
                lists = columns.list_by_row(
                    members, self._values, _tiles.LIST_INDEX_BITS, narrow, threads
                )
                yield (
                    _tiles.Lists(*shared, lists, strip.hits)
                    if narrow
                    else _tiles.WideLists(*shared, lists)
                )
            else:
                adders = strip.method == "adders"
                tile = _tiles.Bits(*shared, columns.grid.top) if adders else _tiles.Cells(*shared)
                memory = tile.reserve(memory)
                run_all(tile.fill, columns.key_tasks(members), threads)
                yield tile

    def _column(self, index: int) -> Column:
        index = range(len(self.columns))[index]
        rows, codes = self.columns.codes(slice(index, index + 1))
        return Column._at_rows(rows, self._step * codes + self._shifts[index], self.columns.size)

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
