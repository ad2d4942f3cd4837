"""Codings, which say what a column's codes stand for. Each keeps the order of its values.

The three codings share these members:

- `top` is the highest code, and `name` is the type of the values as messages call it.
- `values(codes)` decodes an array of codes, and `scalar(code)` decodes one.
- `position(value)` is the value's code, or a number between two codes if it has none.

The two codings of numbers also have `exact(code)`, which decodes to a fraction.
"""

import datetime
import math
import numbers
import re
import struct
import sys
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
# NumPy would take 20240907, or the 24 of 24-09-07, for a year.
_NOT_ISO = re.compile(r"\s*(?!\d{4}(-|$))\d")
_ISO_DATE = re.compile(r"(19|20)\d\d-(0[1-9]|1[0-2])($|-[0-3]\d($|[ T]))")
# Three numbers, or a month's name in any language and a year.
_OTHER_DATE = re.compile(
    r"\d+([-/.])\d\d?\1\d|(\w{3},? )?(\d\d?\W+)?[^\W\d]{3,9}\W+(\d\d?\W+)?(19|20)?\d\d\b"
)
_SAMPLE_SIZE = 1000  # floats that lie on no grid nearly always show it in a sample this small
_MAX_SCALAR_LOOKUPS = 20  # up to this many values are quicker to look up one by one than by NumPy
# One value is converted several times quicker by `struct` than as an array.
_FLOAT_LAYOUTS = {
    "float16": struct.Struct(">e"),
    "float32": struct.Struct(">f"),
    "float64": struct.Struct(">d"),
}
MAX_UNITS = 10**15  # with more digits than this, two decimals may convert to the same float


@dataclass(frozen=True)
class Numbers:
    """Integers or decimals on a fixed-point grid.

    `kind` is the NumPy type that they came from, if that is bool, float16 or float32.
    """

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
        if self.kind == "bool" or (self.kind and self.grid.decimals):
            return values.astype(self.kind)
        return values

    def exact(self, code: int) -> Fraction:
        return Fraction(self.grid.origin + self.grid.step * code, 10**self.grid.decimals)

    def scalar(self, code: int) -> Any:
        units = self.grid.origin + self.grid.step * int(code)
        if self.kind == "bool":
            return bool(units)
        return units / 10**self.grid.decimals if self.grid.decimals else units

    def position(self, value: Any) -> Position:
        if type(value) is int and not self.kind:  # a quick path for the commonest case
            code, remainder = divmod(
                value * 10**self.grid.decimals - self.grid.origin, self.grid.step
            )
            return Fraction(2 * code + 1, 2) if remainder else code
        number, side = _checked_number(value), 0
        if self.kind not in (None, "bool"):
            number, side = _nearest(number, str(self.kind))
        units = printed_decimal(number) * 10**self.grid.decimals
        position: Position = (units - self.grid.origin) / self.grid.step
        # A number that was rounded onto a code lies just to one side of that code.
        return position + Fraction(side, 2) if position % 1 == 0 else position


