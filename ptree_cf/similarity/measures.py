"""Similarities: how each centres the ratings, and which formula it applies to their pair sums."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree.encoding.fixed_point import Grid
from ptree.pairwise.sharded import pair_sums
from ptree_cf.data.biases import BiasEstimator
from ptree_cf.data.user_rows import UserRows
from ptree_cf.factorization.factors import Factors
from ptree_cf.similarity._measures import Measure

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
    """The similarity of any two of `columns`, by `name` or a user's function, with a correction."""

    def __init__(
        self,
        columns: ColumnSet,
        estimator: BiasEstimator,
        name: str | Function,
        correction: str | None,
        factors: Factors | None = None,
    ) -> None:
        self.columns, self._estimator, self._factors = columns, estimator, factors
        self._name, self._correction, self.is_symmetric = name, correction, not callable(name)
        self._centering = scale, by_user, by_item = _centering(name, columns, estimator)
        self.sums = pair_sums(columns, scale=scale, row_offsets=by_user, column_offsets=by_item)
        if correction == "agreement" and (callable(name) or name == "cosine"):
            _check_differences(columns)
        self._counts, self._offsets = (
            columns.counts[columns.by_popularity],
            by_item[columns.by_popularity],
        )
        rows = None if factors is None else factors.items[: len(columns)]
        self.measure = self._measure(self._counts, self._offsets, rows)

    def _measure(self, counts: Array, offsets: Array, factors: Array | None) -> Measure:
        name, grid = self._name, self.columns.grid
        if callable(name):
            formula: str | Callable[[Array], Array] = partial(_call, name, 10.0**grid.decimals)
        else:
            formula = name if name in _UNSHIFTED else "cosine"
        spread = self._centering.scale * grid.step * grid.top
        return Measure(formula, self._correction, counts, offsets, spread, factors)

    def favors_rare_items(self, threads: int | None) -> bool:
        """Whether the nearest tend to be rare items. Meeting the nearest first saves work.

        They do in a long tail, where one shared user counts most between two rare items, unless
        a correction discounts it.
        """
        typical_support = np.median(self.columns.expected_overlap(threads)) ** 2
        return self._correction is None and bool(typical_support < _LONG_TAIL_SUPPORT)

    def of(self, i: int, j: int) -> float:
        """One pair of columns, from root counts."""
        ranks, sums = self.columns.popularity_index, np.array(self.sums.of(i, j), float)
        return float(self.measure.of(sums[:, None], ranks[i], ranks[[j]])[0])

    def without_sums(self, item: int) -> Array | None:
        """An item's similarity to each of the others, if factors alone give it."""
        if self._name != "svd" or self._correction is not None:
            return None
        ranks = self.columns.popularity_index
        row: Array = self.measure.of(1, ranks[item], ranks)
        row[item] = 0
        return row

    def to_outsider(self, users: Array, ratings: Array, threads: int | None) -> tuple[Array, Array]:
        """By rank: the similarity and co-support of a new item that `users` gave `ratings`."""
        columns, count, (scale, by_user, _) = self.columns, len(self.columns), self._centering
        units = scale * 10.0**columns.grid.decimals
        offset = columns.grid.origin if self._name in _UNSHIFTED else 0
        if self._name in ("combined", "baseline"):
            kind = "item" if self._name == "combined" else "baseline"
            mean, _, (own,) = self._estimator.of_new_item(kind, users, ratings)
            offset = round(units * (own + mean * (kind == "baseline")))
        owners, ranks, theirs = UserRows.of(columns, threads).of_users(users)
        shifts = np.zeros(len(users)) if by_user is None else by_user[users]
        x = ((units * ratings).round(6) - shifts - offset)[owners]
        y = np.rint(units * theirs) - shifts[owners] - self._offsets[ranks]
        sums = np.array([np.bincount(ranks, v, count) for v in (None, x, y, x * x, y * y, x * y)])

        rows, factors = None, self._factors
        if factors is not None:
            own, _ = factors.fold_in(factors.users[users], factors.user_biases[users], ratings)
            rows = np.vstack([factors.items, own])
        measure = self._measure(
            np.append(self._counts, len(users)), np.append(self._offsets, offset), rows
        )
        return measure.of(sums, count, np.arange(count, dtype=np.int32)), sums[0].astype(np.int32)


class _Centering(NamedTuple):
    scale: int
    by_user: Array | None
    by_item: Array


def _centering(name: str | Function, columns: ColumnSet, estimator: BiasEstimator) -> _Centering:
    """Offsets are whole numbers of a small unit, so that centred sums are exact too."""
    nothing: Array = np.zeros(len(columns), np.int64)
    if name in _UNSHIFTED:  # and small sums cancel less
        return _Centering(1, None, nothing + columns.grid.origin)
    if name == "adjusted_cosine":
        by_user, by_item = estimator.user_means, nothing
    elif name == "combined":
        by_user, by_item = estimator.user_means, estimator.item_means - estimator.mean
    elif name == "baseline":
        by_user, by_item = estimator.biases[0], estimator.mean + estimator.biases[1]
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
