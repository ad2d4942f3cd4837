"""The similarity measures: how each centres the ratings, and the formula that it then applies.

Every formula is a function of a pair's six sums over its co-raters: n, Σx, Σy, Σx², Σy² and Σxy.
docs/methods.md lists them.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ptree import ColumnSet, PairSums
from ptree._util.arrays import Array
from ptree.encoding.fixed_point import EXACT_IN_FLOAT, Grid
from ptree.reducer import SUMS
from ptree_cf.data.biases import BiasEstimator
from ptree_cf.data.user_rows import UserRows
from ptree_cf.factorization.bayesian.sampler import GibbsSettings, sample_factors
from ptree_cf.factorization.factors import Factors
from ptree_cf.factorization.sgd import SGDSettings, factorize
from ptree_cf.similarity._factor_search import FactorSearch
from ptree_cf.similarity._measures import SimilarityFormula

SIMILARITIES = (
    "cosine",
    "pearson",
    "adjusted_cosine",
    "combined",
    "baseline",
    "svd",
    "bayesian_svd",
    "cooccurrence",
)
FACTOR_SIMILARITIES = ("svd", "bayesian_svd")  # These are cosines of the factors of a model.
CORRECTIONS = (None, "log", "agreement", "shrink")
COOCCURRENCE_DAMPING = 20.0  # It keeps two rare items from looking alike by chance.

# A custom similarity. It takes arrays of the six sums, and returns a number for each pair.
SimilarityFunction = Callable[[Array, Array, Array, Array, Array, Array], ArrayLike]

# Adding a constant to every rating changes none of these. Every other measure is a cosine.
_SHIFT_INVARIANT = ("pearson", *FACTOR_SIMILARITIES, "cooccurrence")
_LONG_TAIL_SUPPORT = 0.02  # a typical pair's expected co-support is below this in a long tail
_MIN_RANGE_UNITS = 1024  # offsets are rounded to a unit that cuts the rating scale this finely


def factors_for(
    name: str | SimilarityFunction, columns: ColumnSet, threads: int | None
) -> Factors | None:
    """Train the model whose factors a measure compares, if it is one of `FACTOR_SIMILARITIES`."""
    if name == "bayesian_svd":
        factors, _ = sample_factors(columns, GibbsSettings(), threads)
        return factors.centered(columns.counts[columns.by_popularity])
    return factorize(columns, SGDSettings(), threads) if name == "svd" else None


class NewRow(NamedTuple):
    """A new item's pairs, by ascending popularity index. With any other item, both are 0."""

    pop_indices: Array
    similarities: Array
    supports: Array