@dataclass(frozen=True)
class Floats:
    """Floats of the NumPy type `kind` that lie on no grid.

    A code is the float's bits, transformed so that integer order equals numeric order: the sign bit
    is flipped, and so are all the other bits of a negative float.
    """

    kind: str
    name = "float"

    @cached_property
    def top(self) -> int:
        return int(2 ** (8 * np.dtype(self.kind).itemsize) - 1)

    def codes(self, values: Array) -> Array:
        bits = (values + values.dtype.type(0)).view(np.min_scalar_type(self.top))  # -0 becomes 0
        sign = bits.dtype.type(self.top // 2 + 1)
        codes: Array = -(bits >> (8 * bits.itemsize - 1))  # all ones for a negative float
        codes |= sign
        codes ^= bits
        return codes

    def values(self, codes: Array) -> Array:
        bits = codes.astype(np.min_scalar_type(self.top), copy=False)
        sign = bits.dtype.type(self.top // 2 + 1)
        # All ones for the code of a negative float, whose top bit is 0, and otherwise zero.
        flips: Array = (bits >> (8 * bits.itemsize - 1)) - bits.dtype.type(1)
        flips |= sign
        flips ^= bits
        return flips.view(self.kind)

    def exact(self, code: int) -> Position:
        value = self.scalar(code)
        return Fraction(value) if math.isfinite(value) else value

    def scalar(self, code: int) -> float:
        code, sign = int(code), self.top // 2 + 1
        bits = code ^ (sign if code & sign else self.top)
        layout = _FLOAT_LAYOUTS[self.kind]
        return float(layout.unpack(bits.to_bytes(layout.size))[0])

    def position(self, value: Any) -> Position:
        nearest, side = _checked_number(value), 0
        if type(nearest) is not float or self.kind != "float64":
            nearest, side = _nearest(nearest, self.kind)
        sign = self.top // 2 + 1
        bits = int.from_bytes(_FLOAT_LAYOUTS[self.kind].pack(float(nearest) + 0))  # -0 becomes 0
        code = bits ^ (self.top if bits & sign else sign)
        return Fraction(2 * code + side, 2) if side else code


@dataclass(frozen=True, eq=False)
class Categories:
    """Strings, dates or durations. Code c stands for `labels[c]`.

    The labels are sorted ascending, unless their source declared another order.
    """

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
        """The labels in a form that compares correctly with other labels, whatever their unit."""
        return self.labels if self.labels.dtype == object else _nanoseconds(self.labels)

    def values(self, codes: Array) -> Array:
        values: Array = self.labels[codes]
        return values

    def scalar(self, code: int) -> Any:
        return self.labels[code]

    def position(self, value: Any) -> Position:
        """Return NaN for an unknown label if the order is declared, since it has no position."""
        kinds = {"category": str, "date": str | DATES, "duration": DURATIONS}
        if not isinstance(value, kinds[self.name]):
            raise TypeError(f"a column of {self.name} values cannot be compared with {value!r}")
        key: Any = value
        if self.labels.dtype != object:
            if np.isnat(time := as_time(value)):
                raise ValueError(f"{value!r} is no {self.name}")
            (key,) = _nanoseconds(np.array([time]))
        if not self.is_sorted:
            found = np.flatnonzero(self.keys == key)
            return Fraction(int(found[0])) if len(found) else math.nan
        return Fraction(bisect_left(self.keys, key) + bisect(self.keys, key) - 1, 2)

    def period(self, value: Any) -> tuple[int, int] | None:
        """Return the first and the last code in the period of a partial date, or else None.

        A year, a month or a day is a period, and so is text that stops at the hour or the minute.
        If no label is in it, the last code is one below the first.
        """
        if self.name == "date" and isinstance(value, str | DATES):
            start = as_time(value)
            unit, _ = np.datetime_data(start.dtype)
            if unit not in ("Y", "M", "D") and not (isinstance(value, str) and unit in ("h", "m")):
                return None
            end = start + np.ones((), f"m8[{unit}]")
        elif self.name == "category" and self._is_date_among_dates(value):
            start, end = value, value + chr(sys.maxunicode)
        else:
            return None
        return math.ceil(self.position(start)), math.ceil(self.position(end)) - 1

    def _is_date_among_dates(self, value: Any) -> bool:
        """Tell whether `value` is a date that is not a label, and the labels are dates as text.

        Only ISO dates sort rightly as text. `9/7/24` comes after `2025-01-01`, so it is refused.
        """
        if not (isinstance(value, str) and _ISO_DATE.match(value) and len(self.labels)):
            return False
        label = self.labels[len(self.labels) // 2]
        if not self.is_sorted or self.position(value) % 1 == 0:
            return False
        if _OTHER_DATE.match(label) and not _ISO_DATE.match(label):
            raise TypeError(
                f"a column of text such as {label!r} cannot be compared with the date {value!r}: "
                "convert it to dates, or read its file with date_order="
            )
        return bool(_ISO_DATE.match(label))


Coding = Numbers | Floats | Categories


def encode_numbers(values: Array) -> tuple[Numbers | Floats, Array]:
    """Choose a coding for an array of numbers, none of them missing, and return it with the codes.

    Numbers go on a grid if they can. Floats are coded by their bits if they lie on no grid, or if
    the grid would need as many slices as they have bits.
    """
    kind = values.dtype.name if values.dtype in (np.bool, np.float16, np.float32) else None
    if values.dtype.kind == "f" and values.itemsize > 8:
        values = values.astype(np.float64)
    try:
        if values.dtype.kind == "f" and len(values) > _SAMPLE_SIZE:
            _encode_on_grid(values[:_SAMPLE_SIZE])
        grid, codes = _encode_on_grid(values)
    except OffGridError:
        floats = Floats(values.dtype.name)
        return floats, floats.codes(values)
    return Numbers(grid, kind), codes


def _encode_on_grid(values: Array) -> tuple[Grid, Array]:
    """Like `encode`, but raise OffGridError too if floats are better stored as `Floats`."""
    grid, codes = encode(values, "values", from_zero=True)
    is_too_fine = grid.decimals and grid.magnitude >= MAX_UNITS
    if values.dtype.kind == "f" and (is_too_fine or grid.bits >= 8 * values.itemsize):
        raise OffGridError
    return grid, codes


def codes_of(coding: Coding, values: Iterable[Any]) -> Array:
    """Return the codes of the `values` that have one, sorted ascending. Codes may repeat."""
    is_whole = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    listed = np.asarray(values).tolist() if is_whole else list(values)
    if (
        isinstance(coding, Numbers)
        and len(listed) > _MAX_SCALAR_LOOKUPS
        and set(map(type, listed)) == {int}
    ):
        grid, whole = coding.grid, np.array(listed)
        if not (coding.kind or grid.decimals) and whole.dtype.kind in "iu":
            inside = np.sort(whole[(whole >= grid.origin) & (whole <= grid.highest)])
            # Unsigned arithmetic wraps around, which makes this right for a negative origin too.
            units = inside.astype(np.uint64) - np.uint64(grid.origin % 2**64)
            codes, remainders = np.divmod(units, np.uint64(grid.step))
            return np.asarray(codes[remainders == 0])
    found: set[int] = set()
    periods = set()  # a period may have many codes, so one that is repeated is listed once
    top = coding.top
    for value in listed:
        if isinstance(coding, Categories) and (period := coding.period(value)):
            periods.add(period)
        elif 0 <= (position := coding.position(value)) <= top and position % 1 == 0:
            found.add(int(position))
    found.update(*(range(first, last + 1) for first, last in periods))
    return np.array(sorted(found), np.uint64)


def to_stored(coding: Coding) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the metadata and the arrays that describe a coding in a file."""
    if isinstance(coding, Numbers):
        return {"grid": asdict(coding.grid), "type": coding.kind}, {}
    if isinstance(coding, Floats):
        return {"floats": coding.kind}, {}
    if coding.labels.dtype != object:
        return {"dates": True}, {"labels": coding.labels}
    indptr, text = pack_texts(coding.labels)
    return {}, {"label_starts": indptr, "labels": text}


def from_stored(metadata: Mapping[str, Any], arrays: Mapping[str, Array]) -> Coding:
    """Rebuild a coding from the result of `to_stored`, and raise if that is damaged."""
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
    """Return the nearest float of this kind, and -1, 0 or 1 as `number` is below, at or above it.

    A Python float counts as equal to its nearest float, as it does in NumPy's comparisons.
    """
    with np.errstate(over="ignore"):
        nearest = np.dtype(kind).type(_to_float(number))
    if type(number) is float and np.isfinite(nearest):
        return nearest, 0
    number = number.item() if isinstance(number, np.generic) else number
    return nearest, int(number > nearest.item()) - int(number < nearest.item())


def _nanoseconds(times: Any) -> Any:
    """Return times as Python integers, because NumPy can overflow when it compares two units."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype("datetime64[D]")
    tick = np.ones(1, times.dtype.str.replace("M8", "m8")) / np.timedelta64(1, "ns")
    return times.astype(np.int64).astype(object) * int(tick[0])


def as_time(value: Any) -> Any:
    """Convert a date or a duration to NumPy's type. A time with a zone is converted to UTC."""
    if hasattr(value, "to_numpy"):  # NumPy's own conversion would drop pandas' nanoseconds
        return value.to_numpy()
    if isinstance(value, str) and _NOT_ISO.match(value):
        raise ValueError(f"{value!r} is no ISO date, such as '2024-09' or '2024-09-07 13:05'")
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return (np.timedelta64 if isinstance(value, DURATIONS) else np.datetime64)(value)


def printed_decimal(number: Any) -> Position:
    """Return the exact decimal that a number prints as, so that `column == 0.1` finds 0.1."""
    if not isinstance(number, int) and math.isinf(number):
        return float(number)
    is_whole_float = isinstance(number, float | np.floating) and number.is_integer()
    return Fraction(float(number) if is_whole_float else str(number))


def _to_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
