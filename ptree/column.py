"""Column: numbers as bit-slice P-trees, queried by AND, OR and root counts."""

import math
import numbers
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from itertools import zip_longest
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ptree._tree import PTree, count_all
from ptree.arrays import Array
from ptree.grid import Grid, as_numbers, encode
from ptree.storage import PathLike

T = TypeVar("T")


class Sums(NamedTuple, Generic[T]):
    """Of two columns x and y, over the n rows that both have: n, Σx, Σy, Σx², Σy², Σxy."""

    n: T
    x: T
    y: T
    xx: T
    yy: T
    xy: T


class Column:
    """Whole numbers or decimals, held exactly as bit slices and a presence tree.

    `slices[i]` is bit i of each row's code, and `grid` says what a code stands for. Whole numbers
    that are not negative are their own codes. A row is missing if its value is NaN, null or
    masked, or if `present` (booleans or a PTree) leaves it out. A missing row matches nothing.
    """

    slices: tuple[PTree, ...]
    present: PTree
    grid: Grid

    def __init__(self, values: ArrayLike, present: ArrayLike | PTree | None = None) -> None:
        array, missing = as_numbers(values, "values")
        self.present = PTree.full(len(array)) if missing is None else PTree.from_bools(~missing)
        if present is not None:
            given = present if isinstance(present, PTree) else PTree.from_bools(present)
            if len(given) != len(array):
                raise ValueError(f"{len(array)} values, but present has {len(given)} rows")
            self.present &= given
        rows = slice(None) if self.present.count() == len(array) else self.present.to_bools()
        self.grid, known = encode(array[rows], "values", from_zero=True)
        codes = np.zeros(len(array), known.dtype)
        codes[rows] = known
        self.slices = tuple(PTree.from_bools(codes & 1 << i != 0) for i in range(self.grid.bits))

    @classmethod
    def _at_rows(cls, rows: Array, values: Array, size: int) -> Self:
        """A column that has values at `rows` only, in time that does not depend on `size`."""
        self = cls.__new__(cls)
        self.present = PTree.from_indices(rows, size)
        self.grid, codes = encode(values, "values", from_zero=True)
        self.slices = tuple(
            PTree.from_indices(rows[codes & 1 << i != 0], size) for i in range(self.grid.bits)
        )
        return self

    def __len__(self) -> int:
        return len(self.present)

    def __bool__(self) -> bool:
        raise TypeError("a Column has no truth value: compare it, and count the tree")

    def __repr__(self) -> str:
        return f"Column({self.count()} of {len(self)} rows, {len(self.slices)} slices)"

    @property
    def nbytes(self) -> int:
        return sum(tree.nbytes for tree in (self.present, *self.slices))

    def to_numpy(self) -> Array:
        """The values: integers if all are whole and present, else floats with NaN for missing.

        Integers too large for floats stay integers, with the missing rows masked.
        """
        grid = self.grid
        codes = np.zeros(len(self), np.min_scalar_type(grid.top))
        for tree in reversed(self.slices):
            codes += codes
            codes |= tree.to_bools()
        values = grid.values(codes)
        if self.count() == len(self):
            return values
        if max(grid.highest, -grid.origin) > 2**53:
            return np.ma.MaskedArray(values, mask=~self.present.to_bools())
        return np.where(self.present.to_bools(), values, np.nan)

    def save(self, path: PathLike) -> None:
        """Write one file, which `ptree.load` maps into memory."""
        from ptree.files import save_column

        save_column(self, path)

    def count(self, where: PTree | None = None) -> int:
        """The rows that have a value."""
        return self._rows(where).count()

    def sum(self, where: PTree | None = None) -> int | float:
        return _plain(self._sum(self._rows(where)), self)

    def dot(self, other: "Column", where: PTree | None = None) -> int | float:
        """The sum of products over the rows that both columns have."""
        rows = self._rows(where) & _checked(other).present
        return _plain(self._dot(other, rows), self, other)

    def pair_sums(self, other: "Column", where: PTree | None = None) -> Sums[int | float]:
        """The six sums over the rows that both columns have."""
        rows = self._rows(where) & _checked(other).present
        return Sums(
            rows.count(),
            self.sum(rows),
            other.sum(rows),
            self.dot(self, rows),
            other.dot(other, rows),
            self.dot(other, rows),
        )

    def _rows(self, where: PTree | None) -> PTree:
        if where is not None and not isinstance(where, PTree):
            raise TypeError(f"where must be a PTree, not {type(where).__name__}")
        return self.present if where is None else self.present & where

    def _terms(self) -> list[tuple[int, PTree]]:
        """A row's value, in units, is the sum of the weights of the trees that hold it."""
        terms = [(self.grid.step << i, tree) for i, tree in enumerate(self.slices)]
        return [*terms, (self.grid.origin, self.present)] if self.grid.origin else terms

    def _sum(self, rows: PTree) -> Fraction:
        units = sum(weight * count_all(rows, tree) for weight, tree in self._terms())
        return Fraction(units, 10**self.grid.decimals)

    def _dot(self, other: "Column", rows: PTree) -> Fraction:
        mine = [(weight, tree & rows) for weight, tree in self._terms()]
        units = sum(v * w * count_all(p, q) for v, p in mine for w, q in other._terms())
        return Fraction(units, 10 ** (self.grid.decimals + other.grid.decimals))

    def __ge__(self, other: "Column | float") -> PTree:
        return self._above(other, or_equal=True)

    def __gt__(self, other: "Column | float") -> PTree:
        return self._above(other, or_equal=False)

    def __le__(self, other: "Column | float") -> PTree:
        return self._comparable(other) ^ (self > other)

    def __lt__(self, other: "Column | float") -> PTree:
        return self._comparable(other) ^ (self >= other)

    def __eq__(self, other: "Column | float") -> PTree:  # type: ignore[override]
        return (self >= other) ^ (self > other)

    def __ne__(self, other: "Column | float") -> PTree:  # type: ignore[override]
        return self._comparable(other) ^ (self == other)

    __hash__ = None  # type: ignore[assignment]
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to these comparisons

    def between(self, low: float, high: float) -> PTree:
        """The rows from `low` to `high`, both included."""
        return (self >= low) & (self <= high)

    def isin(self, values: Iterable[float]) -> PTree:
        return reduce(PTree.__or__, (self == value for value in values), self._none())

    def _none(self) -> PTree:
        return PTree.from_indices([], len(self))

    def _comparable(self, other: "Column | float") -> PTree:
        return self.present & other.present if isinstance(other, Column) else self.present

    def _above(self, other: "Column | float", or_equal: bool) -> PTree:
        if isinstance(other, Column):
            rows = self._comparable(other)
            above = rows if or_equal else self._none()
            for p, q in zip_longest(*_on_one_grid(self, other), fillvalue=self._none()):
                above ^= (p ^ q) & (p ^ above)  # where the bits differ, the higher one decides
            return above & rows

        grid = self.grid
        position = (_exact(other) * 10**grid.decimals - grid.origin) / grid.step
        position = min(max(position, -1), grid.top + 1)
        least = math.ceil(position) if or_equal else math.floor(position) + 1
        if not 0 < least <= grid.top:
            return self.present if least <= 0 else self._none()
        return self._at_least(least)

    def _at_least(self, least: int) -> PTree:
        """The rows whose code is `least` or more. It is above 0, and fits the slices."""
        above = self.present
        for i, tree in enumerate(self.slices):
            if least % (2 << i):  # below the lowest 1 of `least`, every row passes
                above = above & tree if least >> i & 1 else above | tree
        return above


