"""Funk's factorisation by stochastic gradient descent, and how it chooses its own settings.

It works on standardised ratings, so that one set of constants serves every scale.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run_all
from ptree_cf.data.biases import PRIOR_COUNT
from ptree_cf.data.user_rows import UserRows, some_histories
from ptree_cf.factorization._sgd import Blocks
from ptree_cf.factorization.factors import Factors, blank_factors, decays
from ptree_cf.factorization.side_features import FeatureTerms, Weights

_TERMS = ("bias", "bias_center", "bias_rate", "bias_loss", "rate", "loss")  # as in kernels.h

_FIRST_SIZE = 0.003  # small factors learn the strongest tastes first, and noise last
_RATE, _RATE_COUNT = 0.06, 75  # past this many ratings, a row takes smaller steps
_COOLING = (0.5, 0.25, 0.125)  # shares of the rate in the last epochs, which have every rating
_LEAST_GAIN = 1e-3  # in the held-out squared error, for an epoch to count as better
_FEWEST_HELD = 20
_MOST_EPOCHS, _PLAIN_EPOCHS, _MOST_PATIENCE = 200, 30, 40
_OVERFITTED = 1.1  # times the least held-out squared error
_AWAKE = 0.03  # the squared length at which the items' factors begin to matter
_DIVERGED = 10.0  # a mean squared error; guessing the mean gives 1


class Settings(NamedTuple):
    factors: int = 100
    epochs: int | None = None
    learning_rate: float | None = None
    regularization: float | None = None
    seed: int = 0


class DivergedError(ValueError):
    pass


@dataclass
class Side:
    """The users or the items, while they learn."""

    counts: Array
    factors: Array
    terms: Array
    centers: Array | None = None

    @property
    def biases(self) -> Array:
        return self.terms[:, _TERMS.index("bias")]

    @property
    def bias_centers(self) -> Array:
        return self.terms[:, _TERMS.index("bias_center")]

    def sorted(self, order: Array) -> tuple[Array, Array]:
        """The factors and the biases, with row k moved to `order[k]`."""
        factors, biases = blank_factors(*self.factors.shape), np.empty_like(self.biases)
        factors[order], biases[order] = self.factors, self.biases
        return factors, biases

    def set_steps(self, rates: Array | float, decays: Array | float) -> None:
        """A bias moves about halfway to its best value in an epoch, however many its ratings."""
        bias_rates = 0.5 / (self.counts + PRIOR_COUNT)
        bias_losses = bias_rates * PRIOR_COUNT / self.counts.clip(1)
        losses = np.minimum(np.multiply(rates, decays), 1)
        for term, values in enumerate((bias_rates, bias_losses, rates, losses), start=2):
            self.terms[:, term] = values


def factorize(
    columns: ColumnSet, settings: Settings, threads: int | None, features: Weights | None = None
) -> Factors:
    """`features` has a row for each item by rank, and may go on with items that nobody rated."""
    descent = Descent(columns, settings, threads, features)
    descent.learn()
    return descent.factors()


def standardized(user_rows: UserRows, threads: int | None) -> tuple[UserRows, float, float]:
    """The histories with a mean of 0 and a variance of 1, and their mean and standard deviation."""
    count = int(user_rows.indptr[-1])

    def moments(chunk: slice) -> tuple[float, float]:
        codes = (user_rows.packed[chunk] >> user_rows.label_bits).astype(np.float64)
        return codes.sum(), np.square(codes, out=codes).sum()

    mean, square = (np.sum(run_all(moments, chunks(count), threads), axis=0) / count).tolist()
    spread = math.sqrt(max(square - mean**2, 0))
    standard = user_rows._replace(lowest=-mean / (spread or 1), step=1 / (spread or 1))
    return standard, user_rows.lowest + user_rows.step * mean, user_rows.step * spread


class Descent:
    """Learns from every rating, with a few held out; or from all of `only`, which are cells."""

    def __init__(
        self,
        columns: ColumnSet,
        settings: Settings,
        threads: int | None,
        features: Weights | None,
        only: tuple[Array, Array, Array] | None = None,
    ) -> None:
        self._settings, self._noise = settings, 1.0
        self._count, self._rate = int(columns.indptr[-1]), settings.learning_rate or _RATE
        rows = columns.size + len(columns)
        needed = 8 * rows * settings.factors + 12 * self._count
        check_free_memory(needed, f"{settings.factors:,} factors for {rows:,} users and items")
        # RandomState gives the same numbers in every NumPy release.
        self._random = np.random.RandomState(settings.seed)
        user_rows, self._mean, self._spread = standardized(UserRows.of(columns, threads), threads)
        self._most_error = _DIVERGED
        if only is not None:  # a few ratings may all be far from what was expected
            self._most_error *= max(1, user_rows.step * columns.grid.top) ** 2
            user_rows = some_histories(columns, *only)._replace(
                lowest=user_rows.lowest, step=user_rows.step
            )
        self._user_order = self._random.permutation(np.flatnonzero(np.diff(user_rows.indptr)))
        self._user_counts = columns.row_counts(threads)[self._user_order]

        share = min(0.1, 15 / math.sqrt(self._count))
        chooses = only is None and (settings.epochs is None or settings.regularization is None)
        held = share if chooses and share * self._count >= _FEWEST_HELD else 0
        self._blocks = Blocks(
            user_rows, self._user_order, len(columns), held, settings.seed, threads
        )
        unrated = np.arange(len(columns), len(columns) if features is None else features.shape[0])
        self._item_order = order = np.append(self._blocks.item_order, unrated)
        self._item_counts = np.pad(columns.counts[columns.by_popularity], (0, len(unrated)))[order]
        self._features = None if features is None else features[order]

    def learn(self) -> None:
        while True:
            try:
                with np.errstate(all="ignore"):  # what overflows is reported as divergence
                    return self._run()
            except DivergedError:
                if self._settings.learning_rate is not None or self._rate < _RATE / 1000:
                    raise
                self._rate /= 4  # ratings with far outliers need smaller steps

    def factors(self) -> Factors:
        sides = *self._users.sorted(self._user_order), *self._items.sorted(self._item_order)
        curve = self._spread * np.sqrt(self._curve)
        return Factors(self._mean, self._spread, self._noise, *sides, curve)

    def _run(self) -> None:
        epochs = self._settings.epochs or (None if self._blocks.held else _PLAIN_EPOCHS)
        cooling = _COOLING[:epochs]
        self._progress = Progress("epochs", 1)
        self._start()
        if epochs is None:
            self._search()
        else:
            for _ in range(epochs - len(cooling)):
                self._epoch(1, with_held=False, progress=1 / epochs)
        left = 1 - self._progress.share
        for share in cooling:
            self._epoch(share, with_held=True, progress=left / len(cooling))
        sides = self._users, self._items
        if not all(np.isfinite(side.factors.sum() + side.biases.sum()) for side in sides):
            raise self._diverged()

    def _search(self) -> None:
        """Learn until the held-out error stops falling."""
        # Little data is noisy and cheap. On sparse data, the error may rise before it falls.
        rows = len(self._user_counts) + len(self._item_counts)
        slowness = max(1, _RATE / 2 / self._rate)
        patience = slowness * np.clip(max(2e6, 200 * rows) // self._count, 1, _MOST_PATIENCE)
        errors, best, epoch = [], 0, 0
        while epoch < _MOST_EPOCHS:
            self._epoch(1, with_held=False, progress=(1 - self._progress.share) / 10)
            errors.append(self._noise)
            best = epoch if errors[epoch] < (1 - _LEAST_GAIN) * errors[best] else best
            epoch += 1
            has_waited = epoch - best > patience or self._noise > _OVERFITTED * errors[best]
            if has_waited and (epoch >= slowness * _PLAIN_EPOCHS or self._is_awake()):
                break
        if epoch - best > 2:  # it has learned noise since: go again with every rating
            self._start()
            for error in errors[: max(best, 1)]:  # cooling adds about an epoch
                self._epoch(1, with_held=True, progress=0)
                self._curve[-1][1] = self._noise = error

    def _is_awake(self) -> bool:
        """Before the factors have grown from their small start, the error only seems settled."""
        lengths = np.square(self._items.factors).sum(axis=1)
        first = self._settings.factors * _FIRST_SIZE**2
        return bool(np.average(lengths, weights=self._item_counts) > first + _AWAKE)

    def _start(self) -> None:
        self._users, self._items = map(self._side, (self._user_counts, self._item_counts))
        self._noise = 1.0
        self._curve: list[list[float]] = []
        self._feature_terms = None
        if self._features is not None:
            self._items.centers = blank_factors(len(self._item_counts), self._settings.factors)
            self._feature_terms = FeatureTerms(self._features, self._items)

    def _side(self, counts: Array) -> Side:
        size = self._settings.factors
        factors = blank_factors(len(counts), size)
        for rows in chunks(len(counts), 4096):
            signs = self._random.randint(0, 2, factors[rows, :size].shape, np.bool_)
            factors[rows, :size] = (signs - np.float32(0.5)) * np.float32(2 * _FIRST_SIZE)
        factors[counts == 0] = 0
        return Side(counts, factors, np.zeros((len(counts), len(_TERMS)), np.float32))

    def _epoch(self, share: float, with_held: bool, progress: float) -> None:
        """One pass, at this share of the learning rate."""
        settings, blocks, sides = self._settings, self._blocks, (self._users, self._items)
        for side in sides:
            counts = side.counts.clip(1)
            paces = 1 if settings.learning_rate else np.sqrt(np.minimum(1, _RATE_COUNT / counts))
            side.set_steps(
                share * self._rate * paces, decays(counts, self._noise, settings.regularization)
            )
        error = blocks.descend(*sides, self._random.permutation(blocks.groups), with_held)
        if not error < self._most_error:
            raise self._diverged()
        if self._feature_terms:
            self._feature_terms.learn()
        held_out = math.nan
        if blocks.held and not with_held:
            self._noise = held_out = blocks.held_out_error(*sides)
        self._curve.append([error, held_out])
        self._progress.advance(progress)

    def _diverged(self) -> DivergedError:
        return DivergedError(
            f"the factors diverged at a learning rate of {self._rate:g}: lower learning_rate"
            + (", or leave it unset" if self._settings.learning_rate else "")
        )
