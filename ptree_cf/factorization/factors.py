"""A trained factorisation, and how a new user or item is folded into it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, aligned_zeros
from ptree._util.validation import checked_array
from ptree_cf.data.biases import PRIOR_COUNT
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.factorization._dot import WIDTH_MULTIPLE, row_dot_products

# The default λ of a row with n ratings is noise * (_BASE_PENALTY + _SPARSITY_PENALTY / n).
_BASE_PENALTY = 0.05
_SPARSITY_PENALTY = 2
_MIN_RIDGE = 1e-3  # keeps the equations of a fold-in solvable when λ is 0


class Factors(NamedTuple):
    """A trained model, which predicts `mean + spread * (b_u + b_i + p_u · q_i)`.

    Users are in the order of their indices, and items in order of popularity. The names of the
    fields are part of the stored format.

    Attributes:
        mean: What the biases are measured from. SGD takes the mean training rating.
        spread: The standard deviation of the training ratings.
        noise: The variance of a rating's noise, divided by `spread` squared. SGD takes the mean
            squared error on held-out ratings.
        users: p_u, as float32 rows that are padded with zeros.
        user_biases: b_u.
        items: q_i, padded likewise.
        item_biases: b_i.
        curve: For each epoch, the RMSE on the training ratings and on the held-out ratings. The
            second is NaN where none were held out.
    """

    mean: float
    spread: float
    noise: float
    users: Array
    user_biases: Array
    items: Array
    item_biases: Array
    curve: Array

    @classmethod
    def from_stored(cls, stored: dict[str, Any], users: int, items: int) -> Factors:
        """Rebuild a model of this many users and items from stored fields that may be damaged."""
        width = _padded_width(max(1, np.shape(stored["items"])[1]))
        curve = stored.get("curve", np.zeros((0, 2)))
        return cls(
            users=checked_array(stored["users"], np.float32, (users, width)),
            user_biases=checked_array(stored["user_biases"], np.float32, (users,)),
            items=checked_array(stored["items"], np.float32, (items, width)),
            item_biases=checked_array(stored["item_biases"], np.float32, (items,)),
            curve=checked_array(curve, np.float64, (len(curve), 2)),
            mean=float(stored["mean"]),
            spread=float(stored["spread"]),
            noise=float(stored["noise"]),
        )

    def to_stored(self) -> dict[str, Any]:
        """Return the fields by name, without a curve that has no epochs."""
        return {name: value for name, value in self._asdict().items() if np.size(value)}

    def standardize(self, ratings: Array) -> Array:
        """Return ratings on the scale of `scores`."""
        return (ratings - self.mean) / (self.spread or 1)

    def scores(self, users: Array, items: Array) -> Array:
        """Return b_u + b_i + p_u · q_i for each pair of rows, which are given as int32."""
        biases = self.user_biases[users] + self.item_biases[items]
        scores: Array = biases + row_dot_products(self.users, users, self.items, items)
        return scores

    def take_rows(self, users: Array, items: Array) -> Factors:
        """Return a copy with these rows of the users and of the items. UNKNOWN gives zeros."""
        user_factors, user_biases = _take_rows(self.users, self.user_biases, users)
        item_factors, item_biases = _take_rows(self.items, self.item_biases, items)
        return self._replace(
            users=user_factors, user_biases=user_biases, items=item_factors, item_biases=item_biases
        )

    def rescaled(self, mean: float, spread: float) -> Factors:
        """Express the same predictions with another mean and spread. The arrays change in place."""
        ratio = self.spread / (spread or 1)
        shift = (self.mean - mean) / (spread or 1)
        for factors in self.users, self.items:
            factors *= np.float32(ratio**0.5)
        self.user_biases[:] *= ratio
        # The item biases absorb the change of mean. A bias of 0 is a new item's, and stays 0.
        self.item_biases[:] = ratio * self.item_biases + shift * (self.item_biases != 0)
        return self._replace(mean=mean, spread=spread)

    def centered(self, weights: Array) -> Factors:
        """Express the same predictions with item factors whose weighted mean is 0.

        `weights` has a number for each rated item.
        """
        center = np.average(self.items[: len(weights)], axis=0, weights=weights).astype(np.float32)
        items = np.subtract(self.items, center, out=blank_factors(*self.items.shape))
        user_biases = self.user_biases + np.einsum("uk,k->u", self.users, center)
        return self._replace(items=items, user_biases=user_biases)

    def fold_in(
        self, factors: Array, biases: Array, ratings: Array, regularization: float | None = None
    ) -> tuple[Array, Array]:
        """Fit one new user to the items that they rated, or one new item to its raters.

        It solves the ridge regression that SGD would converge to with the other side held fixed.

        Args:
            factors: The other side's factors, with a row for each of `ratings`.
            biases: The other side's biases, likewise.
            ratings: The new user's or item's ratings.
            regularization: λ, or None for the default that training uses.

        Returns:
            The new factors and the new bias, each as an array of one row.
        """
        count = len(ratings)
        design = np.column_stack([factors, np.ones(count)])
        targets = self.standardize(ratings) - biases
        penalty = row_regularization(np.array(count), self.noise, regularization)
        ridge = np.append(np.full(factors.shape[1], max(count * penalty, _MIN_RIDGE)), PRIOR_COUNT)
        if count < len(ridge):  # The dual form has an equation for each rating.
            scaled = design / ridge
            solution = np.linalg.solve(scaled @ design.T + np.eye(count), targets) @ scaled
        else:
            solution = np.linalg.solve(design.T @ design + np.diag(ridge), design.T @ targets)
        return solution[None, :-1].astype(np.float32), solution[-1:].astype(np.float32)


def row_regularization(counts: Array, noise: float, regularization: float | None) -> Any:
    """Return λ for users or items with `counts` ratings, which is `regularization` if given.

    The default grows with the noise, so that noisier ratings are trusted less.
    """
    if regularization is not None:
        return regularization
    return min(noise, 1) * (_BASE_PENALTY + _SPARSITY_PENALTY / counts)


def blank_factors(rows: int, factors: int) -> Array:
    """Return a matrix of zeros for this many factors, aligned and padded for the kernels."""
    width = _padded_width(factors)
    return aligned_zeros(rows * width, np.float32).reshape(rows, width)


def _padded_width(factors: int) -> int:
    return -(-factors // WIDTH_MULTIPLE) * WIDTH_MULTIPLE


def _take_rows(factors: Array, biases: Array, rows: Array) -> tuple[Array, Array]:
    taken = factors.take(rows, axis=0, out=blank_factors(len(rows), factors.shape[1]), mode="wrap")
    taken[rows == UNKNOWN] = 0
    return taken, np.where(rows == UNKNOWN, np.float32(0), biases[rows])
