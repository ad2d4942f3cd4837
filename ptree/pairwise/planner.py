"""Which method sums which strip of columns. The choice changes time and never a sum."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.pairwise._tiles import BIT_CODES, BIT_COLUMNS, CELL_COLUMNS, COUNT_ONLY, LIST_LABELS

Method = Literal["adders", "multiply", "scatter", "wide"]

_WIDEST_LISTS = len(LIST_LABELS)
_NARROWEST_LISTS = 2048  # whose counters still fit the first-level cache
_HITS_WANTED = 48  # entries that repay fetching a row's list
_FEWEST_SAFE_ROWS = 256  # with fewer, emptying 32-bit counters costs more than wide ones do
_TILE_BYTES, _TILE_BYTES_AN_ENTRY = 64 << 20, 8  # the most that a dense tile may take

# Rough costs in CPU cycles, measured with AVX2.
_PAIR = 8  # to finish one pair
_LIST_ROW, _LIST_HIT, _WIDE_HIT = 80, 1.8, 10
_BUILD_ENTRY, _BUILD_ROW = 20, 60


class ColumnBlock(NamedTuple):
    """The columns of rank `first` to `first + width`, and what it costs to walk one past them."""

    method: Method
    first: int
    width: int
    reach: float
    row_cost: float
    hit_cost: float
    column_cost: float


@dataclass(frozen=True)
class Planner:
    """Columns i and j are expected to share reach[i] * reach[j] rows. Arrays are by rank."""

    counts: Array
    reach: Array
    size: int
    n_sums: int
    bound: int
    plain_codes: int | None  # how many codes there are, if the values have no offsets

    @cached_property
    def methods(self) -> list[Method]:
        """The methods that are exact for these values."""
        if self.n_sums == COUNT_ONLY:
            return ["adders", "scatter"]
        most_rows, codes = int(self.counts[0]), self.plain_codes or BIT_CODES + 1
        in_doubles = most_rows * self.bound**2 < 2**48
        narrow = in_doubles and self.bound < 2**14
        exact: dict[Method, bool] = {
            "adders": in_doubles and codes <= BIT_CODES and most_rows * codes**2 < 2**31,
            "multiply": narrow,
            "scatter": narrow and self.bound**2 * min(most_rows, _FEWEST_SAFE_ROWS) < 2**31,
            "wide": True,
        }
        return [method for method in exact if exact[method]]

    def strips(self, walked: Array | None, method: Method | None = None) -> list[ColumnBlock]:
        """Dense tiles for as long as they are cheaper than lists, or else all by `method`.

        `walked` has the ranks to walk; None means each pair once.
        """
        if method is not None and method not in self.methods:
            raise ValueError(f"method must be one of {', '.join(self.methods)} for these values")
        room = _TILE_BYTES + _TILE_BYTES_AN_ENTRY * self._entries
        dense = [each for each in self.methods if each in ("adders", "multiply")]
        if method is not None or 2 * CELL_COLUMNS * self.size > room:
            dense = []
        strips: list[ColumnBlock] = []
        first = 0
        while first < len(self.counts):
            strip = self._strip(method or self._sparse, first)
            if dense:
                ranks = slice(first, None) if walked is None else walked
                strip = self._cheapest(strip, [self._strip(each, first) for each in dense], ranks)
                dense = dense if strip.method in dense else []
            strips.append(strip)
            first += strip.width
        return strips

    @cached_property
    def index(self) -> list[ColumnBlock]:
        """Lists of all the columns, as wide as can be: worth keeping to walk a few at a time."""
        firsts = range(0, len(self.counts), _WIDEST_LISTS)
        return [self._strip(self._sparse, first, _WIDEST_LISTS) for first in firsts]

    def best(self, walked: Array | None) -> list[ColumnBlock]:
        """`index` itself if it is cheaper than building and walking `strips`."""
        if walked is None:
            return self.strips(None)
        by_index = self._total(self.index, walked)
        building = _BUILD_ENTRY * self._entries + _BUILD_ROW * self.size
        if by_index < building:
            return self.index
        strips = self.strips(walked)
        return self.index if by_index < building + self._total(strips, walked) else strips

    @cached_property
    def _entries(self) -> int:
        return int(self.counts.sum())

    def _total(self, strips: list[ColumnBlock], walked: Array) -> int:
        return sum(int(self.costs(strip, walked).sum()) for strip in strips)

    def costs(self, strip: ColumnBlock, ranks: Array | slice) -> Array:
        """The cost of walking each of these columns."""
        hits = strip.reach * self.reach[ranks]
        finishing = (
            np.minimum(strip.column_cost, _PAIR * hits) if strip.hit_cost else strip.column_cost
        )
        costs: Array = strip.row_cost * self.counts[ranks] + strip.hit_cost * hits + finishing
        return costs.astype(np.int64) + 200

    @property
    def _sparse(self) -> Method:
        return "scatter" if "scatter" in self.methods else "wide"

    def _strip(self, method: Method, first: int, width: int | None = None) -> ColumnBlock:
        reach, hit_cost, setup_cost = self.reach[first:], 0.0, 0
        if method == "adders":
            codes = 1 if self.n_sums == COUNT_ONLY else self.plain_codes or 0
            width, row_cost, setup_cost = BIT_COLUMNS, 25 + 12 * codes, 250 * codes * (codes + 2)
        elif method == "multiply":
            width, row_cost = CELL_COLUMNS, 28 + 7 * self.n_sums
        else:
            row_cost, hit_cost = _LIST_ROW, _LIST_HIT if method == "scatter" else _WIDE_HIT
        if width is None:
            hits_a_row = (
                np.cumsum(reach[:_WIDEST_LISTS]) * reach.sum() / max(self.counts[first:].sum(), 1)
            )
            width = max(_NARROWEST_LISTS, int(hits_a_row.searchsorted(_HITS_WANTED)))
        width = min(width, len(reach))
        column_cost = setup_cost + _PAIR * width
        return ColumnBlock(
            method, first, width, reach[:width].sum(), row_cost, hit_cost, column_cost
        )

    def _cheapest(
        self, lists: ColumnBlock, tiles: list[ColumnBlock], ranks: Array | slice
    ) -> ColumnBlock:
        """The tile that gains most on its share of `lists`, or `lists` if none gains."""
        by_lists = self.costs(lists, ranks).sum() / max(lists.reach, 1e-9)

        def gain(tile: ColumnBlock) -> float:
            cost = self.costs(tile, ranks).sum() + _BUILD_ROW * self.size
            return float(tile.reach * by_lists / cost)

        best = max(tiles, key=gain)
        return best if gain(best) > 1 else lists
