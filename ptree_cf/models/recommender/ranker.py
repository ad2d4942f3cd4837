"""The fitted signals together, as the terms that a mix weighs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import checked_array
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run
from ptree_cf.models.fitted import State
from ptree_cf.models.recommender._measures import Links
from ptree_cf.models.recommender._profile import Profile
from ptree_cf.models.recommender._ranker import MixScorer
from ptree_cf.models.recommender.log import Log
from ptree_cf.models.recommender.signals import SIGNALS
from ptree_cf.models.recommender.signals.base import Signal
from ptree_cf.ranking.filters import Rules
from ptree_cf.ranking.pool import Pool
from ptree_cf.ranking.recent import Recent

_N_CANDIDATES, _N_CANDIDATES_WITH_ORDER = 100, 150
# Where events fade, this many of the freshest items speak for a history, which bounds the time.
_MAX_CHOSEN = 200
_CALIBRATION_USERS = 500
_MIN_SIZE = 1e-6  # A term whose mean size is smaller holds only rounding error.
_TASK_USERS = 256
_TASK_CANDIDATES = 1 << 16


class Histories(NamedTuple):
    """People to score: each is a known user, or -1, and then some fresh events in CSR form."""

    users: Array
    indptr: Array
    items: Array
    weights: Array

    @classmethod
    def of_users(cls, users: Array) -> Self:
        """Return the histories of known users who have no fresh events."""
        indptr = indptr_of(np.zeros_like(users))
        return cls(users.astype(np.int32), indptr, np.zeros(0, np.int32), np.zeros(0, np.float32))


class Measured(NamedTuple):
    """The candidates of some histories, one after another. `terms` has a column for each."""

    histories: Array
    items: Array
    is_own: Array
    terms: Array


class Ranker:
    """Signals, with the shift and the scale that bring each of their terms to a usual size.

    Args:
        log: The data.
        learned: What each signal learned from it, by name.
        scaling: A row of shifts and a row of scales. By default they are found from some users.
    """

    def __init__(self, log: Log, learned: State, scaling: Array | None = None) -> None:
        self.log, self._learned = log, learned
        self.signals: list[Signal] = [
            kind(log, learned[kind.name]) for kind in SIGNALS if kind.applies(log)
        ]
        terms = [term for signal in self.signals for term in signal.terms]
        self._measured = [term for term in terms if callable(term.measure)]
        self.terms = self._measured + [term for term in terms if not callable(term.measure)]
        *_, standing = (each.standing for each in self.signals if each.standing is not None)
        self.fill_order = np.argsort(-standing, kind="stable").astype(np.int32)
        self._narrow_fill_orders = Recent[Array]()
        scaling = self._find_scaling() if scaling is None else scaling
        self._scaling = checked_array(scaling, np.float32, (2, len(self._measured)))
        if not np.isfinite(self._scaling).all():
            raise ValueError("the scaling of the terms has NaN or an infinity")
        self.scorers = Pool(lambda: self._make_scorer(self._scaling, squashes=True))

    @classmethod
    def learn(cls, log: Log, seed: int) -> Self:
        return cls(log, {kind.name: kind.learn(log, seed) for kind in SIGNALS if kind.applies(log)})

    def state(self) -> State:
        names = [term.name for term in self.terms]
        return {"signals": self._learned, "scaling": self._scaling, "terms": names}

    def fill_order_under(self, rules: Rules) -> Array:
        """Return `fill_order`. For a narrow filter it is cut once, to spare every list a search."""
        order, denied = self.fill_order, rules.denied
        if denied is None or rules.few_allowed is None:
            return order
        return self._narrow_fill_orders.get(id(denied), lambda: order[denied[order] == 0], denied)

    def measure(self, histories: Histories, extras: Array, with_own: bool) -> Iterator[Measured]:
        """Yield the histories' candidates and their terms, a block at a time.

        Args:
            histories: The people.
            extras: A row of further candidates for each.
            with_own: Whether their own items are candidates too.
        """
        return self._measure(self.scorers, histories, extras, with_own)

    def _measure(
        self, scorers: Pool[MixScorer], histories: Histories, extras: Array, with_own: bool
    ) -> Iterator[Measured]:
        def measure_task(task: slice) -> Measured:
            with scorers.lend() as scorer:
                scorer.ask(None, histories, self.fill_order)
                return Measured(
                    *scorer.collect(task.start, extras[task], with_own, _TASK_CANDIDATES)
                )

        return run(measure_task, iter(chunks(len(histories.users), _TASK_USERS)), self.log.threads)

    def _find_scaling(self) -> Array:
        """Find each term's mean, or its mean size, over the candidates of evenly spaced users."""
        n_users, n_measured = len(self.log.ratings.users), len(self._measured)
        users = np.arange(0, n_users, 1 + n_users // _CALIBRATION_USERS)
        scaling = np.array([np.zeros(n_measured), np.ones(n_measured)], np.float32)
        scorers = Pool(lambda: self._make_scorer(scaling, squashes=False))
        no_extras = np.zeros((len(users), 0), np.int32)
        blocks = self._measure(scorers, Histories.of_users(users), no_extras, with_own=False)
        values = np.hstack([block.terms for block in blocks])
        for at, term in enumerate(self._measured if values.size else ()):
            if term.scaling == "centered":
                scaling[0, at] = values[at].mean()
            elif term.scaling == "squashed" and (size := np.abs(values[at]).mean()) > _MIN_SIZE:
                scaling[1, at] = 1 / size
        return scaling

    def _make_scorer(self, scaling: Array, squashes: bool) -> MixScorer:
        log, names = self.log, [term.name for term in self._measured]
        keeps_latest = not log.ratings.is_event_log
        max_chosen = _MAX_CHOSEN if log.traits.has_order else len(log.listed)
        factors = [term.measure for term in self.terms if not callable(term.measure)]
        measures = [term.measure() for term in self.terms if callable(term.measure)]
        for term, measure in zip(self._measured, measures, strict=True):
            if term.twin is not None and isinstance(measure, Links):
                measure.twin = measures[names.index(term.twin)]
        return MixScorer(
            Profile(
                log.timelines, len(log.listed), log.traits.basket_size, keeps_latest, max_chosen
            ),
            measures,
            scaling[0],
            scaling[1],
            np.array(
                [squashes and term.scaling == "squashed" for term in self._measured], np.uint8
            ),
            np.array([[names.index(name) for name in pair] for pair in factors], np.int32),
            len(log.listed),
            _N_CANDIDATES_WITH_ORDER if log.traits.has_order else _N_CANDIDATES,
        )
