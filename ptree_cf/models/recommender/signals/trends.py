"""What people choose now."""

from functools import partial

import numpy as np

from ptree.parallel.chunking import CHUNK, balanced_chunks
from ptree_cf.models.fitted import State
from ptree_cf.models.recommender._measures import ItemValue
from ptree_cf.models.recommender._profile import add_capped
from ptree_cf.models.recommender.log import Log
from ptree_cf.models.recommender.signals.base import Signal, Term, item_values

_NAMES = "long trend", "short trend"  # One for each of the timelines' half-lives.
_MOST_PER_USER = 2  # So that one user, or a robot, cannot make a trend.


class Trends(Signal):
    """The logarithm of an item's count, in which old events have decayed."""

    name = "trends"

    @staticmethod
    def applies(log: Log) -> bool:
        return log.traits.has_calendar

    @staticmethod
    def learn(log: Log, seed: int) -> State:
        indptr, items, moments, weights, decays = log.timelines
        assert moments is not None
        assert decays is not None
        counts = np.zeros((len(_NAMES), len(log.listed)))
        for rows in balanced_chunks(np.diff(indptr), max(CHUNK, len(log.listed))):
            starts = indptr[rows.start : rows.stop + 1]
            chunk = slice(starts[0], starts[-1])
            is_like = True if weights is None else weights[chunk] > 0
            for count, left in zip(counts, decays[moments[chunk]].T, strict=True):
                add_capped(starts - starts[0], items[chunk], left * is_like, _MOST_PER_USER, count)
        return dict(zip(_NAMES, np.log1p(counts).astype(np.float32), strict=True))

    def __init__(self, log: Log, state: State) -> None:
        trends = {name: item_values(log, state[name]) for name in _NAMES}
        self.standing = np.add(*trends.values())
        self.terms = [
            Term(name, "trending", partial(ItemValue, values), 0.1, "centered")
            for name, values in trends.items()
        ]
