"""Continues training a factorisation after some of the ratings have changed."""

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree_cf.factorization.factors import Factors
from ptree_cf.factorization.sgd import SGDSettings, SGDTrainer

_MIN_EPOCHS = 5


class WarmStart:
    """Trains an existing model on the new and changed ratings alone.

    Each of them gets about as many SGD steps as the old ratings got after the factors had warmed
    up. The old ratings get no more, so that many small updates do not add up to overfitting.
    Regularisation pulls each item towards its earlier values.

    Args:
        columns: All the ratings, after the changes.
        settings: The options that the model was trained with.
        threads: The number of threads.
        start: The model, with its rows moved to suit `columns` and zeros for new users and items.
            Its arrays are changed in place.
        changed: The user indices, item indices and values of the new and changed ratings.
    """

    def __init__(
        self,
        columns: ColumnSet,
        settings: SGDSettings,
        threads: int | None,
        start: Factors,
        changed: tuple[Array, Array, Array],
    ) -> None:
        settings = settings._replace(epochs=max(_MIN_EPOCHS, len(start.curve) // 4))
        self._trainer = SGDTrainer(columns, settings, threads, subset=changed)
        self._model = start.rescaled(self._trainer.mean, self._trainer.spread)

    def train(self) -> Factors:
        """Train, and return the updated model."""
        self._trainer.train(self._model)
        self._trainer.copy_to(self._model)
        return self._model
