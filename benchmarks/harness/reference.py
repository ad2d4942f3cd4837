"""The models' formulas in plain SciPy, which share no code with the library, to check answers."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from benchmarks.harness.measure import rmse
from ptree_cf.datasets import Generated

# These repeat the library's defaults, which docs/methods.md explains.
RANGE_UNITS = 1024  # offsets are rounded to a unit that cuts the scale at least this finely
K = 40
DAMPING = 0.2
BIAS_SWEEPS = 10
BIAS_PRIOR = 3
COOCCURRENCE_SHRINKAGE = 20
SIMILARITY_SHRINKAGE = 100


class Reference:
    """Whole or half stars as a matrix whose rows and columns are the item and user ids.

    Offsets are rounded as the library rounds them, unless ``rounds_offsets`` is False.
    """

    def __init__(self, data: Generated, rounds_offsets: bool = True) -> None:
        self.ratings = sparse.csr_array((data.values, (data.items, data.users))).astype(np.float64)
        self.present = self._with_values(np.ones(self.ratings.nnz))
        self.scale = lowest, highest = float(data.values.min()), float(data.values.max())
        decimal = 1 if data.values.dtype.kind in "iu" or not (data.values % 1).any() else 0.1
        halvings = np.ceil(np.log2(RANGE_UNITS * decimal / (highest - lowest)))
        self._unit = decimal / 2**halvings if rounds_offsets else 1e-12
        self.mean = self.ratings.data.mean()
        self.item_counts, self.item_sums = self.present.sum(axis=1), self.ratings.sum(axis=1)
        self.user_counts, self.user_sums = self.present.sum(axis=0), self.ratings.sum(axis=0)

    @cached_property
    def biases(self) -> tuple[NDArray, NDArray]:
        """The users' and the items' biases."""
        user = np.zeros(len(self.user_counts))
        for _ in range(BIAS_SWEEPS):
            item_residuals = self.item_sums - self.present @ (self.mean + user)
            item = item_residuals / (BIAS_PRIOR + self.item_counts)
            user_residuals = self.user_sums - (self.mean + item) @ self.present
            user = user_residuals / (BIAS_PRIOR + self.user_counts)
        return user, item

    def similarities(self, name: str, items: NDArray) -> tuple[NDArray, NDArray]:
        """The similarities, with their default correction, and the co-supports of ``items``.

        Both have a row for each of ``items``. An item's similarity with itself is given as 0.
        """
        rated = self.present[items].toarray().T
        n = self.present @ rated
        if name == "cooccurrence":
            norms = np.sqrt(np.outer(self.item_counts, self.item_counts[items]))
            values = n / (norms + COOCCURRENCE_SHRINKAGE)
        else:
            y = self._centered(name)
            x = y[items].toarray().T
            xy, xx, yy = y @ x, self.present @ x**2, self._with_values(y.data**2) @ rated
            if name == "pearson":
                sum_x, sum_y = self.present @ x, y @ rated
                xy, xx, yy = n * xy - sum_x * sum_y, n * xx - sum_x**2, n * yy - sum_y**2
            correlations = _divide(xy, np.sqrt(xx * yy))
            values = correlations * np.maximum(n - 1, 0) / (n - 1 + SIMILARITY_SHRINKAGE)
        values[items, np.arange(len(items))] = 0
        return values.T.astype(np.float32), n.T

    def baseline(self, users: NDArray, items: NDArray) -> NDArray:
        user_bias, item_bias = self.biases
        return np.clip(self.mean + user_bias[users] + item_bias[items], *self.scale)

    def baseline_rmse(self, test: Generated) -> float:
        """The error that any model should beat."""
        items, users = self.ratings.shape
        inside = (test.users < users) & (test.items < items)
        return rmse(self.baseline(test.users[inside], test.items[inside]), test.values[inside])

    def item_knn(self, users: NDArray, items: NDArray, damping: float = DAMPING) -> NDArray:
        """Closed item k-NN with the baseline similarity and effects."""
        user_bias, item_bias = self.biases
        similarities, _ = self.similarities("baseline", items)
        predicted = []
        for row, (rated, values) in enumerate(self._histories(users)):
            expected, weights = self.mean + user_bias[users[row]], similarities[row, rated]
            if len(weights) > K:
                weights[weights < np.sort(weights)[-K]] = 0
            weights = weights.clip(min=0)
            vote = weights @ (values - expected - item_bias[rated])
            predicted.append(
                expected + item_bias[items[row]] + vote / (damping + weights.sum() or 1)
            )
        return np.clip(predicted, *self.scale)

    def slope_one(self, users: NDArray, items: NDArray) -> NDArray:
        """Weighted Slope One, or the biases where it has no terms."""
        predicted = self.baseline(users, items)
        for row, (values, n, differences) in enumerate(self._differences(users, items)):
            if n.any():
                predicted[row] = (n * values + differences).sum() / n.sum()
        return np.clip(predicted, *self.scale)

    def surprise_slope_one(self, users: NDArray, items: NDArray) -> NDArray:
        """Surprise's formula: the user's mean, plus the unweighted mean of the deviations."""
        predicted = [
            values.mean() + _divide(differences, n).sum() / max(1, np.count_nonzero(n))
            for values, n, differences in self._differences(users, items)
        ]
        return np.clip(predicted, *self.scale)

    def rows_to_check(self, test: Generated, count: int = 50) -> NDArray:
        """Evenly spaced rows of ``test`` whose user and item have ratings."""
        is_known = np.isin(test.users, np.flatnonzero(self.user_counts))
        known = np.flatnonzero(is_known & np.isin(test.items, np.flatnonzero(self.item_counts)))
        return known[np.linspace(0, len(known) - 1, count, dtype=int)]

    def _histories(self, users: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
        """Each user's items and ratings."""
        rows = self.ratings[:, users].tocsc()
        for start, end in pairwise(rows.indptr):
            yield rows.indices[start:end], rows.data[start:end]

    def _differences(self, users: NDArray, items: NDArray) -> Iterator[tuple[NDArray, ...]]:
        """For each pair, the user's ratings, and for each of those the co-support with the pair's
        item and the summed differences from it."""
        distinct, columns = np.unique(items, return_inverse=True)
        own = self.ratings[distinct].toarray().T
        n, differences = self.present @ (own > 0), self.present @ own - self.ratings @ (own > 0)
        for column, (rated, values) in zip(columns, self._histories(users), strict=True):
            yield values, n[rated, column], differences[rated, column]

    def _centered(self, name: str) -> sparse.csr_array:
        if name in ("cosine", "pearson"):
            return self.ratings
        user, item = _divide(self.user_sums, self.user_counts), np.zeros(len(self.item_counts))
        if name == "combined":
            item = _divide(self.item_sums, self.item_counts) - self.mean
        elif name == "baseline":
            user, item = self.biases[0], self.mean + self.biases[1]
        values = self.ratings.data - (np.rint(user / self._unit) * self._unit)[self.ratings.indices]
        values -= np.repeat(np.rint(item / self._unit) * self._unit, np.diff(self.ratings.indptr))
        return self._with_values(values)

    def _with_values(self, values: NDArray) -> sparse.csr_array:
        matrix = self.ratings
        return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def items_across_popularity(counts: NDArray) -> NDArray:
    """A few items from the most to the least rated, since popularity decides the kernel's path."""
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return ranked[(np.array([0, 0.01, 0.1, 0.5, 0.9, 1]) * (len(ranked) - 1)).astype(int)]


def _divide(top: NDArray, bottom: NDArray) -> NDArray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
