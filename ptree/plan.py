"""Which method sums which strip of columns. The choice changes time and never a sum."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ptree._tiles import BIT_COLUMNS, BIT_SLICES, CELL_COLUMNS, COUNT_ONLY, LIST_INDEX_BITS
from ptree.arrays import Array

Method = Literal["adders", "multiply", "scatter", "wide"]

WIDEST_LISTS = 1 << LIST_INDEX_BITS
_NARROWEST_LISTS = 2048  # whose counters still fit the first-level cache
_HITS_WANTED = 48  # entries that repay fetching a row's list
_FEWEST_SAFE_ROWS = 256  # with fewer, emptying 32-bit counters costs more than wide ones do

# Rough costs in CPU cycles, measured with AVX2.
_PAIR = 8  # to finish one pair
_LIST_VISIT, _LIST_HIT, _WIDE_HIT = 30, 2.5, 9
_BUILD_ENTRY, _BUILD_ROW = 20, 60


class Strip(NamedTuple):
    method: Method
    first: int
    width: int
    hits: float  # the entries that a walked row is expected to meet
    row_cost: float
    column_cost: float

    def costs(self, counts: Array) -> Array:
        """The cost of walking columns with these counts."""
        costs: Array = self.row_cost * counts + np.minimum(
            self.column_cost, _PAIR * self.hits * counts
        )
        return costs.astype(np.int64) + 100


@dataclass(frozen=True)
class Planner:
    counts: Array  # by rank
    size: int
    crowding: float  # the chance that a walked row holds a given entry
    wanted: int
    bound: int
    plain_top: int | None  # the highest code, if the values have no offsets

    def methods(self) -> list[Method]:
        """The methods that are exact for these values, quickest on full columns first."""
        if self.wanted == COUNT_ONLY:
            return ["adders", "scatter"]
        most_rows = int(self.counts[0])
        in_doubles = most_rows * self.bound**2 < 2**48
        narrow = in_doubles and self.bound < 2**14
        fits: dict[Method, bool] = {
            "adders": in_doubles and self.plain_top is not None and self.plain_top < 2**BIT_SLICES,
            "multiply": narrow,
            "scatter": narrow and self.bound**2 * min(most_rows, _FEWEST_SAFE_ROWS) < 2**31,
            "wide": True,
        }
        return [method for method, exact in fits.items() if exact]

    def strips(self, walked: Array | None, method: Method | None = None) -> list[Strip]:
        """Dense tiles for as long as they are cheaper than lists.

        `walked` has the counts of the columns to walk; None means each pair once.
        """
        methods = self.methods()
        if method is not None and method not in methods:
            raise ValueError(f"method must be one of {', '.join(methods)} for these values")
        dense = methods[0] if methods[0] in ("adders", "multiply") else None
        strips: list[Strip] = []
        first = 0
        while first < len(self.counts):
            strip = self._strip(method or self._sparse(), first)
            if method is None and dense:
                tile = self._strip(dense, first)
                counts = self.counts[first:] if walked is None else walked
                if self._repays(tile, strip, counts):
                    strip = tile
                else:
                    dense = None
            strips.append(strip)
            first += strip.width
        return strips

    def index(self) -> list[Strip]:
        """Lists of all the columns, as wide as can be: worth keeping to walk a few at a time."""
        firsts = range(0, len(self.counts), WIDEST_LISTS)
        return [self._strip(self._sparse(), first, WIDEST_LISTS) for first in firsts]

    def prefers_index(self, walked: Array, strips: list[Strip]) -> bool:
        building = _BUILD_ENTRY * self.counts.sum() + _BUILD_ROW * self.size * len(strips)
        by_index, by_strips = (
            sum(strip.costs(walked).sum() for strip in plan) for plan in (self.index(), strips)
        )
        return bool(by_index < by_strips + building)

    def _sparse(self) -> Method:
        return "scatter" if "scatter" in self.methods() else "wide"

    def _slices(self) -> int:
        return 0 if self.wanted == COUNT_ONLY else (self.plain_top or 0).bit_length()

    def _strip(self, method: Method, first: int, width: int | None = None) -> Strip:
        counts = self.counts[first:]
        if method == "adders":
            width, row_cost = BIT_COLUMNS, 10 + 12 * self._slices()
            column_cost = _PAIR * width + 1500 * 2 ** self._slices()
        elif method == "multiply":
            width, row_cost = CELL_COLUMNS, 8 + 6 * self.wanted
            column_cost = _PAIR * width
        elif width is None:
            hits = self.crowding * np.cumsum(counts[:WIDEST_LISTS])
            width = max(_NARROWEST_LISTS, int(np.searchsorted(hits, _HITS_WANTED)))
        width = min(width, len(counts))
        hits = self.crowding * float(counts[:width].sum())
        if method in ("scatter", "wide"):
            row_cost = _LIST_VISIT + hits * (_LIST_HIT if method == "scatter" else _WIDE_HIT)
            column_cost = _PAIR * width
        return Strip(method, first, width, hits, row_cost, column_cost)

    def _repays(self, tile: Strip, lists: Strip, walked: Array) -> bool:
        """Whether `tile` is cheaper than its share of `lists`, and not much larger than the data."""
        if 256 * self.size > (64 << 20) + 8 * self.counts.sum():
            return False
        share = tile.hits / max(lists.hits, 1e-9)
        by_tile = tile.row_cost * walked.sum() + tile.column_cost * len(walked)
        by_lists = share * lists.costs(walked).sum()
        return bool(by_tile + _BUILD_ROW * self.size < by_lists)
