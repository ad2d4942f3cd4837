"""ColumnSet: many columns over the same rows, most of them sparse."""

import bisect
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array, aligned_empty, as_vector, indptr_of
from ptree._util.validation import check_size
from ptree.encoding.coerce import as_numbers
from ptree.encoding.fixed_point import Grid, coarsest, encode
from ptree.parallel.chunking import CHUNK, balanced_chunks, chunks
from ptree.parallel.threads import run_all
from ptree.sparse import _scans
from ptree.sparse.row_index import RowIndex
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table.column import Column
from ptree.tree._forest import LIST_SLACK, SLICE_SLACK, Forest, Values, write_trees
from ptree.tree._ptree import PTree, count_all

MAX_UNITS = 2**40  # so that a value less its offsets fits beside a 16-bit column index
_TASK_ENTRIES = 1 << 20
_MOST_KEY_TASKS = 16  # each has to find its first node in every column


class Ranked:
    """Columns that know how many values each has."""

    @cached_property
    def counts(self) -> Array:
        raise NotImplementedError

    @cached_property
    def by_popularity(self) -> Array:
        """The columns from fullest to emptiest. A column's place in this list is its *rank*."""
        return np.argsort(-self.counts, kind="stable").astype(np.int32)

    @cached_property
    def popularity_index(self) -> Array:
        return np.argsort(self.by_popularity).astype(np.int32)


