"""Numbers as exact integer codes, which is what bit slices hold."""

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
EXACT_IN_FLOAT = 2**53


class OffGridError(ValueError):
    pass


@dataclass(frozen=True)
class Grid:
    """Code c stands for `origin + step * c` units of 10^-decimals. Codes run from 0 to `top`."""

    origin: int
    step: int
    decimals: int
    top: int

    @classmethod
    def checked(cls, stored: dict[str, Any]) -> "Grid":
        """From facts that may be damaged."""
        least = {"origin": -(2**63), "step": 1, "decimals": 0, "top": 0}
        grid = cls(**{name: check_whole(stored[name], name, least[name]) for name in least})
        if max(grid.highest, grid.step, grid.top) >= 2**64 or grid.decimals > MAX_DECIMALS:
            raise ValueError("the grid's values do not fit 64 bits")
        return grid

    @property
    def bits(self) -> int:
        return self.top.bit_length()

    @property
    def highest(self) -> int:
        """The units that the top code stands for."""
        return self.origin + self.step * self.top

    @cached_property
    def ends(self) -> tuple[float, float]:
        return self.origin / 10**self.decimals, self.highest / 10**self.decimals

    @cached_property
    def line(self) -> tuple[float, float]:
        """The value of code 0, and what each further code adds."""
        return self.origin / 10**self.decimals, self.step / 10**self.decimals

    @property
    def landmarks(self) -> Array:
        """The few values that are enough to need this grid."""
        return self.values(np.array([0, min(self.top, 1), self.top], np.uint64))

    def values(self, codes: Array) -> Array:
        """What `codes` stand for: integers if the grid has no decimals."""
        units: Array = codes.astype(np.uint64)  # wraps, so that the whole of int64 fits
        units *= np.uint64(self.step)
        units += np.uint64(self.origin % 2**64)
        units = units.view(np.int64) if self.highest < 2**63 else units
        return units / 10.0**self.decimals if self.decimals else units


def encode(
    values: Array, name: str, *, from_zero: bool, round_to: int | None = None
) -> tuple[Grid, Array]:
    """The coarsest grid that holds `values` exactly, and their codes on it.

    With `from_zero`, whole numbers that are not negative are their own codes. Floats with more
    decimals than `round_to` are rounded; without it, floats on no decimal grid are an error.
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

    def above_origin(part: Array) -> Array:  # wraps, so that the whole of int64 fits
        return _units(part, decimals).astype(np.uint64) - np.uint64(origin % 2**64)

    for part in parts:
        if step > 1:
            units = above_origin(part)
            step = math.gcd(step, int(np.gcd.reduce(units[units // step * step != units])))
    top = (highest - origin) // max(step, 1)
    codes = np.empty(len(values), np.min_scalar_type(top))

    def fill(task: tuple[slice, Array]) -> None:
        if origin == 0 and step <= 1 and values.dtype.kind != "f":
            codes[task[0]] = task[1]
        else:
            codes[task[0]] = above_origin(task[1]) // max(step, 1)

    run_all(fill, list(zip(chunks(len(values)), parts, strict=True)))
    while decimals and origin % 10 == 0 and step % 10 == 0:  # rounding may have left zeros
        origin, step, decimals = origin // 10, step // 10, decimals - 1
    return Grid(origin, max(step, 1), decimals, top), codes


def coarsest(values: Array) -> Grid:
    return encode(values, "values", from_zero=False)[0]


def as_printed(narrow: Array, most: int = MAX_DECIMALS) -> Array:
    """Each float as the float64 with the fewest decimals that reads back: 99.9, not 99.900002."""
    wide = narrow.astype(np.float64)
    left = np.flatnonzero(np.rint(wide) != wide)
    for decimals in range(1, most + 1):
        rounded = wide[left].round(decimals)
        same = rounded.astype(narrow.dtype) == narrow[left]
        wide[left[same]], left = rounded[same], left[~same]
    return wide


def _units(values: Array, decimals: int) -> Array:
    if values.dtype.kind != "f":
        return values
    return np.rint(values.astype(np.float64, copy=False) * 10.0**decimals).astype(np.int64)


def _decimals(parts: list[Array], largest: float, name: str, round_to: int | None) -> int:
    """The fewest decimals that write every value so that it reads back."""
    if parts[0].dtype.kind != "f":
        return 0
    if math.isinf(largest):
        raise OffGridError(f"{name} must be finite, but one is infinite")
    decimals = 0
    for part in parts:
        while decimals != round_to and largest * 10**decimals <= EXACT_IN_FLOAT:
            unlike = _units(part, decimals) / 10.0**decimals != part
            if not unlike.any():
                break
            if decimals == MAX_DECIMALS:
                raise OffGridError(
                    f"{name} such as {part[unlike][0]} have too many digits: round them"
                )
            decimals += 1
    if largest * 10**decimals > EXACT_IN_FLOAT:
        raise OffGridError(
            f"{name} have too many digits to hold exactly: they reach {largest:g} "
            f"and need {decimals} decimals or more; round or rescale them"
        )
    return decimals
