"""What a factorisation has learned, and how a new user is folded into it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, aligned_zeros
from ptree._util.validation import checked_array
from ptree_cf.data.biases import PRIOR_COUNT
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.factorization._dot import STEP

_DECAY, _THIN_DECAY = 0.05, 2


class Factors(NamedTuple):
    """A rating is `mean + spread * (b_u + b_i + p_u · q_i)`. Users are by place, items by rank."""

    mean: float
    spread: float
    noise: float  # the mean squared error on held-out ratings, over spread²
    users: Array
    user_biases: Array
    items: Array
    item_biases: Array
    curve: Array  # a row an epoch: the RMSE in training, and on held-out ratings or NaN

    @classmethod
    def checked(cls, stored: dict[str, Any], users: int, items: int) -> Factors:
        """From arrays that may be damaged."""
        width = padded(max(1, np.shape(stored["items"])[1]))
        shapes = (users, width), (users,), (items, width), (items,)
        arrays = (
            checked_array(stored[name], np.float32, shape)
            for name, shape in zip(cls._fields[3:], shapes, strict=False)
        )
        numbers = (float(stored[name]) for name in cls._fields[:3])
        curve = checked_array(stored["curve"], np.float64, (len(stored["curve"]), 2))
        fields: list[Any] = [*numbers, *arrays, curve]
        return cls(*fields)

    def moved(self, users: Array, items: Array) -> Factors:
        """With these rows of the users and of the items. An UNKNOWN one is zeros."""

        def take(factors: Array, biases: Array, rows: Array) -> tuple[Array, Array]:
            taken = factors.take(rows, 0, blank_factors(len(rows), factors.shape[1]), "wrap")
            taken[rows == UNKNOWN] = 0
            return taken, np.where(rows == UNKNOWN, np.float32(0), biases[rows])

        sides = (
            *take(self.users, self.user_biases, users),
            *take(self.items, self.item_biases, items),
        )
        return Factors(self.mean, self.spread, self.noise, *sides, self.curve)

    def rescaled(self, mean: float, spread: float) -> Factors:
        """The same predictions in the terms of another mean and spread. It changes the arrays."""
        ratio, shift = self.spread / (spread or 1), (self.mean - mean) / (spread or 1)
        for factors in self.users, self.items:
            factors *= np.float32(ratio**0.5)
        self.user_biases[:] *= ratio
        self.item_biases[:] = ratio * self.item_biases + shift * (self.item_biases != 0)
        return self._replace(mean=mean, spread=spread)

    def fold_in(
        self, factors: Array, biases: Array, ratings: Array, regularization: float | None = None
    ) -> tuple[Array, Array]:
        """The factors and bias that descent would tend to for one new row, each as an array of one.

        It gave or got `ratings`, from rows of the other side that have `factors` and `biases`.
        """
        count, terms = len(ratings), np.column_stack([factors, np.ones(len(ratings))])
        targets = (ratings - self.mean) / (self.spread or 1) - biases
        decay = decays(np.array(count), self.noise, regularization)
        priors = np.append(np.full(factors.shape[1], max(count * decay, 1e-3)), PRIOR_COUNT)
        solved = np.linalg.solve(terms.T @ terms + np.diag(priors), terms.T @ targets)
        return solved[None, :-1].astype(np.float32), solved[-1:].astype(np.float32)


def decays(counts: Array, noise: float, regularization: float | None) -> Any:
    """λ for rows with these many ratings. The noisier they are, the less each is trusted."""
    if regularization is not None:
        return regularization
    return min(noise, 1) * (_DECAY + _THIN_DECAY / counts)


def padded(factors: int) -> int:
    return -(-factors // STEP) * STEP


def blank_factors(rows: int, factors: int) -> Array:
    return aligned_zeros(rows * padded(factors), np.float32).reshape(rows, padded(factors))