def _checked(other: Any) -> Column:
    if not isinstance(other, Column):
        raise TypeError(f"expected a Column, not {type(other).__name__}")
    return other


def _plain(total: Fraction, *columns: Column) -> int | float:
    return float(total) if any(column.grid.decimals for column in columns) else int(total)


def _exact(number: Any) -> Fraction | float:
    """A float stands for the decimal that it prints as, so that `x == 0.1` finds 0.1."""
    if isinstance(number, numbers.Integral | np.bool):
        return Fraction(int(number))
    if not isinstance(number, numbers.Real | Decimal):
        raise TypeError(f"a Column compares with a number or a Column, not {number!r}")
    if math.isnan(number):
        raise ValueError("cannot compare with NaN: the missing rows are ~column.present")
    if math.isinf(number):
        return float(number)
    is_whole_float = isinstance(number, float | np.floating) and number.is_integer()
    return Fraction(float(number) if is_whole_float else str(number))


def _on_one_grid(x: Column, y: Column) -> list[Sequence[PTree]]:
    """The slices of both columns' codes on a grid that holds them both."""
    decimals = max(x.grid.decimals, y.grid.decimals)
    scales = [10 ** (decimals - column.grid.decimals) for column in (x, y)]
    origins = [x.grid.origin * scales[0], y.grid.origin * scales[1]]
    steps = [x.grid.step * scales[0], y.grid.step * scales[1]]
    unit = math.gcd(*steps, origins[0] - origins[1])
    return [
        _multiply_add(column, step // unit, (origin - min(origins)) // unit)
        for column, step, origin in zip((x, y), steps, origins, strict=True)
    ]


def _multiply_add(column: Column, factor: int, addend: int) -> Sequence[PTree]:
    """The slices of factor * code + addend, by shifts and ripple-carry adders."""
    if (factor, addend) == (1, 0):
        return column.slices
    none = column._none()
    bits = (factor * column.grid.top + addend).bit_length()
    total = [column.present if addend >> i & 1 else none for i in range(bits)]
    for shift in range(factor.bit_length()):
        if factor >> shift & 1:
            carry = none
            for i in range(shift, bits):
                bit = column.slices[i - shift] if i - shift < len(column.slices) else none
                odd = total[i] ^ bit
                total[i], carry = odd ^ carry, total[i] & bit | odd & carry
    return total
