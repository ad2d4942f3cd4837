"""Learns latent factors and a bias for each item feature, such as a genre."""

from typing import Any, TypeAlias

import numpy as np

from ptree_cf.factorization.parameters import Parameters

# A SciPy CSR array, with a row for each item and a column for each feature.
FeatureMatrix: TypeAlias = Any

_HALF_TRUST_COUNT = 10  # with this many ratings, an item's own evidence equals its features'
_RIDGE = 3  # as if each feature also had this many items on which it has no effect


class FeatureTerms:
    """The features' factors and biases. Their sum over an item's features is the item's centre.

    An item's parameters are its centre plus a part of its own, and SGD regularises only that part.
    Items on different threads share features, so the features cannot learn during an epoch.
    They learn between epochs, by one step of a ridge regression of the items on their features.
    """

    def __init__(self, features: FeatureMatrix, items: Parameters) -> None:
        trust = (items.counts / (items.counts + _HALF_TRUST_COUNT)).astype(np.float32)[:, None]
        self._features = features
        self._distrust = 1 - trust
        self._weighted_transpose = (features * trust).T.tocsr()
        # With these step sizes no step can overshoot, however much the features overlap.
        overlaps = abs(self._weighted_transpose) @ abs(features).sum(axis=1)[:, None]
        self._step_sizes = 1 / (_RIDGE + overlaps)
        assert items.centers is not None
        # The factors and the biases are two regressions, each with coefficients of its own.
        self._regressions = [
            (values, centers, np.zeros((features.shape[1], values.shape[1]), np.float32))
            for values, centers in (
                (items.factors, items.centers),
                (items.biases[:, None], items.bias_centers[:, None]),
            )
        ]

    def learn(self) -> None:
        """Take one step, and move the items' centres and parameters with it."""
        for values, centers, coefficients in self._regressions:
            descent = self._weighted_transpose @ (values - centers) - _RIDGE * coefficients
            change = self._step_sizes * descent
            coefficients += change
            moves = self._features @ change
            centers += moves
            moves *= self._distrust  # an item with few ratings follows its features
            values += moves
