"""What SVD learns about item features."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from ptree_cf.factorization.sgd import Side

Weights: TypeAlias = (
    Any  # a SciPy CSR array, with a row for each item and a column for each feature
)

_OWN_COUNT = 10  # ratings at which an item's own evidence counts as much as its features
_PRIOR_ITEMS = 3  # of no effect, that each feature is taken to have


class FeatureTerms:
    """Factors and a bias for each feature. Their sum over an item's features is its centre.

    An item's row holds its centre plus a part of its own, and descent shrinks only that part.
    Features span the threads' lanes, so they learn between epochs, by a step of a ridge
    regression of the items' rows on their features.
    """

    def __init__(self, weights: Weights, items: Side) -> None:
        trust = (items.counts / (items.counts + _OWN_COUNT)).astype(np.float32)[:, None]
        self._weights, self._doubt, self._evidence = weights, 1 - trust, (weights * trust).T.tocsr()
        # No step can overshoot, however much the features overlap.
        self._step = 1 / (_PRIOR_ITEMS + abs(self._evidence) @ abs(weights).sum(axis=1)[:, None])
        assert items.centers is not None
        self._parts = [
            (rows, centers, np.zeros((weights.shape[1], rows.shape[1]), np.float32))
            for rows, centers in (
                (items.factors, items.centers),
                (items.biases[:, None], items.bias_centers[:, None]),
            )
        ]

    def learn(self) -> None:
        for rows, centers, terms in self._parts:
            change = self._step * (self._evidence @ (rows - centers) - _PRIOR_ITEMS * terms)
            terms += change
            moves = self._weights @ change
            centers += moves
            moves *= self._doubt  # a thinly rated item follows its features
            rows += moves
