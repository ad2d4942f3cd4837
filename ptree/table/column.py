"""Column: values as bit-slice P-trees, queried by AND, OR and root counts."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree._util.validation import check_size, check_whole
from ptree.bsi import group_by, operations
from ptree.encoding import encodings
from ptree.encoding.categorical import MISSING, code_labels
from ptree.encoding.coerce import as_numbers
from ptree.encoding.encodings import Categories, Coding, Floats, Numbers, code_numbers, codes_of
from ptree.encoding.fixed_point import Grid, encode
from ptree.parallel.threads import interruptible
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.table import compare
from ptree.table.frames import polars_series
from ptree.table.sums import Sums
from ptree.tree._packing import pack_trees
from ptree.tree._ptree import PTree, built, count_all, unpack_trees

if TYPE_CHECKING:
    import polars as pl


class Column:
    """Numbers, booleans, text or dates, held exactly as bit slices and a presence tree.

    `slices[i]` is bit i of each row's code, and `coding` says what a code stands for. Whole numbers
    that are not negative are their own codes. A row is missing if its value is NaN, null or
    masked, or if `present` (booleans or a PTree) leaves it out. A missing row matches nothing.

    An aggregate takes the rows of the tree `where`. Of no rows, a sum is 0 and the others are None.
    """

    slices: tuple[PTree, ...]
    present: PTree
    coding: Coding

    def __init__(self, values: ArrayLike, present: ArrayLike | PTree | None = None) -> None:
        size = check_size(operator.length_hint(values))
        check_free_memory(2 * size, f"a column of {size:,} rows")
        interruptible(size, self._build, values, present)

    def _build(self, values: ArrayLike, present: ArrayLike | PTree | None) -> None:
        labeled = code_labels(values)
        array, missing = (
            (labeled[1], labeled[1] == MISSING)
            if labeled
            else as_numbers(values, "values", exact=True)
        )
        size = len(array)
        self.present = PTree.full(size) if missing is None else PTree.from_bools(~missing)
        if present is not None:
            given = present if isinstance(present, PTree) else PTree.from_bools(present)
            if len(given) != size:
                raise ValueError(f"{size} values, but present has {len(given)} rows")
            self.present = built(self.present & given)
        rows = None if self.count() == size else self.present.to_bools()
        known = array if rows is None else array[rows]
        self.coding, codes = (
            (labeled[0], known.astype(np.uint32)) if labeled else code_numbers(known)
        )
        if rows is not None:
            codes, known = np.zeros(size, codes.dtype), codes
            codes[rows] = known
        self.slices = operations.from_codes(
            np.ascontiguousarray(codes), self.coding.top.bit_length()
        )

    @classmethod
    def from_rows(cls, rows: Array, values: Array, size: int) -> Self:
        """A column that has values at `rows` only, in time that does not depend on `size`."""
        self = cls.__new__(cls)
        grid, codes = encode(values, "values", from_zero=True)
        self.present, self.coding = PTree.from_indices(rows, size), Numbers(grid)
        self.slices = tuple(
            PTree.from_indices(rows[codes & 1 << i != 0], size) for i in range(grid.bits)
        )
        return self

    def __len__(self) -> int:
        return len(self.present)

    def __bool__(self) -> bool:
        raise TypeError("a Column has no truth value: compare it, and count the tree")

    def __repr__(self) -> str:
        return f"Column({self.count()} of {len(self)} rows, {len(self.slices)} slices)"

    @property
    def grid(self) -> Grid:
        """What the codes stand for, in a column of whole numbers or decimals."""
        if not isinstance(self.coding, Numbers):
            raise TypeError(
                f"this is a column of {self.coding.name} values, not of numbers on a grid"
            )
        return self.coding.grid

    @property
    def nbytes(self) -> int:
        return sum(tree.nbytes for tree in (self.present, *self.slices))

    def save(self, path: PathLike) -> None:
        """Write one file, which `ptree.load` maps into memory."""
        container.write(path, "column", *self.to_stored())

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the metadata and the arrays from which `from_stored` rebuilds this column."""
        metadata, arrays = encodings.to_stored(self.coding)
        return {"size": len(self), **metadata}, pack_trees([self.present, *self.slices]) | arrays

    @classmethod
    def from_stored(cls, metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """Rebuild a column from the result of `to_stored`. The arrays are checked, not copied."""
        coding = encodings.from_stored(metadata, arrays)
        present, *slices = unpack_trees(metadata["size"], arrays)
        are_missing_rows_zero = present.count() == len(present) or all(
            count_all(tree, present) == tree.count() for tree in slices
        )
        if len(slices) != coding.top.bit_length() or not are_missing_rows_zero:
            raise ValueError("the slices do not match the coding or the presence tree")
        n_codes = len(coding.labels) if isinstance(coding, Categories) else coding.top + 1
        if operations.within(slices, present, [(n_codes, 2**64)]).count():
            raise ValueError("a value is above the stated highest")
        column = cls.__new__(cls)
        column.coding, column.present, column.slices = coding, present, tuple(slices)
        return column

    def to_numpy(self) -> Array:
        """The values. Missing numbers are NaN, missing text is None and missing dates are NaT.

        Integers too large for floats stay integers, with the missing rows masked.
        """
        values = self._every_value()
        if self.count() == len(self):
            return values
        present, coding = self.present.to_bools(), self.coding
        if isinstance(coding, Categories):
            return np.where(present, values, np.array(None, values.dtype))
        if isinstance(coding, Numbers) and max(coding.grid.highest, -coding.grid.origin) > 2**53:
            return np.ma.MaskedArray(values, mask=~present)
        return np.where(present, values, np.nan)

    def to_series(self, where: PTree | None = None) -> pl.Series:
        """The values in the rows of `where`, with nulls for the missing."""
        rows = PTree.full(len(self)) if where is None else self._checked_mask(where)
        series = self._series(operations.to_codes(self.slices, rows))
        if self.count(rows) == rows.count():
            return series
        return series.scatter(np.flatnonzero(operations.to_codes([self.present], rows) == 0), None)

    def __ge__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return compare.above(self, other, or_equal=True)
        return self._within((math.ceil(self._position(other)), self._last))

    def __gt__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return compare.above(self, other, or_equal=False)
        return self._within((math.floor(self._position(other)) + 1, self._last))

    def __le__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return compare.above(other, self, or_equal=True)
        return self._within((0, math.floor(self._position(other))))

    def __lt__(self, other: Any) -> PTree:
        if isinstance(other, Column):
            return compare.above(other, self, or_equal=False)
        return self._within((0, math.ceil(self._position(other)) - 1))

    def __eq__(self, other: Any) -> PTree:  # type: ignore[override]
        if isinstance(other, Column):
            return (self >= other) ^ (self > other)
        return self.isin([other])

    def __ne__(self, other: Any) -> PTree:  # type: ignore[override]
        rows = self.present & other.present if isinstance(other, Column) else self.present
        unequal: PTree = rows ^ (self == other)
        return unequal

    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these comparisons

    def between(self, low: Any, high: Any) -> PTree:
        """The rows from `low` to `high`, both included."""
        if isinstance(low, Column) or isinstance(high, Column):
            inside: PTree = (self >= low) & (self <= high)
            return inside
        return self._within((math.ceil(self._position(low)), math.floor(self._position(high))))

    def isin(self, values: Iterable[Any]) -> PTree:
        if isinstance(values, str):
            raise TypeError(f"isin takes a list of values, such as [{values!r}]")
        return operations.among(self.slices, self.present, codes_of(self.coding, values))

    def count(self, where: PTree | None = None) -> int:
        """The rows that have a value."""
        return self._unbuilt_rows(where).count()

    def sum(self, where: PTree | None = None) -> int | float:
        return self._plain(self._count_and_sum(where)[1])

    def mean(self, where: PTree | None = None) -> float | None:
        count, total = self._count_and_sum(where)
        return float(total / count) if count else None

    def var(self, where: PTree | None = None, ddof: int = 0) -> float | None:
        """The variance: the squared deviations, over the count less `ddof`."""
        rows = self._rows(where)
        n = rows.count()
        if isinstance(self.coding, Floats):
            with np.errstate(all="ignore"):
                return float(self._floats(rows).var(ddof=ddof)) if n > ddof else None
        x, _, xx = self._sums_with(self, rows)
        return float((xx - x * x / n) / (n - ddof)) if n > check_whole(ddof, "ddof", 0) else None

    def min(self, where: PTree | None = None) -> Any:
        return self.quantile(0, where)

    def max(self, where: PTree | None = None) -> Any:
        return self.quantile(1, where)

    def median(self, where: PTree | None = None) -> Any:
        return self.quantile(0.5, where)

    def quantile(self, q: Any, where: PTree | None = None) -> Any:
        """As NumPy's: between two rows it is interpolated. For text or dates it is the lower."""
        rows, coding = self._rows(where), self.coding
        if isinstance(q, Iterable) and not isinstance(q, str):
            return np.array([self.quantile(each, rows) for each in q])
        place, part = divmod(as_share(q) * (rows.count() - 1), 1)
        if not rows.count():
            return None
        code, upper = operations.codes_at(self.slices, rows, place, place + (part > 0))
        if code == upper or isinstance(coding, Categories):
            return coding.scalar(code)
        value = (1 - part) * coding.exact(code) + part * coding.exact(upper)
        return self._plain(value) if value % 1 == 0 else float(value)

    def top_k(self, k: int, where: PTree | None = None) -> PTree:
        """The rows with the k largest values, and all that tie with the k-th."""
        rows = self._rows(where)
        if check_whole(k, "k", 0) >= rows.count():
            return rows
        least = operations.code_at(self.slices, rows, rows.count() - k)[0] if k else self._last + 1
        return operations.within(self.slices, rows, [(least, self._last)])

    def value_counts(self, where: PTree | None = None) -> pl.DataFrame:
        """A row for each value, rising: value, count."""
        found = group_by.groups(self.slices, self._rows(where))
        values = self._series(found["code"]).to_frame("value")
        return values.with_columns(count=found["rows"].astype(np.int64))

    def dot(self, other: Column, where: PTree | None = None) -> int | float:
        """The sum of products over the rows that both columns have."""
        rows = self._rows(where) & _checked(other).present
        if isinstance(self.coding, Floats) or isinstance(other.coding, Floats):
            with np.errstate(all="ignore"):
                return float((self._floats(rows) * other._floats(rows)).sum())
        product = self._sums_with(other, rows)[2]
        return float(product) if other.grid.decimals else self._plain(product)

    def pair_sums(self, other: Column, where: PTree | None = None) -> Sums[int | float]:
        """The six sums over the rows that both columns have."""
        rows = self._rows(where) & _checked(other).present
        squares = self.dot(self, rows), other.dot(other, rows)
        return Sums(rows.count(), self.sum(rows), other.sum(rows), *squares, self.dot(other, rows))

    @property
    def _last(self) -> int:
        """The highest code that the slices could hold. A range up to it needs fewest of them."""
        return (1 << len(self.slices)) - 1

    def _position(self, value: Any) -> Fraction | float:
        position = self.coding.position(value)
        if position != position:
            raise ValueError(f"{value!r} is not one of this column's ordered categories")
        return min(max(position, -1), self._last + 1)

    def _within(self, *ranges: tuple[int, int]) -> PTree:
        return operations.within(self.slices, self.present, ranges)

    def _checked_mask(self, where: Any) -> PTree:
        if not isinstance(where, PTree):
            raise TypeError(f"where must be a PTree, not {type(where).__name__}")
        if len(where) != len(self):
            raise ValueError(f"trees of unequal size: {len(self)} and {len(where)} rows")
        return where

    def _rows(self, where: PTree | None) -> PTree:
        return built(self._unbuilt_rows(where))

    def _unbuilt_rows(self, where: PTree | None) -> PTree:
        if where is None:
            return self.present
        where = self._checked_mask(where)
        return where if self.present.count() == len(self) else self.present & where

    def _every_value(self) -> Array:
        """With any value in the missing rows."""
        return self._values(operations.to_codes(self.slices, PTree.full(len(self))))

    def _values(self, codes: Array) -> Array:
        if isinstance(self.coding, Categories) and not len(self.coding.labels):
            return np.full(len(codes), None, self.coding.labels.dtype)
        return self.coding.values(codes)

    def _series(self, codes: Array) -> pl.Series:
        series: pl.Series = polars_series(self._values(codes))
        return series

    def _floats(self, rows: PTree) -> Array:
        coding = self.coding if isinstance(self.coding, Floats) else self.grid
        return coding.values(operations.to_codes(self.slices, rows)).astype(np.float64, copy=False)

    def _plain(self, total: Fraction | float) -> int | float:
        return float(total) if isinstance(self.coding, Floats) or self.grid.decimals else int(total)

    def _count_and_sum(self, where: PTree | None) -> tuple[int, Fraction | float]:
        if isinstance(self.coding, Floats):
            rows = self._rows(where)
            return rows.count(), float(
                sum(operations.map_codes(self._sum_floats, self.slices, rows))
            )
        grid, (count, codes) = (
            self.grid,
            operations.count_and_sum(self.slices, self._unbuilt_rows(where)),
        )
        return count, Fraction(grid.origin * count + grid.step * codes, 10**grid.decimals)

    def _sum_floats(self, codes: Array) -> float:
        with np.errstate(all="ignore"):
            return float(self.coding.values(codes).sum(dtype=np.float64))

    def _sums_with(self, other: Column, rows: PTree) -> tuple[Fraction, Fraction, Fraction]:
        """Σx, Σy and Σxy, exactly."""
        a, b, n = self.grid, other.grid, rows.count()
        x, y, xy = operations.sums_of_pair(self.slices, other.slices, rows)
        x, y, xy = a.step * x, b.step * y, a.step * b.step * xy
        xy += a.origin * y + b.origin * x + a.origin * b.origin * n
        return (
            Fraction(x + a.origin * n, 10**a.decimals),
            Fraction(y + b.origin * n, 10**b.decimals),
            Fraction(xy, 10 ** (a.decimals + b.decimals)),
        )


def as_share(q: Any) -> Fraction:
    if not isinstance(q, numbers.Real) or not 0 <= float(q) <= 1:
        raise ValueError(f"q must be a number from 0 to 1, not {q!r}")
    return Fraction(str(q + 0))


def _checked(other: Any) -> Column:
    if not isinstance(other, Column):
        raise TypeError(f"expected a Column, not {type(other).__name__}")
    return other
