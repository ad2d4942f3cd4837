"""Similarities: how each centres the ratings, and which formula it applies to their pair sums."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ptree import ColumnSet, PairSums
from ptree.arrays import Array
from ptree.grid import Grid
from ptree_cf._similarity import Measure
from ptree_cf.effects import Averages

SIMILARITIES = (
    "cosine",
    "pearson",
    "adjusted_cosine",
    "combined",
    "baseline",
    "svd",
    "cooccurrence",
)
CORRECTIONS = (None, "log", "agreement", "shrink")

Function = Callable[[Array, Array, Array, Array, Array, Array], ArrayLike]

_UNSHIFTED = ("pearson", "svd", "cooccurrence")  # adding to every rating changes none of these
_LONG_TAIL_SUPPORT = 0.02
_FEWEST_UNITS = 1024  # from the lowest rating to the highest, once offsets are rounded


class Similarity:
    """The similarity of any two of `columns`, by `name` or a user's function, with a correction.

    "svd" needs the columns' `factors`, by rank.
    """

    def __init__(
        self,
        columns: ColumnSet,
        averages: Averages,
        name: str | Function,
        correction: str | None,
        factors: Array | None = None,
    ) -> None:
        scale, by_user, by_item = _centering(name, columns, averages)
        self.columns, self._correction = columns, correction
        self.sums = PairSums(columns, scale=scale, row_offsets=by_user, column_offsets=by_item)
        self.is_symmetric = not callable(name)
        grid, order = columns.grid, columns.order
        if callable(name):
            formula: str | Callable[[Array], Array] = partial(_call, name, 10.0**grid.decimals)
        else:
            formula = name if name in _UNSHIFTED else "cosine"
        spread = scale * grid.step * grid.top
        if correction == "agreement" and (callable(name) or name == "cosine"):
            _check_differences(columns)
        counts, offsets = columns.counts[order], by_item[order]
        self.measure = Measure(formula, correction, counts, offsets, spread, factors)

    def favors_rare_items(self, threads: int | None) -> bool:
        """Whether the nearest tend to be rare items. Meeting the nearest first saves work.

        They do in a long tail, where one shared user counts most between two rare items, unless
        a correction discounts it.
        """
        typical_support = np.median(self.columns.reach(threads)) ** 2
        return self._correction is None and bool(typical_support < _LONG_TAIL_SUPPORT)

    def of(self, i: int, j: int) -> float:
        """One pair of columns, from root counts."""
        ranks = self.columns.ranks
        return self.measure.of(self.sums.of(i, j), ranks[i], ranks[j])


class _Centering(NamedTuple):
    scale: int
    by_user: Array | None
    by_item: Array


def _centering(name: str | Function, columns: ColumnSet, averages: Averages) -> _Centering:
    """Offsets are whole numbers of a small unit, so that centred sums are exact too."""
    nothing: Array = np.zeros(len(columns), np.int64)
    if name in _UNSHIFTED:  # and small sums cancel less
        return _Centering(1, None, nothing + columns.grid.origin)
    if name == "adjusted_cosine":
        by_user, by_item = averages.user_means, nothing
    elif name == "combined":
        by_user, by_item = averages.user_means, averages.item_means - averages.mean
    elif name == "baseline":
        by_user, by_item = averages.biases[0], averages.mean + averages.biases[1]
    else:
        return _Centering(1, None, nothing)
    scale = _halvings(columns.grid)
    return _Centering(scale, *(np.rint(scale * by).astype(np.int64) for by in (by_user, by_item)))


def _check_differences(columns: ColumnSet) -> None:
    """Σ(x - y)² from uncentred sums cancels, once they are too large for float64 to hold."""
    grid = columns.grid
    largest, spread = max(-grid.origin, grid.highest), grid.step * grid.top
    if largest > 100 * spread and 2 * int(columns.counts.max()) * largest**2 >= 2**53:
        raise ValueError(
            "these ratings lie too far from 0, for their spread, to correct this similarity by "
            "agreement: subtract the lowest rating from them"
        )


def _halvings(grid: Grid) -> int:
    scale = 1
    while 0 < scale * grid.step * grid.top < _FEWEST_UNITS:
        scale *= 2
    return scale


def _call(function: Function, units: float, sums: Array) -> Array:
    """A user's function on the pairs that have co-raters, with sums in the ratings' own terms."""
    shared = sums[0] > 0
    similarities = np.zeros(len(shared))
    if shared.any():
        n, x, y, xx, yy, xy = sums if shared.all() else sums.compress(shared, axis=1)
        with np.errstate(all="ignore"):  # what is undefined becomes 0
            result = np.asarray(
                function(n, x / units, y / units, xx / units**2, yy / units**2, xy / units**2)
            )
        if result.shape != n.shape or result.dtype.kind not in "biuf":
            raise ValueError(
                "a similarity function must return a number for each pair: "
                f"given {len(n)} pairs, it returned {result.dtype} of shape {result.shape}"
            )
        similarities[shared] = result
    return similarities
