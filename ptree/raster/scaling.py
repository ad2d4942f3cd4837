"""A band's scale and offset, which turn its stored numbers into physical values."""

from __future__ import annotations

from decimal import Decimal
from typing import NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.encoding.fixed_point import MAX_DECIMALS, Grid

_MAX_UNITS = 10**15  # With more digits than this, two decimals may convert to the same float.


class Scaling(NamedTuple):
    """A stored number x stands for `x * scale + offset`. The default changes nothing."""

    scale: float = 1.0
    offset: float = 0.0

    def of_grid(self, stored: Grid) -> Grid | None:
        """Return the exact values of a grid of stored integers, or None if no grid holds them.

        The codes stay the same, so a scaled band needs no more slices than its stored numbers.
        """
        scale, offset = map(_as_written, self)
        if stored.decimals or not (scale.is_finite() and offset.is_finite() and scale > 0):
            return None
        decimals = max(0, *(-int(term.normalize().as_tuple().exponent) for term in (scale, offset)))
        step, shift = int(scale.scaleb(decimals)), int(offset.scaleb(decimals))
        grid = Grid(stored.origin * step + shift, stored.step * step, decimals, stored.top)
        is_exact = decimals <= MAX_DECIMALS and max(grid.magnitude, grid.step) < _MAX_UNITS
        return grid if is_exact else None

    def apply(self, stored: Array) -> Array:
        """Return the physical values of an array of stored numbers, as a column would give them."""
        if self == Scaling() or not stored.size:
            return stored
        if stored.dtype.kind in "iu":
            lowest = int(stored.min())
            if grid := self.of_grid(Grid(lowest, 1, 0, int(stored.max()) - lowest)):
                return grid.values(stored.astype(np.uint64) - np.uint64(lowest % 2**64))
        scale, offset = (float(_as_written(term)) for term in self)
        return stored.astype(np.float64) * scale + offset


def _as_written(number: float) -> Decimal:
    """Return the decimal that was meant, even if the file kept it as a float32, as netCDF does."""
    with np.errstate(over="ignore"):
        narrow = np.float32(number)
    is_widened = float(narrow) == number and len(Decimal(repr(number)).as_tuple().digits) > 14
    return Decimal(str(narrow if is_widened else number))
