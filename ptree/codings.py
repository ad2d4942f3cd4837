"""What a column's codes stand for. Each coding keeps the order of its values.

A coding has `top` and `bits`; `values(codes)` and `scalar(code)`; and `position(value)`, which is
the value's code, or a number between two codes if it has none.
"""

import datetime
import math
import numbers
from dataclasses import asdict, dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ptree.arrays import Array, checked_array, pack_texts, unpack_texts
from ptree.grid import Grid, OffGridError, encode

Position = Fraction | float
_SAMPLE = 1000  # floats that are tried first, as most that are on no grid show it at once


@dataclass(frozen=True)
class Numbers:
    """Whole numbers or decimals on a grid. `kind` is their type, if bool or a narrow float."""

    grid: Grid
    kind: str | None = None

    @property
    def top(self) -> int:
        return self.grid.top

    @property
    def name(self) -> str:
        return "boolean" if self.kind == "bool" else "decimal" if self.grid.decimals else "integer"

    def values(self, codes: Array) -> Array:
        values = self.grid.values(codes)
        return (
            values.astype(self.kind)
            if self.kind == "bool" or (self.kind and self.grid.decimals)
            else values
        )

    def exact(self, code: int) -> Fraction:
        return Fraction(self.grid.origin + self.grid.step * code, 10**self.grid.decimals)

    def scalar(self, code: int) -> Any:
        kind = bool if self.kind == "bool" else float if self.grid.decimals else int
        return kind(self.exact(code))

    def position(self, value: Any) -> Position:
        number = _narrowed(_checked_number(value), None if self.kind == "bool" else self.kind)
        position: Position = (
            _as_printed(number) * 10**self.grid.decimals - self.grid.origin
        ) / self.grid.step
        return position


@dataclass(frozen=True)
class Floats:
    """A float's code is its bits, with the sign flipped, and the rest too if it is negative."""

    kind: str
    name = "float"

    @property
    def top(self) -> int:
        return int(2 ** (8 * np.dtype(self.kind).itemsize) - 1)

    def codes(self, values: Array) -> Array:
        bits = (values + values.dtype.type(0)).view(np.min_scalar_type(self.top))  # -0 becomes 0
        sign = bits.dtype.type(self.top // 2 + 1)
        codes: Array = np.where(bits >= sign, ~bits, bits | sign)
        return codes

    def values(self, codes: Array) -> Array:
        bits = codes.astype(np.min_scalar_type(self.top), copy=False)
        sign = bits.dtype.type(self.top // 2 + 1)
        values: Array = np.where(bits >= sign, bits ^ sign, ~bits).view(self.kind)
        return values

    def exact(self, code: int) -> Position:
        value = self.scalar(code)
        return Fraction(value) if math.isfinite(value) else value

    def scalar(self, code: int) -> float:
        return float(self.values(np.array([code], np.uint64))[0])

    def position(self, value: Any) -> Position:
        number = _narrowed(_checked_number(value), self.kind)
        number = number.item() if isinstance(number, np.generic) else number
        with np.errstate(over="ignore"):
            nearest = np.array([_to_float(number)]).astype(self.kind)
        side = (number > nearest.item()) - (number < nearest.item())
        return int(self.codes(nearest)[0]) + Fraction(side, 2)


@dataclass(frozen=True, eq=False)
class Categories:
    """Strings or dates. They are sorted, unless their source declared another order."""

    labels: Array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Categories) and np.array_equal(self.labels, other.labels)

    @property
    def top(self) -> int:
        return max(len(self.labels) - 1, 0)

    @property
    def name(self) -> str:
        return "category" if self.labels.dtype == object else "date"

    @cached_property
    def is_sorted(self) -> bool:
        return bool((self.labels[1:] > self.labels[:-1]).all())

    def values(self, codes: Array) -> Array:
        values: Array = self.labels[codes]
        return values

    def scalar(self, code: int) -> Any:
        return self.labels[code]

    def position(self, value: Any) -> Position:
        """NaN for an unknown label that has no place in a declared order."""
        if self.labels.dtype != object and isinstance(value, str | datetime.date | np.datetime64):
            value = np.datetime64(value)
        elif self.labels.dtype != object or not isinstance(value, str):
            raise TypeError(f"a column of {self.name} values cannot be compared with {value!r}")
        if not self.is_sorted:
            found = np.flatnonzero(self.labels == value)
            return Fraction(int(found[0])) if len(found) else math.nan
        at = int(self.labels.searchsorted(value))
        return Fraction(at) - Fraction(at == len(self.labels) or bool(self.labels[at] != value), 2)


Coding = Numbers | Floats | Categories


def code_numbers(values: Array) -> tuple[Numbers | Floats, Array]:
    """On a grid, unless floats have none or would take as many slices on it as they have bits."""
    kind = values.dtype.name if values.dtype in (np.bool, np.float16, np.float32) else None
    if values.dtype.kind == "f" and values.itemsize > 8:
        values = values.astype(np.float64)
    try:
        for part in [values[:_SAMPLE]] * (values.dtype.kind == "f" and len(values) > _SAMPLE) + [
            values
        ]:
            grid, codes = encode(part, "values", from_zero=True)
            if values.dtype.kind == "f" and grid.bits >= 8 * values.itemsize:
                raise OffGridError
    except OffGridError:
        floats = Floats(values.dtype.name)
        return floats, floats.codes(values)
    return Numbers(grid, kind), codes


def to_stored(coding: Coding) -> tuple[dict[str, Any], dict[str, Array]]:
    if isinstance(coding, Numbers):
        return {"grid": asdict(coding.grid), "type": coding.kind}, {}
    if isinstance(coding, Floats):
        return {"floats": coding.kind}, {}
    if coding.labels.dtype != object:
        return {"dates": True}, {"labels": coding.labels}
    return {}, dict(zip(("label_starts", "labels"), pack_texts(coding.labels), strict=True))


def from_stored(facts: dict[str, Any], arrays: dict[str, Array]) -> Coding:
    if facts.get("type") not in (None, "bool", "float16", "float32"):
        raise ValueError(f"unknown type {facts['type']!r}")
    if "grid" in facts:
        return Numbers(Grid.checked(facts["grid"]), facts.get("type"))
    if facts.get("floats") in ("float16", "float32", "float64"):
        return Floats(facts["floats"])
    if "dates" in facts and arrays["labels"].dtype.kind == "M":
        return Categories(arrays["labels"])
    text = checked_array(arrays["labels"], np.uint8, arrays["labels"].shape)
    return Categories(unpack_texts(arrays["label_starts"], text))


def _checked_number(value: Any) -> Any:
    if isinstance(value, numbers.Integral | np.bool):
        return int(value)
    if not isinstance(value, numbers.Real | Decimal):
        raise TypeError(f"a Column of numbers compares with a number or a Column, not {value!r}")
    if math.isnan(value):
        raise ValueError("cannot compare with NaN: the missing rows are ~column.present")
    return value


def _narrowed(number: Any, kind: str | None) -> Any:
    """A Python float as the column's own type of float, as NumPy takes it."""
    if kind is None or type(number) is not float or abs(number) > float(np.finfo(kind).max):
        return number
    return np.dtype(kind).type(number)


def _as_printed(number: Any) -> Position:
    """A float stands for the decimal that it prints as, so that `x == 0.1` finds 0.1."""
    if not isinstance(number, int) and math.isinf(number):
        return float(number)
    is_whole_float = isinstance(number, float | np.floating) and number.is_integer()
    return Fraction(float(number) if is_whole_float else str(number))


def _to_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
