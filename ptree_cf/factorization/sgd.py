"""Trains Funk's factorisation by SGD, choosing the step sizes and when to stop.

Training works on standardised ratings, so one set of constants serves every rating scale.
docs/methods.md lists the rules that the constants belong to.
"""

import math
from typing import NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run_all
from ptree_cf.data.user_rows import UserRows, rows_of_entries
from ptree_cf.factorization._sgd import RatingBlocks
from ptree_cf.factorization.factors import Factors, blank_factors, row_regularization
from ptree_cf.factorization.parameters import Parameters
from ptree_cf.factorization.side_features import FeatureMatrix, FeatureTerms

# Factors start at plus or minus this. From so small a start, the strongest patterns are learned
# first and noise last.
_INITIAL_SIZE = 0.003
_ROWS_PER_DRAW = 4096  # of random starting factors, to bound the temporary arrays

_DEFAULT_RATE = 0.06
_FULL_RATE_COUNT = 75  # a user or item with more ratings than this takes smaller steps
_FINAL_RATE_SCALES = (0.5, 0.25, 0.125)  # for the last epochs, which use the held-out ratings too
_MIN_RATE = _DEFAULT_RATE / 1000  # below it, divergence is an error and not a reason to retry
_DIVERGED_ERROR = 10.0  # a mean squared error; always predicting the mean gives 1

# The held-out fraction of n ratings is min(_MAX_HELD_OUT_FRACTION, _HELD_OUT_SCALE / √n).
_MAX_HELD_OUT_FRACTION = 0.1
_HELD_OUT_SCALE = 15
_MIN_HELD_OUT = 20  # if there would be fewer ratings than this, none are held out

_DEFAULT_EPOCHS = 30  # when no ratings are held out
_MAX_EPOCHS = 200
_MIN_GAIN = 1e-3  # the relative fall in the held-out error that counts as an improvement
_OVERFIT_RATIO = 1.1  # a held-out error this many times the best one ends the wait for another
_WARMED_UP_NORM = 0.03  # the squared length at which the items' factors begin to matter

# Early stopping waits for an improvement for about this many SGD steps, in all or for each user
# and item, whichever is more. Small data is noisy and cheap to train on, and on sparse data the
# error may rise before it falls.
_PATIENCE_STEPS = 2e6
_PATIENCE_STEPS_PER_ROW = 200
_MAX_PATIENCE = 40  # epochs


class SGDSettings(NamedTuple):
    """The training options, as `SVD` describes them. Training chooses those that are None."""

    factors: int = 100
    epochs: int | None = None
    learning_rate: float | None = None
    regularization: float | None = None
    seed: int = 0


class DivergedError(ValueError):
    """The training error blew up, because the learning rate is too high."""


def factorize(
    columns: ColumnSet,
    settings: SGDSettings,
    threads: int | None,
    features: FeatureMatrix | None = None,
) -> Factors:
    """Train a factorisation of the ratings in `columns`.

    `features` has a row for each item in order of popularity. It may have further rows for items
    that nobody rated, and those items get factors too.
    """
    trainer = SGDTrainer(columns, settings, threads, features)
    trainer.train()
    return trainer.factors()


def standardized(user_rows: UserRows, threads: int | None) -> tuple[UserRows, float, float]:
    """Rescale ratings to a mean of 0 and a variance of 1, without copying them.

    Returns:
        The rescaled rows, and the original mean and standard deviation.
    """
    count = int(user_rows.indptr[-1])

    def moments(chunk: slice) -> tuple[float, float]:
        codes = (user_rows.packed[chunk] >> user_rows.label_bits).astype(np.float64)
        return codes.sum(), np.square(codes, out=codes).sum()

    totals = np.sum(run_all(moments, chunks(count), threads), axis=0)
    mean, mean_square = (totals / count).tolist()
    spread = math.sqrt(max(mean_square - mean**2, 0))
    standard = user_rows._replace(lowest=-mean / (spread or 1), step=1 / (spread or 1))
    return standard, user_rows.lowest + user_rows.step * mean, user_rows.step * spread


