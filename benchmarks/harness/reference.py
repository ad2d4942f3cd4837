"""The models' formulas in plain SciPy, which share no code with the library, to check answers."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ptree_cf.datasets import Generated

# These repeat the library's defaults, which docs/methods.md explains.
UNIT = 1 / 256  # what offsets are rounded to, for whole ratings from 1 to 5
BIAS_SWEEPS = 10
BIAS_PRIOR = 3
COOCCURRENCE_SHRINKAGE = 20
SIMILARITY_SHRINKAGE = 100
LOWEST_LIKED_RATING = 3


class Reference:
    """Generated ratings as a matrix whose rows and columns are the item and user ids."""

    def __init__(self, data: Generated) -> None:
        self.ratings = sparse.csr_array((data.values, (data.items, data.users))).astype(np.float64)
        self.present = self._with_values(np.ones(self.ratings.nnz))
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

    def predictions(self, users: NDArray, items: NDArray, k: int, damping: float) -> NDArray:
        """Closed item k-NN with the baseline similarity and effects."""
        user_bias, item_bias = self.biases
        similarities, _ = self.similarities("baseline", items)
        user_rows = self.ratings[:, users].toarray().T
        predicted = []
        for user, item, weights, history in zip(users, items, similarities, user_rows, strict=True):
            expected = self.mean + user_bias[user] + item_bias
            voters = np.flatnonzero((history > 0) & (weights > 0))
            if len(voters) > k:
                voters = voters[weights[voters] >= np.sort(weights[voters])[-k]]
            vote = weights[voters] @ (history - expected)[voters]
            predicted.append(expected[item] + vote / (damping + weights[voters].sum()))
        return np.clip(predicted, 1, 5)

    def slope_one(self, users: NDArray, items: NDArray) -> NDArray:
        """Weighted Slope One, or the biases where it has no terms."""
        user_rows, predicted = self.ratings[:, users].toarray().T, []
        for user, item, history in zip(users, items, user_rows, strict=True):
            own = self.ratings[[item]].toarray()[0]
            n, differences = self.present @ (own > 0), self.present @ own - self.ratings @ (own > 0)
            terms = (history > 0) & (n > 0) & (np.arange(len(n)) != item)
            if terms.any():
                predicted.append((n * history + differences)[terms].sum() / n[terms].sum())
            else:
                predicted.append(self.mean + self.biases[0][user] + self.biases[1][item])
        return np.clip(predicted, 1, 5)

    def top_n_scores(self, user: int, items: NDArray, neighbors: int) -> NDArray:
        """For each item, the summed similarities of its nearest neighbours that the user liked."""
        similarities, _ = self.similarities("cooccurrence", items)
        nearest = np.argsort(-similarities, axis=1, kind="stable")[:, :neighbors]
        liked = self.ratings[:, [user]].toarray()[:, 0] >= LOWEST_LIKED_RATING
        return (np.take_along_axis(similarities, nearest, axis=1) * liked[nearest]).sum(axis=1)

    def rows_to_check(self, test: Generated, count: int = 50) -> NDArray:
        """Evenly spaced rows of ``test`` whose user and item lie within the matrix."""
        items, users = self.ratings.shape
        inside = np.flatnonzero((test.users < users) & (test.items < items))
        return inside[np.linspace(0, len(inside) - 1, count, dtype=int)]

    def _centered(self, name: str) -> sparse.csr_array:
        if name in ("cosine", "pearson"):
            return self.ratings
        user, item = _divide(self.user_sums, self.user_counts), np.zeros(len(self.item_counts))
        if name == "combined":
            item = _divide(self.item_sums, self.item_counts) - self.mean
        elif name == "baseline":
            user, item = self.biases[0], self.mean + self.biases[1]
        values = self.ratings.data - (np.rint(user / UNIT) * UNIT)[self.ratings.indices]
        values -= np.repeat(np.rint(item / UNIT) * UNIT, np.diff(self.ratings.indptr))
        return self._with_values(values)

    def _with_values(self, values: NDArray) -> sparse.csr_array:
        matrix = self.ratings
        return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def items_across_popularity(counts: NDArray) -> NDArray:
    """A few items from the most to the least rated, since popularity decides the kernel's path."""
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return ranked[(np.array([0, 0.01, 0.1, 0.5, 0.9, 1]) * (len(ranked) - 1)).astype(int)]


def ndcg(users: NDArray, recommended: NDArray, test_users: NDArray, test_items: NDArray) -> float:
    """The mean NDCG of ``users``, who each have a row of items. Every test row is relevant."""
    relevant: dict[object, set[object]] = {}
    for user, item in zip(test_users.tolist(), test_items.tolist(), strict=True):
        relevant.setdefault(user, set()).add(item)
    discounts = 1 / np.log2(2 + np.arange(recommended.shape[1]))
    scores = []
    for user, items in zip(users.tolist(), recommended.tolist(), strict=True):
        gain = discounts @ [item in relevant[user] for item in items]
        best_gain = discounts[: len(relevant[user])].sum()
        scores.append(gain / best_gain)
    return float(np.mean(scores))


def _divide(top: NDArray, bottom: NDArray) -> NDArray:
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom > 0)
