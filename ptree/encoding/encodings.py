"""What a column's codes stand for. Each coding keeps the order of its values.

A coding has `top` and `name`; `values(codes)` and `scalar(code)`; and `position(value)`, which is
the value's code, or a number between two codes if it has none.
"""

import datetime
import math
import numbers
from bisect import bisect, bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree.encoding.fixed_point import Grid, OffGridError, encode
from ptree.storage.strings import pack_texts, unpack_texts

Position = Fraction | float
DATES, DURATIONS = datetime.date | np.datetime64, datetime.timedelta | np.timedelta64
_SAMPLE = 1000  # floats that are tried first, as most that are on no grid show it at once
_FEW = 20  # values, that are placed one by one sooner than as an array
_MOST_UNITS = 10**15  # past which two decimals may read as one float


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
        if type(value) is int and not self.kind:  # which is common, and needs no fractions
            code, rest = divmod(value * 10**self.grid.decimals - self.grid.origin, self.grid.step)
            return Fraction(2 * code + 1, 2) if rest else code
        number, side = _checked_number(value), 0
        if self.kind not in (None, "bool"):
            number, side = _nearest(number, str(self.kind))
        units = _as_printed(number) * 10**self.grid.decimals
        position: Position = (units - self.grid.origin) / self.grid.step
        return position + Fraction(side, 2) if position % 1 == 0 else position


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
        flips: Array = (bits >> 8 * bits.itemsize - 1) - bits.dtype.type(1)
        flips |= sign
        flips ^= bits
        return flips.view(self.kind)

    def exact(self, code: int) -> Position:
        value = self.scalar(code)
        return Fraction(value) if math.isfinite(value) else value

    def scalar(self, code: int) -> float:
        return float(self.values(np.array([code], np.uint64))[0])

    def position(self, value: Any) -> Position:
        nearest, side = _nearest(_checked_number(value), self.kind)
        return int(self.codes(np.array([nearest]))[0]) + Fraction(side, 2)


@dataclass(frozen=True, eq=False)
class Categories:
    """Strings, dates or durations. They are sorted, unless their source declared another order."""

    labels: Array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Categories) and np.array_equal(self.labels, other.labels)

    @property
    def top(self) -> int:
        return max(len(self.labels) - 1, 0)

    @property
    def name(self) -> str:
        return {"M": "date", "m": "duration"}.get(self.labels.dtype.kind, "category")

    @cached_property
    def is_sorted(self) -> bool:
        return bool((self.labels[1:] > self.labels[:-1]).all())

    @cached_property
    def keys(self) -> Any:
        """The labels in a form that compares rightly with any others of their kind."""
        return self.labels if self.labels.dtype == object else _nanoseconds(self.labels)

    def values(self, codes: Array) -> Array:
        values: Array = self.labels[codes]
        return values

    def scalar(self, code: int) -> Any:
        return self.labels[code]

    def position(self, value: Any) -> Position:
        """NaN for an unknown label that has no place in a declared order."""
        kinds = {"category": str, "date": str | DATES, "duration": DURATIONS}
        if not isinstance(value, kinds[self.name]):
            raise TypeError(f"a column of {self.name} values cannot be compared with {value!r}")
        sought: Any = value
        if self.labels.dtype != object:
            if np.isnat(time := as_time(value)):
                raise ValueError(f"{value!r} is no {self.name}")
            (sought,) = _nanoseconds(np.array([time]))
        if not self.is_sorted:
            found = np.flatnonzero(self.keys == sought)
            return Fraction(int(found[0])) if len(found) else math.nan
        return Fraction(bisect_left(self.keys, sought) + bisect(self.keys, sought) - 1, 2)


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
            is_too_fine = grid.decimals and max(grid.highest, -grid.origin) >= _MOST_UNITS
            if values.dtype.kind == "f" and (is_too_fine or grid.bits >= 8 * values.itemsize):
                raise OffGridError
    except OffGridError:
        floats = Floats(values.dtype.name)
        return floats, floats.codes(values)
    return Numbers(grid, kind), codes


def codes_of(coding: Coding, values: Iterable[Any]) -> Array:
    """The codes of those of `values` that have one. They rise, and may repeat."""
    is_whole = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    listed = np.asarray(values).tolist() if is_whole else list(values)
    if isinstance(coding, Numbers) and len(listed) > _FEW and set(map(type, listed)) == {int}:
        grid, whole = coding.grid, np.array(listed)
        if not (coding.kind or grid.decimals) and whole.dtype.kind in "iu":
            inside = np.sort(whole[(whole >= grid.origin) & (whole <= grid.highest)])
            units = inside.astype(np.uint64) - np.uint64(grid.origin % 2**64)  # wraps, as it must
            codes, rests = np.divmod(units, np.uint64(grid.step))
            return np.asarray(codes[rests == 0])
    positions, top = map(coding.position, listed), coding.top
    return np.array(sorted({int(at) for at in positions if 0 <= at <= top and at % 1 == 0}), "u8")


def to_stored(coding: Coding) -> tuple[dict[str, Any], dict[str, Array]]:
    if isinstance(coding, Numbers):
        return {"grid": asdict(coding.grid), "type": coding.kind}, {}
    if isinstance(coding, Floats):
        return {"floats": coding.kind}, {}
    if coding.labels.dtype != object:
        return {"dates": True}, {"labels": coding.labels}
    return {}, dict(zip(("label_starts", "labels"), pack_texts(coding.labels), strict=True))


def from_stored(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Coding:
    if metadata.get("type") not in (None, "bool", "float16", "float32"):
        raise ValueError(f"unknown type {metadata['type']!r}")
    if "grid" in metadata:
        return Numbers(Grid.checked(metadata["grid"]), metadata.get("type"))
    if metadata.get("floats") in ("float16", "float32", "float64"):
        return Floats(metadata["floats"])
    if "dates" in metadata and arrays["labels"].dtype.kind in "Mm":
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


def _nearest(number: Any, kind: str) -> tuple[np.floating, int]:
    """The nearest float of this kind, and which side of it the number is on.

    A Python float is taken as that float, as NumPy takes it.
    """
    with np.errstate(over="ignore"):
        nearest = np.dtype(kind).type(_to_float(number))
    if type(number) is float and np.isfinite(nearest):
        return nearest, 0
    number = number.item() if isinstance(number, np.generic) else number
    return nearest, int(number > nearest.item()) - int(number < nearest.item())


def _nanoseconds(times: Any) -> Any:
    """Python's integers, since NumPy's wrap when it compares times of two units."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype("datetime64[D]")
    tick = np.ones(1, times.dtype.str.replace("M8", "m8")) / np.timedelta64(1, "ns")
    return times.astype(np.int64).astype(object) * int(tick[0])


def as_time(value: Any) -> Any:
    """NumPy's form of a date or a duration. A zoned time is taken in UTC."""
    if hasattr(value, "to_numpy"):  # pandas has nanoseconds, which NumPy would not look for
        return value.to_numpy()
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return (np.timedelta64 if isinstance(value, DURATIONS) else np.datetime64)(value)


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
