"""The factors, biases and step sizes of the users, or of the items, during training."""

from dataclasses import dataclass, field

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.biases import PRIOR_COUNT
from ptree_cf.factorization.factors import blank_factors

# The fields of `RowState` in native/kernels/kernels.h, in order.
_STATE_FIELDS = range(6)
_BIAS, _BIAS_CENTER, _BIAS_RATE, _BIAS_DECAY, _RATE, _DECAY = _STATE_FIELDS


@dataclass
class Parameters:
    """One side of a factorisation. Each array has a row for each user, or for each item.

    Attributes:
        counts: The number of ratings.
        factors: The latent factors, in an array from `blank_factors`.
        centers: What regularisation pulls the factors towards, or None for zero. Only items have
            centres.
        states: The bias and the step sizes, laid out as the kernels read them.
    """

    counts: Array
    factors: Array
    centers: Array | None = None
    states: Array = field(init=False)

    def __post_init__(self) -> None:
        self.states = np.zeros((len(self.counts), len(_STATE_FIELDS)), np.float32)

    @property
    def biases(self) -> Array:
        """A writable view of the biases."""
        return self.states[:, _BIAS]

    @property
    def bias_centers(self) -> Array:
        """A writable view of what regularisation pulls the biases towards."""
        return self.states[:, _BIAS_CENTER]

    def set_step_sizes(self, rates: Array | float, regularization: Array | float) -> None:
        """Set the factors' learning rates and λ, for all rows or for each.

        The biases have a rate of their own, which moves each about halfway to its best value in
        an epoch, however many ratings it has.
        """
        bias_rates = 0.5 / (self.counts + PRIOR_COUNT)
        self.states[:, _BIAS_RATE] = bias_rates
        self.states[:, _BIAS_DECAY] = bias_rates * PRIOR_COUNT / self.counts.clip(1)
        self.states[:, _RATE] = rates
        self.states[:, _DECAY] = np.minimum(np.multiply(rates, regularization), 1)

    def start_from(self, factors: Array, biases: Array) -> None:
        """Take earlier values. A row whose `factors` are all zero is new, and keeps its own."""
        is_trained = factors.any(axis=1)
        self.factors[is_trained] = factors[is_trained]
        self.biases[:] = biases

    def copy_to(self, factors: Array, biases: Array, order: Array) -> None:
        """Write row k of the factors and the biases to row `order[k]` of the given arrays."""
        factors[order] = self.factors
        biases[order] = self.biases

    def reordered(self, order: Array) -> tuple[Array, Array]:
        """Return new arrays of the factors and the biases, with row k moved to `order[k]`."""
        factors, biases = blank_factors(*self.factors.shape), np.empty_like(self.biases)
        self.copy_to(factors, biases, order)
        return factors, biases
