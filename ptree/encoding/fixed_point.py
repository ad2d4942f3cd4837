"""Fixed-point encoding: integers and decimals as exact, small whole-number codes.

A *grid* is a set of evenly spaced decimals, such as 0.5, 1.0, ..., 5.0, and a value's code is its
index on the grid. The arithmetic is done on integers that count *units* of 10^-decimals.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all

MAX_DECIMALS = 15
EXACT_IN_FLOAT = 2**53  # a float64 holds every integer up to this


class OffGridError(ValueError):
    """Some floats have too many digits, or are infinite, so no grid holds them."""


@dataclass(frozen=True)
class Grid:
    """Code c stands for `origin + step * c` units of 10^-decimals. Codes run from 0 to `top`."""

    origin: int
    step: int
    decimals: int
    top: int

    @classmethod
    def checked(cls, stored: dict[str, Any]) -> "Grid":
        """Rebuild a grid from stored metadata, and raise if that is damaged."""
        minima = {"origin": -(2**63), "step": 1, "decimals": 0, "top": 0}
        grid = cls(**{name: check_whole(stored[name], name, minima[name]) for name in minima})
        if max(grid.highest, grid.step, grid.top) >= 2**64 or grid.decimals > MAX_DECIMALS:
            raise ValueError("the grid's values do not fit 64 bits")
        return grid

    @property
    def bits(self) -> int:
        """The number of slices that the codes need."""
        return self.top.bit_length()

    @property
    def highest(self) -> int:
        """The highest value, in units."""
        return self.origin + self.step * self.top

    @property
    def magnitude(self) -> int:
        """The largest absolute value, in units."""
        return max(self.highest, -self.origin)

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The lowest and the highest value."""
        return self.origin / 10**self.decimals, self.highest / 10**self.decimals

    @cached_property
    def intercept_and_slope(self) -> tuple[float, float]:
        """The intercept and the slope of the line that maps a code to its value."""
        return self.origin / 10**self.decimals, self.step / 10**self.decimals

    @property
    def landmarks(self) -> Array:
        """The first, second and last values. Any grid that holds them holds all the others."""
        return self.values(np.array([0, min(self.top, 1), self.top], np.uint64))

    def values(self, codes: Array) -> Array:
        """Return the values that `codes` stand for, as integers if the grid has no decimals."""
        # Unsigned arithmetic wraps around, so it is right for the whole range of int64 too.
        units: Array = codes.astype(np.uint64)
        units *= np.uint64(self.step)
        units += np.uint64(self.origin % 2**64)
        units = units.view(np.int64) if self.highest < 2**63 else units
        return units / 10.0**self.decimals if self.decimals else units


def encode(
    values: Array, name: str, *, from_zero: bool, round_to: int | None = None
) -> tuple[Grid, Array]:
    """Return the coarsest grid that holds `values` exactly, and their codes on it.

    With `from_zero`, the grid starts at or below 0 and its step divides 1, so integers are their
    own codes if none is negative. Floats with more decimals than `round_to` are rounded. Without
    `round_to`, floats that lie on no grid raise OffGridError, whose message calls them `name`.
    """
    if values.size == 0:
        return Grid(0, 1, 0, 0), np.empty(0, np.uint8)
    parts = [values[chunk] for chunk in chunks(len(values))]
    if values.dtype in (np.float16, np.float32):
        parts = run_all(as_printed, parts)
    ends = np.array(run_all(lambda part: (part.min(), part.max()), parts))
    decimals = _decimals(parts, float(np.abs(ends).max()), name, round_to)

    lowest, highest = (int(end) for end in _units(np.array([ends.min(), ends.max()]), decimals))
    origin = min(lowest, 0) if from_zero else lowest
    step = math.gcd(highest - origin, lowest - origin, 10**decimals if from_zero else 0)

    def above_origin(part: Array) -> Array:  # unsigned, because the difference may exceed int64
        return _units(part, decimals).astype(np.uint64) - np.uint64(origin % 2**64)

    for part in parts:
        if step > 1:
            units = above_origin(part)
            off_step = units[units // step * step != units]
            step = math.gcd(step, int(np.gcd.reduce(off_step)))
    top = (highest - origin) // max(step, 1)
    codes = np.empty(len(values), np.min_scalar_type(top))

    def fill(task: tuple[slice, Array]) -> None:
        chunk, part = task
        if origin == 0 and step <= 1 and values.dtype.kind != "f":
            codes[chunk] = part
        else:
            codes[chunk] = above_origin(part) // max(step, 1)

    run_all(fill, list(zip(chunks(len(values)), parts, strict=True)))
    while decimals and origin % 10 == 0 and step % 10 == 0:  # rounding may have left trailing zeros
        origin, step, decimals = origin // 10, step // 10, decimals - 1
    return Grid(origin, max(step, 1), decimals, top), codes


def coarsest_grid(values: Array) -> Grid:
    """Return the coarsest grid that holds `values` exactly."""
    return encode(values, "values", from_zero=False)[0]


def as_printed(narrow: Array, max_decimals: int = MAX_DECIMALS) -> Array:
    """Widen floats to the float64 of the decimals that they print as: 99.9, not 99.900002.

    That is the decimal with the fewest digits that converts back to the same narrow float.
    """
    wide = narrow.astype(np.float64)
    unsettled = np.flatnonzero(np.rint(wide) != wide)
    for decimals in range(1, max_decimals + 1):
        rounded = wide[unsettled].round(decimals)
        reads_back = rounded.astype(narrow.dtype) == narrow[unsettled]
        wide[unsettled[reads_back]] = rounded[reads_back]
        unsettled = unsettled[~reads_back]
    return wide


def _units(values: Array, decimals: int) -> Array:
    if values.dtype.kind != "f":
        return values
    return np.rint(values.astype(np.float64, copy=False) * 10.0**decimals).astype(np.int64)


def _decimals(parts: list[Array], largest: float, name: str, round_to: int | None) -> int:
    """Return the fewest decimal places with which every value converts back to the same float."""
    if parts[0].dtype.kind != "f":
        return 0
    if math.isinf(largest):
        raise OffGridError(f"{name} must be finite, but one is infinite")
    decimals = 0
    for part in parts:
        while decimals != round_to and largest * 10**decimals <= EXACT_IN_FLOAT:
            is_inexact = _units(part, decimals) / 10.0**decimals != part
            if not is_inexact.any():
                break
            if decimals == MAX_DECIMALS:
                raise OffGridError(
                    f"{name} such as {part[is_inexact][0]} have too many digits: round them"
                )
            decimals += 1
    if largest * 10**decimals > EXACT_IN_FLOAT:
        raise OffGridError(
            f"{name} have too many digits to hold exactly: they reach {largest:g} "
            f"and need {decimals} decimals or more; round or rescale them"
        )
    return decimals