class Similarity:
    """A similarity measure with a correction, applied to one set of ratings.

    Args:
        columns: The ratings, with a column for each item.
        estimator: Gives the means and biases that the ratings are centred on.
        name: One of `SIMILARITIES`, or a custom function.
        correction: One of `CORRECTIONS`.
        factors: The trained model that one of `FACTOR_SIMILARITIES` needs.
        damping: What the measure "cooccurrence" adds to its denominator.

    Attributes:
        sums: The engine's pair sums of the centred ratings.
        formula: The formula that turns those sums into similarities.
        is_symmetric: Whether the order of two items is known not to matter.
        ignores_values: Whether the measure asks only who rated what.
    """

    def __init__(
        self,
        columns: ColumnSet,
        estimator: BiasEstimator,
        name: str | SimilarityFunction,
        correction: str | None,
        factors: Factors | None = None,
        damping: float = COOCCURRENCE_DAMPING,
    ) -> None:
        self.columns, self._estimator, self._factors = columns, estimator, factors
        self._name, self._correction, self._damping = name, correction, damping
        self.is_symmetric = not callable(name)
        self.ignores_values = name == "cooccurrence"
        self._centering = _centering(name, columns, estimator)
        scale, by_user, by_item = self._centering
        self.sums = PairSums(columns, scale=scale, row_offsets=by_user, column_offsets=by_item)
        if correction == "agreement" and (callable(name) or name == "cosine"):
            _check_agreement_is_accurate(columns)
        self._counts = columns.counts[columns.by_popularity]
        self._offsets = by_item[columns.by_popularity]
        item_factors = None if factors is None else factors.items[: len(columns)]
        self.formula = self._make_formula(self._counts, self._offsets, item_factors)

    def _make_formula(
        self, counts: Array, offsets: Array, factors: Array | None
    ) -> SimilarityFormula:
        name, grid = self._name, self.columns.grid
        measure: str | Callable[[Array], Array]
        if callable(name):
            measure = partial(_call_custom, name, 10.0**grid.decimals)
        elif name in FACTOR_SIMILARITIES:
            measure = "svd"
        else:
            measure = name if name in _SHIFT_INVARIANT else "cosine"
        rating_range = self._centering.scale * grid.step * grid.top
        return SimilarityFormula(
            measure, self._correction, counts, offsets, rating_range, self._damping, factors
        )

    def favors_rare_items(self, threads: int | None) -> bool:
        """Whether the nearest neighbours tend to be rare items.

        They do in a long tail, where one shared user counts most between two rare items, unless a
        correction discounts it. A top-k search does less work if it meets the nearest items first.
        """
        typical_support = np.median(self.columns.expected_overlap(threads)) ** 2
        return self._correction is None and bool(typical_support < _LONG_TAIL_SUPPORT)

    def of(self, i: int, j: int) -> float:
        """Compute the similarity of two items, without a pass over the others."""
        pop_indices = self.columns.popularity_index
        sums = np.array(self.sums.of(i, j), float)
        return float(self.formula.of(sums[:, None], pop_indices[i], pop_indices[[j]])[0])

    @cached_property
    def factor_search(self) -> FactorSearch | None:
        """What finds the nearest items from their factors, or None if that needs pair sums."""
        if self._factors is None or self._correction is not None:
            return None
        columns = self.columns
        factors = self._factors.items[: len(columns)]
        return FactorSearch(
            factors, columns.forest, columns.by_popularity, columns.popularity_index
        )

    def fold_in(self, users: Array, ratings: Array, threads: int | None) -> NewRow:
        """Compare every item with a new item, to which `users` gave `ratings`."""
        columns, count = self.columns, len(self.columns)
        scale, by_user, _ = self._centering
        units = scale * 10.0**columns.grid.decimals  # in one point of the rating scale
        offset = columns.grid.origin if self._name in _SHIFT_INVARIANT else 0
        if self._name in ("combined", "baseline"):
            kind = "item" if self._name == "combined" else "baseline"
            mean, _, (bias,) = self._estimator.of_new_item(kind, users, ratings)
            offset = round(units * (bias + mean if kind == "baseline" else bias))

        # Each rating y that one of `users` gave an old item pairs with their rating x of the new.
        raters, pop_indices, old_ratings = UserRows.of(columns, threads).of_users(users)
        is_partner = np.full(count, not self.formula.min_count)
        is_partner[pop_indices] = True
        partners, places = np.flatnonzero(is_partner), np.empty(count, np.intp)
        places[partners] = np.arange(len(partners))
        terms: list[Array | None] = [None]
        if self.formula.n_sums > 1:
            user_offsets = np.zeros(len(users)) if by_user is None else by_user[users]
            x = ((units * ratings).round(6) - user_offsets - offset)[raters]
            y = np.rint(units * old_ratings) - user_offsets[raters] - self._offsets[pop_indices]
            terms += x, y, x * x, y * y, x * y
        sums, places = np.zeros((SUMS, len(partners))), places[pop_indices]
        sums[: len(terms)] = [np.bincount(places, term, len(partners)) for term in terms]

        # This formula knows only the partners, and after them the new item.
        item_factors = None
        if (factors := self._factors) is not None:
            row, _ = factors.fold_in(factors.users[users], factors.user_biases[users], ratings)
            item_factors = np.vstack([factors.items[partners], row])
        counts, offsets = self._counts[partners], self._offsets[partners]
        formula = self._make_formula(
            np.append(counts, len(users)), np.append(offsets, offset), item_factors
        )
        similarities = formula.of(sums, len(partners), np.arange(len(partners), dtype=np.int32))
        return NewRow(partners, similarities, sums[0].astype(np.int32))


class _Centering(NamedTuple):
    """A centred rating is `scale * rating - by_user[user] - by_item[item]`.

    The rating is counted in units of its last decimal place. The offsets are whole numbers, so
    centred sums are exact too.
    """

    scale: int
    by_user: Array | None
    by_item: Array


def _centering(
    name: str | SimilarityFunction, columns: ColumnSet, estimator: BiasEstimator
) -> _Centering:
    zeros: Array = np.zeros(len(columns), np.int64)
    if name in _SHIFT_INVARIANT:
        # Subtracting the lowest rating keeps the sums small, so less precision is lost to them.
        return _Centering(1, None, zeros + columns.grid.origin)
    if name == "adjusted_cosine":
        by_user, by_item = estimator.user_means, zeros
    elif name == "combined":
        by_user, by_item = estimator.user_means, estimator.item_means - estimator.mean
    elif name == "baseline":
        by_user, by_item = estimator.biases[0], estimator.mean + estimator.biases[1]
    else:
        return _Centering(1, None, zeros)
    scale = _offset_scale(columns.grid)
    return _Centering(
        scale, np.rint(scale * by_user).astype(np.int64), np.rint(scale * by_item).astype(np.int64)
    )


def _offset_scale(grid: Grid) -> int:
    """Return the least power of 2 that stretches the rating scale to `_MIN_RANGE_UNITS`."""
    scale = 1
    while 0 < scale * grid.step * grid.top < _MIN_RANGE_UNITS:
        scale *= 2
    return scale


def _check_agreement_is_accurate(columns: ColumnSet) -> None:
    """Refuse uncentred ratings whose Σ(x - y)² would be lost in the rounding of Σx² and Σy²."""
    grid = columns.grid
    largest, rating_range = max(-grid.origin, grid.highest), grid.step * grid.top
    largest_sum = 2 * int(columns.counts.max()) * largest**2
    if largest > 100 * rating_range and largest_sum >= EXACT_IN_FLOAT:
        raise ValueError(
            "these ratings lie too far from 0, for their spread, to correct this similarity by "
            "agreement: subtract the lowest rating from them"
        )


def _call_custom(function: SimilarityFunction, units: float, sums: Array) -> Array:
    """Call a custom similarity on the pairs that have co-raters, with sums on the rating scale."""
    shared = sums[0] > 0
    similarities = np.zeros(len(shared))
    if shared.any():
        n, x, y, xx, yy, xy = sums if shared.all() else sums.compress(shared, axis=1)
        with np.errstate(all="ignore"):  # the kernel turns NaN and infinity into 0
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