class SGDTrainer:
    """One training run: call `train`, and then `factors` or `copy_to` for the result.

    Args:
        columns: All the ratings.
        settings: The training options. A few ratings are held out if the number of epochs or the
            regularisation is left to be chosen.
        threads: The number of threads, which does not change the result.
        features: Item features, as for `factorize`.
        subset: The user indices, item indices and values of the only ratings to train on. None of
            them is held out, and the scale and the step sizes still come from all of `columns`.

    Attributes:
        mean: The mean of the ratings in `columns`.
        spread: Their standard deviation.
    """

    def __init__(
        self,
        columns: ColumnSet,
        settings: SGDSettings,
        threads: int | None,
        features: FeatureMatrix | None = None,
        subset: tuple[Array, Array, Array] | None = None,
    ) -> None:
        self._settings = settings
        self._rate = settings.learning_rate or _DEFAULT_RATE
        self._n_ratings = int(columns.indptr[-1])
        self._noise = 1.0  # the latest mean squared error on the held-out ratings
        rows = columns.size + len(columns)
        # Two float32 copies of the factors; and each rating as a user row's entry and as a sample.
        needed = 8 * rows * settings.factors + 12 * self._n_ratings
        check_free_memory(needed, f"{settings.factors:,} factors for {rows:,} users and items")
        # RandomState gives the same numbers in every NumPy release.
        self._random = np.random.RandomState(settings.seed)

        user_rows, self.mean, self.spread = standardized(UserRows.of(columns, threads), threads)
        self._max_error = _DIVERGED_ERROR
        if subset is not None:
            # A few ratings may all be as far from their predictions as the scale allows.
            self._max_error *= max(1, user_rows.step * columns.grid.top) ** 2
            user_rows = rows_of_entries(columns, *subset)._replace(
                lowest=user_rows.lowest, step=user_rows.step
            )

        # Row k of the parameters belongs to user `_user_order[k]`, or to item `_item_order[k]`.
        self._user_order = self._random.permutation(np.flatnonzero(np.diff(user_rows.indptr)))
        self._user_counts = columns.row_counts(threads)[self._user_order]
        held_out = self._held_out_fraction() if subset is None else 0
        self._blocks = RatingBlocks(
            user_rows, self._user_order, len(columns), held_out, settings.seed, threads
        )
        unrated = np.arange(len(columns), len(columns) if features is None else features.shape[0])
        self._item_order = np.append(self._blocks.item_order, unrated)
        item_counts = np.pad(columns.counts[columns.by_popularity], (0, len(unrated)))
        self._item_counts = item_counts[self._item_order]
        self._features = None if features is None else features[self._item_order]

    def train(self, initial: Factors | None = None) -> None:
        """Train from small random factors, or from `initial`.

        `initial` must have this trainer's `mean` and `spread`, and zeros for new users and items.
        Regularisation then pulls each item towards its initial values instead of towards zero.

        Raises:
            DivergedError: If the given learning rate is too high, or no default one is low enough.
        """
        self._initial = initial
        while True:
            try:
                with np.errstate(all="ignore"):  # an overflow is reported as divergence
                    return self._run_epochs()
            except DivergedError:
                if self._settings.learning_rate is not None or self._rate < _MIN_RATE:
                    raise
                self._rate /= 4  # ratings with far outliers need smaller steps

    def factors(self) -> Factors:
        """Return the model that was trained on all the ratings."""
        users, user_biases = self._users.reordered(self._user_order)
        items, item_biases = self._items.reordered(self._item_order)
        curve = self.spread * np.sqrt(self._curve)
        return Factors(
            self.mean, self.spread, self._noise, users, user_biases, items, item_biases, curve
        )

    def copy_to(self, model: Factors) -> None:
        """Write the trained rows to `model`: every item, and each user who was trained on."""
        self._users.copy_to(model.users, model.user_biases, self._user_order)
        self._items.copy_to(model.items, model.item_biases, self._item_order)

    def _held_out_fraction(self) -> float:
        if self._settings.epochs is not None and self._settings.regularization is not None:
            return 0
        fraction = min(_MAX_HELD_OUT_FRACTION, _HELD_OUT_SCALE / math.sqrt(self._n_ratings))
        return fraction if fraction * self._n_ratings >= _MIN_HELD_OUT else 0

    def _run_epochs(self) -> None:
        epochs = self._settings.epochs or (None if self._blocks.n_held_out else _DEFAULT_EPOCHS)
        final_scales = _FINAL_RATE_SCALES[:epochs]
        self._progress = Progress("epochs", 1)
        self._reset()
        if epochs is None:
            self._run_with_early_stopping()
        else:
            for _ in range(epochs - len(final_scales)):
                self._epoch(1, use_held_out=False, progress=1 / epochs)
        remaining = 1 - self._progress.share
        for scale in final_scales:
            self._epoch(scale, use_held_out=True, progress=remaining / len(final_scales))
        for side in self._users, self._items:
            if not np.isfinite(side.factors.sum() + side.biases.sum()):
                raise self._diverged()

    def _run_with_early_stopping(self) -> None:
        """Train until the held-out error stops falling."""
        rows = len(self._user_counts) + len(self._item_counts)
        slowness = max(1, _DEFAULT_RATE / 2 / self._rate)  # a low rate needs more epochs
        steps = max(_PATIENCE_STEPS, _PATIENCE_STEPS_PER_ROW * rows)
        patience = slowness * np.clip(steps // self._n_ratings, 1, _MAX_PATIENCE)
        errors: list[float] = []
        best = 0
        for epochs in range(1, _MAX_EPOCHS + 1):
            self._epoch(1, use_held_out=False, progress=(1 - self._progress.share) / 10)
            errors.append(self._noise)
            if errors[-1] < (1 - _MIN_GAIN) * errors[best]:
                best = epochs - 1
            has_stalled = epochs - best > patience or errors[-1] > _OVERFIT_RATIO * errors[best]
            if has_stalled and (epochs >= slowness * _DEFAULT_EPOCHS or self._is_warmed_up()):
                break
        if len(errors) - best > 2:
            # The epochs since the best one learned noise, so start again with every rating. Stop
            # one short of the best, since the final epochs add up to about one more.
            self._reset()
            for error in errors[: max(best, 1)]:
                self._epoch(1, use_held_out=True, progress=0)
                self._curve[-1][1] = self._noise = error

    def _is_warmed_up(self) -> bool:
        """Whether the factors have grown. Until they do, the error only seems to have settled."""
        squared_norms = np.square(self._items.factors).sum(axis=1)
        initial = self._settings.factors * _INITIAL_SIZE**2
        mean = np.average(squared_norms, weights=self._item_counts)
        return bool(mean > initial + _WARMED_UP_NORM)

    def _reset(self) -> None:
        self._users = users = self._random_parameters(self._user_counts)
        self._items = items = self._random_parameters(self._item_counts)
        self._noise = 1.0
        self._curve: list[list[float]] = []
        self._feature_terms = None
        if self._features is not None:
            items.centers = blank_factors(len(self._item_counts), self._settings.factors)
            self._feature_terms = FeatureTerms(self._features, items)
        if (initial := self._initial) is not None:
            users.start_from(initial.users[self._user_order], initial.user_biases[self._user_order])
            items.centers = initial.items[self._item_order]
            items.bias_centers[:] = initial.item_biases[self._item_order]
            items.start_from(items.centers, items.bias_centers)
            self._noise = initial.noise

    def _random_parameters(self, counts: Array) -> Parameters:
        size = self._settings.factors
        factors = blank_factors(len(counts), size)
        for rows in chunks(len(counts), _ROWS_PER_DRAW):
            signs = self._random.randint(0, 2, factors[rows, :size].shape, np.bool_)
            factors[rows, :size] = (signs - np.float32(0.5)) * np.float32(2 * _INITIAL_SIZE)
        factors[counts == 0] = 0
        return Parameters(counts, factors)

    def _epoch(self, rate_scale: float, use_held_out: bool, progress: float) -> None:
        """Make one pass over the ratings, at `rate_scale` times the learning rate."""
        settings, blocks = self._settings, self._blocks
        for side in self._users, self._items:
            counts = side.counts.clip(1)
            rates = rate_scale * self._rate
            if not settings.learning_rate:
                rates = rates * np.sqrt(np.minimum(1, _FULL_RATE_COUNT / counts))
            penalties = row_regularization(counts, self._noise, settings.regularization)
            side.set_step_sizes(rates, penalties)
        group_order = self._random.permutation(blocks.n_groups)
        error = blocks.train_epoch(self._users, self._items, group_order, use_held_out)
        if not error < self._max_error:  # NaN fails this test too
            raise self._diverged()
        if self._feature_terms:
            self._feature_terms.learn()
        held_out_error = math.nan
        if blocks.n_held_out and not use_held_out:
            self._noise = held_out_error = blocks.held_out_error(self._users, self._items)
        self._curve.append([error, held_out_error])
        self._progress.advance(progress)

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"the factors diverged at a learning rate of {self._rate:g}: lower learning_rate"
            + (", or leave it unset" if self._settings.learning_rate else "")
        )