class ColumnSet(Ranked):
    """Columns of `size` rows on one grid, given as in a CSC matrix.

    Column c has `values[starts[c]:starts[c + 1]]` at `rows[starts[c]:starts[c + 1]]`, which must
    rise. Every other row is missing. Values with more than `round_to` decimals are rounded.
    """

    grid: Grid
    _by_row: RowIndex

    def __init__(
        self,
        starts: ArrayLike,
        rows: ArrayLike,
        values: ArrayLike,
        size: int,
        round_to: int | None = None,
    ) -> None:
        size = check_size(size)
        starts, rows = _check_layout(as_vector(starts, "starts"), as_vector(rows, "rows"), size)
        numbers, missing = as_numbers(values, "values")
        if missing is not None:
            raise ValueError("values must not be NaN or null: leave such rows out")
        if len(numbers) != len(rows):
            raise ValueError(f"{len(rows)} rows but {len(numbers)} values")
        grid, codes = encode(numbers, "values", from_zero=False, round_to=round_to)
        self._store(starts, rows, codes, size, _check_grid(grid))

    def _store(
        self,
        starts: Array,
        rows: Array,
        codes: Array,
        size: int,
        grid: Grid,
        threads: int | None = None,
    ) -> Self:
        def write(part: slice) -> tuple[Array, Array, Array, Array]:
            return write_trees(starts[part.start : part.stop + 1], rows)

        written = run_all(write, balanced_chunks(np.diff(starts), _TASK_ENTRIES), threads)
        node_counts, payload_sizes, nodes, payloads = zip(*written, strict=True)
        payload = aligned_empty(sum(map(len, payloads)) + LIST_SLACK, np.uint16)
        arrays = {
            "entry_starts": starts,
            "node_starts": indptr_of(np.concatenate(node_counts)),
            "payload_starts": indptr_of(np.concatenate(payload_sizes)),
            "nodes": np.concatenate(nodes),
            "payload": np.concatenate([*payloads, np.zeros(LIST_SLACK, np.uint16)], out=payload),
            "slices": _pack_slices(codes, grid.bits, threads),
        }
        self.grid, self.forest = grid, Forest(size, grid.bits, arrays)
        return self

    def transposed(self, threads: int | None = None) -> "ColumnSet":
        """The rows as columns. They are built on first use, and kept."""
        if not hasattr(self, "_transposed"):
            starts, entries, label_bits = self._codes_by_row(self._all, threads)
            entries = entries[: starts[-1]]
            codes = (entries >> label_bits).astype(np.min_scalar_type(self.grid.top))
            entries &= 2**label_bits - 1
            rows = entries.astype(np.int32, copy=False).view(np.uint32)
            blank = ColumnSet.__new__(ColumnSet)
            self._transposed = blank._store(starts, rows, codes, len(self), self.grid, threads)
        return self._transposed

    def where(
        self, test: Callable[[Array, Array], Array], threads: int | None = None
    ) -> "ColumnSet":
        """The same columns on the same grid, with the entries that pass `test(rows, codes)`."""

        def select(part: slice) -> tuple[Array, Array, Array]:
            rows, codes = self.codes(part)
            kept = np.flatnonzero(test(rows, codes))
            starts = kept.searchsorted(indptr_of(self.counts[part]))
            narrow = codes[kept].astype(np.min_scalar_type(self.grid.top))
            return np.diff(starts), rows[kept], narrow

        parts = run_all(select, balanced_chunks(self.counts, CHUNK), threads)
        counts, rows, codes = map(np.concatenate, zip(*parts, strict=True))
        blank = ColumnSet.__new__(ColumnSet)
        return blank._store(indptr_of(counts), rows, codes, self.size, self.grid, threads)

    def compacted(self, chosen: Array) -> tuple["ColumnSet", Array, Array]:
        """The entries that a mask marks, as a set of their own; and the rows and columns it has."""
        parts = balanced_chunks(self.counts, CHUNK)
        masks = [chosen[self.indptr[part.start] : self.indptr[part.stop]] for part in parts]
        ends = indptr_of(np.array(list(map(np.count_nonzero, masks))))
        rows, codes = (
            np.empty(ends[-1], np.uint32),
            np.empty(ends[-1], np.min_scalar_type(self.grid.top)),
        )
        counts, is_used = np.empty(len(self), np.int64), np.zeros(self.size, bool)

        def select(at: int) -> None:
            kept, own = np.flatnonzero(masks[at]), slice(ends[at], ends[at + 1])
            rows[own], codes[own] = (each.take(kept) for each in self.codes(parts[at]))
            counts[parts[at]] = np.diff(kept.searchsorted(indptr_of(self.counts[parts[at]])))
            is_used.put(rows[own], True)

        run_all(select, range(len(parts)))
        if not is_used.all():
            places = (is_used.cumsum() - 1).astype(np.uint32)
            run_all(
                lambda chunk: np.copyto(rows[chunk], places.take(rows[chunk])), chunks(len(rows))
            )
        of_codes, codes = encode(codes, "codes", from_zero=False)
        grid = coarsest(self.grid.values(of_codes.landmarks))
        blank, columns = ColumnSet.__new__(ColumnSet), np.flatnonzero(counts)
        blank._store(indptr_of(counts[columns]), rows, codes, int(is_used.sum()), grid)
        return blank, np.flatnonzero(is_used), columns

    def save(self, path: PathLike) -> None:
        """Write one file, which `ptree.load` maps into memory."""
        container.write(path, "columns", *self.to_stored())

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """The facts and arrays from which `from_stored` makes these columns again."""
        return {"size": self.size, "grid": asdict(self.grid)}, dict(self.forest.arrays)

    @classmethod
    def from_stored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Columns over arrays from outside, which are checked and not copied."""
        self = cls.__new__(cls)
        self.grid = _check_grid(Grid.checked(metadata["grid"]))
        self.forest = Forest(check_size(metadata["size"]), self.grid.bits, dict(arrays))
        self.forest.check()
        if _exceeds(self.forest.arrays["slices"], self.grid):
            raise ValueError("a value is above the stated highest")
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"grid": self.grid, "forest": self.forest}  # and none of the indexes

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, index: int) -> Column:
        """One column, with slices that line up with its rows."""
        rows, values = self.entries(self._one(index))
        return Column.from_rows(rows, values, self.size)

    def present(self, index: int) -> PTree:
        return self.forest.tree(self._one(index).start)

    def shared_rows(self, column: int, others: Array) -> Array:
        """How many rows a column shares with each of the others."""
        own = self.present(column)
        return np.array([count_all(own, self.present(other)) for other in others], np.int32)

    def _one(self, index: int) -> slice:
        index = range(len(self))[index]
        return slice(index, index + 1)

    @property
    def size(self) -> int:
        """The rows in each column."""
        return self.forest.size

    @property
    def indptr(self) -> Array:
        return self.forest.arrays["entry_starts"]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.forest.arrays.values())

    @cached_property
    def counts(self) -> Array:
        """The values in each column."""
        return np.diff(self.indptr)

    def count_with(self, values: float) -> int:
        """How many columns have at least this many values. They are the first ranks."""
        return bisect.bisect_right(self._negated_counts, -values)

    @cached_property
    def _negated_counts(self) -> list[int]:
        negated: list[int] = (-self.counts[self.by_popularity]).tolist()
        return negated

    @cached_property
    def _all(self) -> Array:
        return np.arange(len(self), dtype=np.int32)

    def entries(self, columns: slice = slice(None)) -> tuple[Array, Array]:
        """The rows and values of consecutive columns, as the constructor takes them."""
        rows, codes = self.codes(columns)
        return rows, self.grid.values(codes)

    def codes(self, columns: slice = slice(None)) -> tuple[Array, Array]:
        count = self.counts[columns].sum()
        rows, codes = np.empty(count, np.uint32), np.empty(count, np.int64)
        _scans.decode(self.forest, self._all[columns], rows, codes)
        return rows, codes

    def column_sums(self, row_weights: Array | None = None, threads: int | None = None) -> Array:
        """For each column, the sum of its values in grid units, or of its rows' weights."""
        weights, unit = fixed_point(row_weights, self.size)
        if weights is not None and hasattr(self, "_by_row"):  # which saves decoding the trees
            return (
                self._by_row.sum_by_label(weights, len(self), threads)[self.popularity_index] * unit
            )
        totals = np.zeros(len(self), np.int64)

        def add(part: slice) -> None:
            _scans.sum_by_column(self.forest, self._all[part], weights, totals[part])

        run_all(
            add, balanced_chunks(self.counts, max(_TASK_ENTRIES, self.indptr[-1] / 16)), threads
        )
        return self._in_units(totals, self.counts) if weights is None else totals * unit

    def row_sums(self, column_weights: Array | None = None, threads: int | None = None) -> Array:
        """For each row, the sum of its values in grid units, or of its columns' weights."""
        weights, unit = fixed_point(column_weights, len(self))
        if weights is None:
            return self._in_units(self.row_code_sums(threads), self.row_counts(threads))
        if hasattr(self, "_by_row"):
            return self._by_row.sum_by_row(weights[self.by_popularity], threads) * unit
        return self._sum_by_row(self._all, weights, threads) * unit

    def row_code_sums(self, threads: int | None = None) -> Array:
        return self._sum_by_row(self._all, None, threads)

    def row_counts(self, threads: int | None = None) -> Array:
        """The values in each row."""
        if not hasattr(self, "_row_counts"):
            self._row_counts = self._sum_by_row(self._all, np.ones(len(self), np.int64), threads)
        return self._row_counts

    def expected_overlap(self, threads: int | None = None) -> Array:
        """Two columns share about the product of their reaches in rows."""
        if not hasattr(self, "_expected_overlap"):
            weights = self.row_counts(threads).astype(np.float64)
            norm = max(math.sqrt(np.square(weights).sum()), 1)
            self._expected_overlap = self.column_sums(weights, threads) / norm
        return self._expected_overlap

    def by_row(self, threads: int | None = None) -> RowIndex:
        """An index of each row's codes by column rank. It is built on first use, and kept."""
        if not hasattr(self, "_by_row"):
            self._by_row = self._codes_by_row(self.by_popularity, threads)
        return self._by_row

    def _codes_by_row(self, order: Array, threads: int | None) -> RowIndex:
        """Each row's codes, labelled with their columns' places in `order`."""
        codes = Values(1, np.zeros(len(self), np.int64), None, self.grid.top)
        bits = (len(self) - 1).bit_length() + self.grid.bits
        if bits > 63:
            raise ValueError("too many columns for values this fine: round the values")
        return self.list_by_row(order, codes, self._all, bits <= 31, threads)

    def row(self, index: int) -> Column:
        """One row as a column over all the columns."""
        starts, entries, label_bits = self.by_row()
        index = range(self.size)[index]
        codes, ranks = np.divmod(
            entries[starts[index] : starts[index + 1]], np.int64(2**label_bits)
        )
        return Column.from_rows(self.by_popularity[ranks], self.grid.values(codes), len(self))

    def list_by_row(
        self,
        columns: Array,
        values: Values,
        labels: Array,
        narrow: bool,
        threads: int | None,
    ) -> RowIndex:
        """The values of `columns` by row, in entries of 32 bits if `narrow` and else 64.

        `labels` rise, and stand for the columns. The last one says how many bits they take.
        """
        label_bits = int(labels[-1]).bit_length()
        if len(columns) == len(self):
            starts = indptr_of(self.row_counts(threads))
        else:
            starts = indptr_of(self._sum_by_row(columns, np.ones(len(columns), np.int64), threads))
        ends = starts.copy()
        entries = np.empty(starts[-1] + LIST_SLACK, np.int32 if narrow else np.int64)
        entries[starts[-1] :] = 0

        def fill(keys: slice) -> None:
            _scans.list_by_row(
                self.forest, columns, keys, values, labels, label_bits, ends, entries
            )

        run_all(fill, self.key_tasks(columns), threads)
        return RowIndex(starts, entries, label_bits)

    def key_tasks(self, columns: Array) -> list[slice]:
        """Ranges of node keys, for tasks over `columns` that write by row."""
        count = min(_MOST_KEY_TASKS, 1 + 4 * int(self.counts[columns].sum()) // _TASK_ENTRIES)
        return chunks(self.forest.keys, max(1, math.ceil(self.forest.keys / count)))

    def _sum_by_row(self, columns: Array, weights: Array | None, threads: int | None) -> Array:
        totals = np.zeros(self.size, np.int64)

        def add(keys: slice) -> None:
            _scans.sum_by_row(self.forest, columns, keys, weights, totals)

        run_all(add, self.key_tasks(columns), threads)
        return totals

    def _in_units(self, code_sums: Array, counts: Array) -> Array:
        if self.grid.top * int(counts.max(initial=0)) >= 2**63:
            raise ValueError("too many values this fine to sum exactly: round the values")
        return float(self.grid.origin) * counts + float(self.grid.step) * code_sums


def _check_layout(starts: Array, rows: Array, size: int) -> tuple[Array, Array]:
    if starts.dtype.kind not in "iu" or (rows.size and rows.dtype.kind not in "iu"):
        raise TypeError("starts and rows must be integers")
    starts = starts.astype(np.int64)
    if len(starts) < 2 or starts[0] != 0 or starts[-1] != len(rows) or np.diff(starts).min() < 0:
        raise ValueError("starts must rise from 0 to the number of rows given")
    if rows.size and not 0 <= rows.min() <= rows.max() < size:
        raise ValueError(f"rows must be from 0 to {size - 1}")
    return starts, np.ascontiguousarray(rows, np.uint32)


def _check_grid(grid: Grid) -> Grid:
    if max(-grid.origin, grid.highest) > MAX_UNITS:
        largest = MAX_UNITS // 10**grid.decimals
        raise ValueError(f"values with {grid.decimals} decimals must lie within ±{largest:,}")
    return grid


def _pack_slices(codes: Array, bits: int, threads: int | None) -> Array:
    slices = np.zeros((bits, (len(codes) + 7) // 8 + SLICE_SLACK), np.uint8)

    def pack(part: slice) -> None:
        for bit in range(bits):
            packed = np.packbits(codes[part] & 1 << bit != 0, bitorder="little")
            slices[bit, part.start // 8 :][: len(packed)] = packed

    run_all(pack, chunks(len(codes)), threads)
    return slices.ravel()


def _exceeds(slices: Array, grid: Grid) -> bool:
    """Whether any packed code is above the grid's top."""
    above = np.zeros(1, np.uint8)
    for bit, ones in enumerate(slices.reshape(grid.bits, -1) if grid.bits else ()):
        above = above & ones if grid.top >> bit & 1 else above | ones
    return bool(above.any())


def fixed_point(weights: Array | None, count: int) -> tuple[Array | None, float]:
    """`count` weights as integers that cannot overflow, so the order of adding is immaterial."""
    if weights is None:
        return None, 1
    if weights.shape != (count,) or not np.isfinite(weights).all():
        raise ValueError(f"expected {count} finite weights")
    if weights.dtype == np.int64 and int(np.abs(weights).max(initial=0)) * count < 2**63:
        return np.ascontiguousarray(weights), 1
    unit = 2.0 ** (math.frexp(np.abs(weights).max(initial=1e-100))[1] + count.bit_length() - 62)
    return np.rint(weights / unit).astype(np.int64), unit
