"""Cutting the columns into blocks, and choosing the method that sums each block.

The choice rests on a cost model. It changes the time taken, and never a sum. Columns are numbered
by popularity index throughout. A *hit* is an entry of a sparse tile that a scan adds up.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.pairwise._dense_tiles import (
    BIT_CODES,
    BIT_COLUMNS,
    INT16_COLUMNS,
    PACKED_CODES,
    PACKED_COLUMNS,
)
from ptree.pairwise._sparse_tiles import SPARSE_LABELS
from ptree.pairwise._tiles import COUNT_ONLY
from ptree.pairwise.costs import (
    BUILD_ENTRY_COST,
    BUILD_ROW_COST,
    COLUMN_COST,
    DENSE_ROW_COST,
    SPARSE_ROW_COST,
    WIDE_HIT_COST,
    kernel_costs,
)

Method = Literal["adders", "packed", "multiply", "scatter", "wide"]
DENSE_METHODS = ("adders", "packed", "multiply")

_MAX_SPARSE_WIDTH = len(SPARSE_LABELS)
_MAX_COUNTED_WIDTH = 1 << 17  # a tile without values may have as many counters as stay in cache
_FEW_HITS = 20_000  # for each column
_MIN_SPARSE_WIDTH = 2048  # the counters of this many columns still fit the first-level cache
_HITS_PER_ROW = 48  # enough to repay fetching a row of a sparse tile
_MIN_SAFE_ROWS = 256  # if 32-bit counters must be emptied more often, wide ones are cheaper
# A dense tile may take this many bytes, plus so many for each entry of the whole set.
_TILE_BYTES, _TILE_BYTES_PER_ENTRY = 64 << 20, 8


class ColumnBlock(NamedTuple):
    """The columns from `first` up to `first + width`, and the costs of a scan against them."""

    method: Method
    first: int
    width: int
    overlap: float  # the sum of its columns' expected overlaps
    row_cost: float  # for each row of the scanned column
    hit_cost: float
    column_cost: float  # to finish the scanned column's pairs


@dataclass(frozen=True)
class Planner:
    """Plans the passes over one set of columns, for one number of sums."""

    counts: Array  # of the values in each column
    overlap: Array  # columns i and j are expected to share overlap[i] * overlap[j] rows
    size: int
    n_sums: int
    bound: int  # on the magnitude of a value
    plain_codes: int | None  # the number of codes, if the values have no offsets
    codes: int  # their number in any case

    @cached_property
    def methods(self) -> list[Method]:
        """The methods that are exact for these values."""
        if self.n_sums == COUNT_ONLY:
            return ["adders", "scatter"]
        max_rows, codes = int(self.counts[0]), self.plain_codes or BIT_CODES + 1
        fits_doubles = max_rows * self.bound**2 < 2**48
        fits_16_bits = fits_doubles and self.bound < 2**14
        is_exact: dict[Method, bool] = {
            "adders": fits_doubles and codes <= BIT_CODES and max_rows * codes**2 < 2**31,
            "packed": fits_16_bits and self.codes <= PACKED_CODES,
            "multiply": fits_16_bits,
            "scatter": fits_16_bits and self.bound**2 * min(max_rows, _MIN_SAFE_ROWS) < 2**31,
            "wide": True,
        }
        return [method for method in is_exact if is_exact[method]]

    def plan(self, scanned: Array | None, method: Method | None = None) -> list[ColumnBlock]:
        """Dense blocks for as long as they are cheaper, then sparse ones; or all by `method`.

        `scanned` has the columns to pair with every column. None means each pair once.
        """
        if method is not None and method not in self.methods:
            raise ValueError(f"method must be one of {', '.join(self.methods)} for these values")
        max_tile_bytes = _TILE_BYTES + _TILE_BYTES_PER_ENTRY * self._entries
        dense = [each for each in self.methods if each in DENSE_METHODS]
        if method is not None or 2 * INT16_COLUMNS * self.size > max_tile_bytes:
            dense = []
        blocks: list[ColumnBlock] = []
        first = 0
        while first < len(self.counts):
            block = self._block(method or self._sparse_method, first)
            if dense:
                columns = slice(first, None) if scanned is None else scanned
                block = self._cheapest(block, [self._block(each, first) for each in dense], columns)
                dense = dense if block.method in dense else []
            blocks.append(block)
            first += block.width
        return blocks

    @cached_property
    def reusable(self) -> list[ColumnBlock]:
        """The widest sparse blocks, whose tiles are worth keeping for calls that scan little."""
        width = _MAX_COUNTED_WIDTH if self.n_sums == COUNT_ONLY else _MAX_SPARSE_WIDTH
        firsts = range(0, len(self.counts), width)
        return [self._block(self._sparse_method, first, width) for first in firsts]

    @cached_property
    def has_few_hits(self) -> bool:
        """Whether scans are so short that narrower or denser blocks cannot pay."""
        return bool(self.overlap.sum() ** 2 < _FEW_HITS * len(self.counts))

    def best(self, scanned: Array | None) -> list[ColumnBlock]:
        """`reusable` itself if scanning it is cheaper than building and scanning a new plan."""
        if scanned is None:
            return self.plan(None)
        if self.has_few_hits:
            return self.reusable
        reusing = self._total_cost(self.reusable, scanned)
        building = BUILD_ENTRY_COST * self._entries + BUILD_ROW_COST * self.size
        if reusing < building:
            return self.reusable
        blocks = self.plan(scanned)
        return self.reusable if reusing < building + self._total_cost(blocks, scanned) else blocks

    def costs(self, block: ColumnBlock, columns: Array | slice) -> Array:
        """The cost of scanning each of `columns` against a block."""
        hits = block.overlap * self.overlap[columns]
        finishing: Array | float = block.column_cost
        if block.hit_cost:  # a sparse tile can finish just the pairs that were hit
            finishing = np.minimum(block.column_cost, kernel_costs().pair * hits)
        costs: Array = block.row_cost * self.counts[columns] + block.hit_cost * hits + finishing
        return costs.astype(np.int64) + COLUMN_COST

    @cached_property
    def _entries(self) -> int:
        return int(self.counts.sum())

    def _total_cost(self, blocks: list[ColumnBlock], scanned: Array) -> int:
        return sum(int(self.costs(block, scanned).sum()) for block in blocks)

    @property
    def _sparse_method(self) -> Method:
        return "scatter" if "scatter" in self.methods else "wide"

    def _block(self, method: Method, first: int, width: int | None = None) -> ColumnBlock:
        overlap, hit_cost, unpacking_cost = self.overlap[first:], 0.0, 0.0
        costs = kernel_costs()
        if method == "adders":
            codes = 1 if self.n_sums == COUNT_ONLY else self.plain_codes or 0
            width, row_cost = BIT_COLUMNS, DENSE_ROW_COST + costs.adder_term * codes
            unpacking_cost = costs.adder_counter * codes * (codes + 2)
        elif method == "packed":
            width = min(PACKED_COLUMNS, len(overlap))
            row_cost = DENSE_ROW_COST + costs.packed[self.n_sums] * ceil(width / INT16_COLUMNS)
        elif method == "multiply":
            width, row_cost = INT16_COLUMNS, DENSE_ROW_COST + costs.multiply[self.n_sums]
        else:
            row_cost = SPARSE_ROW_COST
            hit_cost = costs.hit[self.n_sums] if method == "scatter" else WIDE_HIT_COST
        if width is None:
            hits_by_width = np.cumsum(overlap[:_MAX_SPARSE_WIDTH]) * overlap.sum()
            hits_per_row = hits_by_width / max(self.counts[first:].sum(), 1)
            width = max(_MIN_SPARSE_WIDTH, int(hits_per_row.searchsorted(_HITS_PER_ROW)))
        width = min(width, len(overlap))
        column_cost = unpacking_cost + costs.pair * width
        return ColumnBlock(
            method, first, width, overlap[:width].sum(), row_cost, hit_cost, column_cost
        )

    def _cheapest(
        self, sparse: ColumnBlock, dense: list[ColumnBlock], columns: Array | slice
    ) -> ColumnBlock:
        """The block that costs least for each unit of overlap, since their widths differ."""
        sparse_cost = self.costs(sparse, columns).sum() / max(sparse.overlap, 1e-9)

        def speedup(block: ColumnBlock) -> float:
            cost = self.costs(block, columns).sum() + BUILD_ROW_COST * self.size
            return float(block.overlap * sparse_cost / cost)

        best = max(dense, key=speedup)
        return best if speedup(best) > 1 else sparse
