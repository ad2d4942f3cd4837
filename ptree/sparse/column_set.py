"""ColumnSet: many columns over the same rows, most of them sparse."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array, as_vector, indptr_of
from ptree._util.validation import check_size
from ptree.encoding.coerce import as_numbers
from ptree.encoding.fixed_point import Grid, coarsest_grid, encode
from ptree.parallel.chunking import CHUNK, balanced_chunks, chunks
from ptree.parallel.threads import run_all
from ptree.sparse import _lookup, _scans, building, sums
from ptree.sparse.column_stats import PopularityOrder
from ptree.sparse.row_index import RowIndex
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.column import Column
from ptree.tree._forest import Forest, ValueTransform
from ptree.tree._ptree import PTree

_WORTH_SORTING = 2048  # fewer lookups than this are quicker in the order in which they come


class ColumnSet(PopularityOrder):
    """Sparse columns of exact numbers, given in the layout of a CSC matrix.

    Column c has `values[starts[c]:starts[c + 1]]` in the rows `rows[starts[c]:starts[c + 1]]`.
    Its other rows are missing, which is not the same as 0. Each column is stored as a presence
    tree, with bit slices of its values that have a bit for each present row only.

    Args:
        starts: The offset of each column's first entry, and then the number of entries. SciPy
            calls this `indptr`.
        rows: The row of each entry, strictly ascending within a column.
        values: The value of each entry. None may be NaN.
        size: The number of rows.
        round_to: If given, values with more decimals than this are rounded.

    Attributes:
        grid: The evenly spaced values that the stored integer codes stand for.
        counts: The number of values in each column.

    Raises:
        ValueError: If the layout is inconsistent, or a value is missing or too large.

    Examples:
        >>> columns = ptree.ColumnSet([0, 3, 5], [0, 1, 2, 1, 2], [5, 3, 4, 1, 2], size=3)
        >>> len(columns), columns.counts.tolist()
        (2, [3, 2])
        >>> columns[1].to_numpy().tolist()
        [nan, 1.0, 2.0]
    """

    def __init__(
        self,
        starts: ArrayLike,
        rows: ArrayLike,
        values: ArrayLike,
        size: int,
        round_to: int | None = None,
    ) -> None:
        size = check_size(size)
        indptr, rows = building.checked_layout(
            as_vector(starts, "starts"), as_vector(rows, "rows"), size
        )
        numbers, missing = as_numbers(values, "values")
        if missing is not None:
            raise ValueError("values must not be NaN or null: leave such rows out")
        if len(numbers) != len(rows):
            raise ValueError(f"{len(rows)} rows but {len(numbers)} values")
        grid, codes = encode(numbers, "values", from_zero=False, round_to=round_to)
        building.check_value_range(grid)
        self._initialize(building.build_forest(indptr, rows, codes, size, grid.bits), grid)

    def _initialize(self, forest: Forest, grid: Grid) -> None:
        self.forest, self.grid = forest, grid
        self.counts = np.diff(self.indptr)
        # Each of these is computed on first use, with that call's threads, and then kept.
        self._row_counts: Array | None = None
        self._shared_entries: Array | None = None
        self._row_index: RowIndex | None = None
        self._transposed: ColumnSet | None = None

    @classmethod
    def from_forest(cls, forest: Forest, grid: Grid) -> Self:
        """Wrap trees that are already built. Nothing is checked or copied."""
        self = cls.__new__(cls)
        self._initialize(forest, grid)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_forest, (self.forest, self.grid)  # which leaves the caches behind

    def save(self, path: PathLike) -> None:
        """Write the columns to one file, which `ptree.load` opens.

        Args:
            path: The file to create or replace.

        Examples:
            >>> ptree.ColumnSet([0, 2], [0, 3], [1.5, 2], size=4).save("columns.ptree")
            >>> ptree.load("columns.ptree")[0].sum()
            3.5
        """
        container.write(path, "columns", *self.to_stored())

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The metadata and arrays from which `from_stored` makes these columns again."""
        return {"size": self.size, "grid": asdict(self.grid)}, dict(self.forest.arrays)

    @classmethod
    def from_stored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Make columns over arrays read from a file, which are checked but not copied."""
        grid = Grid.checked(metadata["grid"])
        building.check_value_range(grid)
        forest = Forest(check_size(metadata["size"]), grid.bits, dict(arrays))
        forest.check()
        building.check_stored_codes(forest.arrays["slices"], grid)
        return cls.from_forest(forest, grid)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.forest.size

    @property
    def indptr(self) -> Array:
        """The offset of each column's first entry, and then the number of entries."""
        return self.forest.arrays["entry_starts"]

    @property
    def nbytes(self) -> int:
        """The size of the compressed trees and slices, in bytes."""
        return sum(array.nbytes for array in self.forest.arrays.values())

    def count_with(self, values: float) -> int:
        """The number of columns with at least this many values. They lead `by_popularity`."""
        return bisect.bisect_right(self._negated_counts, -values)

    @cached_property
    def _negated_counts(self) -> list[int]:
        negated: list[int] = (-self.counts[self.by_popularity]).tolist()
        return negated

    @cached_property
    def _all(self) -> Array:
        return np.arange(len(self), dtype=np.int32)

    def __getitem__(self, index: int) -> Column:
        """One column, decoded into a `Column` whose slices have a bit for every row."""
        index = range(len(self))[index]
        rows, values = self.entries(slice(index, index + 1))
        return Column.from_rows(rows, values, self.size)

    def row(self, index: int) -> Column:
        """One row, as a `Column` with an element for each column. This builds `by_row`."""
        indptr, packed, label_bits = self.by_row()
        index = range(self.size)[index]
        entries = packed[indptr[index] : indptr[index + 1]]
        codes, pop_indices = np.divmod(entries, np.int64(2**label_bits))
        return Column.from_rows(self.by_popularity[pop_indices], self.grid.values(codes), len(self))

    def present(self, index: int) -> PTree:
        """The tree of the rows in which a column has a value. It shares this set's memory."""
        return self.forest.tree(range(len(self))[index])

    def shared_rows(self, column: int, others: Array) -> Array:
        """The number of rows that `column` shares with each of the `others`."""
        others, shared = np.ascontiguousarray(others, np.int64), np.empty(len(others), np.int32)
        _lookup.count_shared_rows(self.forest, column, others, shared)
        return shared

    def entries(self, columns: slice = slice(None)) -> tuple[Array, Array]:
        """Decode the rows and values of a range of columns, as the constructor takes them."""
        rows, codes = self.codes(columns)
        return rows, self.grid.values(codes)

    def codes(self, columns: slice = slice(None)) -> tuple[Array, Array]:
        """Like `entries`, but with each value's integer code on `grid`."""
        count = self.counts[columns].sum()
        rows, codes = np.empty(count, np.uint32), np.empty(count, np.int64)
        _scans.decode(self.forest, self._all[columns], rows, codes)
        return rows, codes

    def rows_by_popularity(self, threads: int | None = None) -> tuple[Array, Array]:
        """Each column's rows in CSR form, from the most popular. One spare entry follows them."""
        order = self.by_popularity
        indptr = indptr_of(self.counts[order])
        rows = np.zeros(indptr[-1] + 1, np.uint32)

        def decode(part: slice) -> None:
            own = rows[indptr[part.start] : indptr[part.stop]]
            _scans.decode(self.forest, order[part], own, np.empty(len(own), np.int64))

        run_all(decode, balanced_chunks(np.diff(indptr), CHUNK), threads)
        return indptr, rows.view(np.int32)

    def positions(self, rows: Array, columns: Array) -> Array:
        """Find entries in the trees, without decoding any column.

        Args:
            rows: The row of each entry to find.
            columns: Its column.

        Returns:
            Each entry's index in `entries()`, or -1 if it is missing or out of range.

        Examples:
            >>> columns = ptree.ColumnSet([0, 2, 3], [0, 2, 1], [5, 3, 4], size=3)
            >>> columns.positions(np.array([1, 1, 2]), np.array([1, 0, 0])).tolist()
            [2, -1, 1]
        """
        if len(rows) != len(columns):
            raise ValueError(f"{len(rows)} rows but {len(columns)} columns")
        found = np.empty(len(rows), np.int64)

        def find(part: slice) -> None:
            own_rows, own_columns = rows[part].astype(np.int64), columns[part].astype(np.int64)
            if len(own_rows) < _WORTH_SORTING:
                _lookup.find_positions(self.forest, own_rows, own_columns, found[part])
                return
            order = (own_columns * self.size + own_rows).argsort()
            in_order = np.empty(len(order), np.int64)
            _lookup.find_positions(self.forest, own_rows[order], own_columns[order], in_order)
            found[part][order] = in_order

        run_all(find, chunks(len(rows)))
        return found

    def values_at(self, rows: Array, columns: Array) -> Array:
        """The values of the entries that `positions` finds, as floats, and NaN for the rest."""
        positions = self.positions(rows, columns)
        values = np.empty(len(positions))

        def read(part: slice) -> None:
            codes = np.empty(part.stop - part.start, np.int64)
            _lookup.read_codes(self.forest, positions[part], codes)
            values[part] = np.where(positions[part] < 0, np.nan, self.grid.values(codes))

        run_all(read, chunks(len(positions)))
        return values

    def column_sums(self, row_weights: Array | None = None, threads: int | None = None) -> Array:
        """Add up each column.

        Args:
            row_weights: If given, each entry counts as its row's weight instead of its value.
            threads: By default, as many as the CPUs that the process may use.

        Returns:
            A sum for each column. Values count in units of the set's last decimal place.

        Examples:
            >>> columns = ptree.ColumnSet([0, 2, 3], [0, 2, 2], [5, 3, 4], size=3)
            >>> columns.column_sums().tolist()
            [8.0, 4.0]
            >>> columns.column_sums(np.array([0.5, 9, 2])).tolist()
            [2.5, 2.0]
        """
        weights, unit = sums.fixed_point(row_weights, self.size)
        if weights is None:
            return self._in_units(sums.codes_by_column(self.forest, len(self)), self.counts)
        if self._row_index is None:
            return sums.by_column(self.forest, self.counts, weights, threads) * unit
        totals = self._row_index.sum_by_label(weights, len(self), threads)
        return totals[self.popularity_index] * unit

    def row_sums(self, column_weights: Array | None = None, threads: int | None = None) -> Array:
        """Add up each row, as `column_sums` adds up each column."""
        weights, unit = sums.fixed_point(column_weights, len(self))
        if weights is None:
            return self._in_units(self.row_code_sums(threads), self.row_counts(threads))
        if self._row_index is None:
            return self._sum_by_row(self._all, weights, threads) * unit
        return self._row_index.sum_by_row(weights[self.by_popularity], threads) * unit

    def row_code_sums(self, threads: int | None = None) -> Array:
        """The sum of the integer codes in each row."""
        sum_bits = (self.grid.top * len(self)).bit_length()
        # If there is room above the sum, the same pass counts each row's entries there.
        also_counts = self._row_counts is None and sum_bits + len(self).bit_length() < 63
        weights = np.full(len(self), 1 << sum_bits if also_counts else 0, np.int64)
        totals = self._sum_by_row(self._all, weights, threads, with_codes=True)
        if also_counts:
            self._row_counts = totals >> sum_bits
            totals &= (1 << sum_bits) - 1
        return totals

    def row_counts(self, threads: int | None = None) -> Array:
        """The number of values in each row."""
        if self._row_counts is None:
            self._row_counts = self._count_by_row(self._all, threads)
        return self._row_counts

    def balancer(
        self, targets: Array, divisors: Array, threads: int | None = None
    ) -> sums.Balancer | None:
        """A `Balancer` for these columns, or None if two separate sums would be quicker."""
        if self._row_index is not None:  # the sums then read the index, and decode nothing
            return None
        balancer = sums.Balancer(self.forest, self.counts, targets, divisors, threads)
        return balancer if balancer.is_worthwhile else None

    def expected_overlap(self, threads: int | None = None) -> Array:
        """A number for each column, such that two columns share about their product in rows."""
        shared = self.shared_entries(threads)
        return shared / max(math.sqrt(shared.sum(dtype=np.float64)), 1)

    def shared_entries(self, threads: int | None = None) -> Array:
        """For each column, the number of entries of all columns in the rows that it has."""
        if self._shared_entries is None:
            self._shared_entries = self.column_sums(self.row_counts(threads), threads)
        return self._shared_entries

    def _count_by_row(self, columns: Array, threads: int | None) -> Array:
        return self._sum_by_row(columns, np.ones(len(columns), np.int64), threads)

    def _sum_by_row(
        self, columns: Array, weights: Array, threads: int | None, with_codes: bool = False
    ) -> Array:
        n_entries = int(self.counts[columns].sum())
        return sums.by_row(self.forest, columns, n_entries, weights, threads, with_codes)

    def _in_units(self, code_sums: Array, counts: Array) -> Array:
        if self.grid.top * int(counts.max(initial=0)) >= 2**63:
            raise ValueError("too many values this fine to sum exactly: round the values")
        return float(self.grid.origin) * counts + float(self.grid.step) * code_sums

    def by_row(self, threads: int | None = None) -> RowIndex:
        """The codes in CSR form, labelled by popularity index. It is built once, and kept."""
        if self._row_index is None:
            self._row_index = self._index_codes(self.by_popularity, threads)
        return self._row_index

    def index_by_row(
        self,
        columns: Array,
        values: ValueTransform,
        labels: Array,
        narrow: bool,
        threads: int | None,
    ) -> RowIndex:
        """A new index of some columns. `RowIndex.build` describes the arguments."""
        is_all = len(columns) == len(self)
        counts = self.row_counts(threads) if is_all else self._count_by_row(columns, threads)
        return RowIndex.build(self.forest, columns, counts, values, labels, narrow, threads)

    def presence_by_row(self, first: int, width: int, threads: int | None) -> RowIndex:
        """An index of `width` columns from the popularity index `first`, with no values."""
        if width == len(self) and not self.grid.bits:
            return self.by_row(threads)
        members = self.by_popularity[first : first + width]
        zeros = ValueTransform(0, np.zeros(len(self), np.int64), None, 0)
        return self.index_by_row(members, zeros, self._all[:width], True, threads)

    def _index_codes(self, order: Array, threads: int | None) -> RowIndex:
        """Each row's codes, labelled with their columns' indices in `order`."""
        codes = ValueTransform(1, np.zeros(len(self), np.int64), None, self.grid.top)
        bits = (len(self) - 1).bit_length() + self.grid.bits
        if bits > 63:
            raise ValueError("too many columns for values this fine: round the values")
        return self.index_by_row(order, codes, self._all, bits <= 31, threads)

    def transposed(self, threads: int | None = None) -> ColumnSet:
        """The set whose columns are this one's rows. It is built once, and kept."""
        if self._transposed is None:
            indptr, packed, label_bits = self._index_codes(self._all, threads)
            packed = packed[: indptr[-1]]
            codes = (packed >> label_bits).astype(self._code_type)
            packed &= 2**label_bits - 1
            rows = packed.astype(np.int32, copy=False).view(np.uint32)
            self._transposed = _from_codes(indptr, rows, codes, len(self), self.grid, threads)
        return self._transposed

    def where(self, test: Callable[[Array, Array], Array], threads: int | None = None) -> ColumnSet:
        """These columns on the same grid, with only the entries that pass `test(rows, codes)`."""

        def select(part: slice) -> tuple[Array, Array, Array]:
            rows, codes = self.codes(part)
            kept = np.flatnonzero(test(rows, codes))
            return self._count_kept(kept, part), rows[kept], codes[kept].astype(self._code_type)

        parts = run_all(select, balanced_chunks(self.counts, CHUNK), threads)
        counts, rows, codes = map(np.concatenate, zip(*parts, strict=True))
        return _from_codes(indptr_of(counts), rows, codes, self.size, self.grid, threads)

    def compacted(self, chosen: Array) -> tuple[ColumnSet, Array, Array]:
        """The entries that a mask marks, as a set with no empty rows or columns.

        Returns the set, and the indices that its rows and its columns have in this one.
        """
        parts = balanced_chunks(self.counts, CHUNK)
        masks = [chosen[self.indptr[part.start] : self.indptr[part.stop]] for part in parts]
        offsets = indptr_of(np.array([np.count_nonzero(mask) for mask in masks]))
        rows, codes = np.empty(offsets[-1], np.uint32), np.empty(offsets[-1], self._code_type)
        counts, is_used = np.empty(len(self), np.int64), np.zeros(self.size, bool)

        def select(task: int) -> None:
            kept, own = np.flatnonzero(masks[task]), slice(offsets[task], offsets[task + 1])
            all_rows, all_codes = self.codes(parts[task])
            rows[own], codes[own] = all_rows.take(kept), all_codes.take(kept)
            counts[parts[task]] = self._count_kept(kept, parts[task])
            is_used.put(rows[own], True)

        run_all(select, range(len(parts)))
        if not is_used.all():
            renumbered = (is_used.cumsum() - 1).astype(np.uint32)
            run_all(lambda own: np.copyto(rows[own], renumbered.take(rows[own])), chunks(len(rows)))
        # The values that are left may lie on a coarser or a shorter grid.
        grid_of_codes, codes = encode(codes, "codes", from_zero=False)
        grid = coarsest_grid(self.grid.values(grid_of_codes.landmarks))
        used_rows, used_columns = np.flatnonzero(is_used), np.flatnonzero(counts)
        subset = _from_codes(indptr_of(counts[used_columns]), rows, codes, len(used_rows), grid)
        return subset, used_rows, used_columns

    def _count_kept(self, kept: Array, columns: slice) -> Array:
        """How many of `kept`, ascending indices into these columns' entries, are in each column."""
        return np.diff(kept.searchsorted(indptr_of(self.counts[columns])))

    @property
    def _code_type(self) -> np.dtype[Any]:
        return np.min_scalar_type(self.grid.top)


def _from_codes(
    indptr: Array, rows: Array, codes: Array, size: int, grid: Grid, threads: int | None = None
) -> ColumnSet:
    forest = building.build_forest(indptr, rows, codes, size, grid.bits, threads)
    return ColumnSet.from_forest(forest, grid)
