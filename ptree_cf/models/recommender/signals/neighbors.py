"""What the same people choose: two sets of learned neighbour weights, as in `SparseEASE`."""

from typing import Any

import numpy as np

from ptree_cf.models.fitted import State
from ptree_cf.models.recommender._profile import View
from ptree_cf.models.recommender.log import Log
from ptree_cf.models.recommender.signals.base import LinkTerms, Signal, Term
from ptree_cf.ranking.sparse_weights import SparseWeights
from ptree_cf.similarity.ridge import learn_sparse_weights

_MIN_SHARE = 0.01  # Weaker links take much of the time, and add nothing beside the other signals.
_CLOSE_SHARE = 0.25  # An item's closest neighbours have at least this share of its largest weight.


class Neighbors(Signal):
    """Weights like `SparseEASE`'s, in which rare items and users with few items count for much.

    The closest neighbours get a term of their own, in which one strong link beats many weak ones.
    """

    name = "neighbors"

    @staticmethod
    def learn(log: Log, seed: int) -> State:
        links = _learn_links(log)
        return {"links": links.to_stored(), "closest": _closest(links).to_stored()}

    def __init__(self, log: Log, state: State) -> None:
        part, has_order = _part(log), log.traits.has_order
        near, closest = (LinkTerms(log, state[name], part) for name in ("links", "closest"))
        self.links = near.links
        self.terms = [
            near.term("neighbors", View.HISTORY, 1.7, n_proposed=60 if has_order else 100),
            closest.term("closest neighbors", View.HISTORY, 0),
            Term("neighbors, if popular", "popularity", ("neighbors", "popularity")),
        ]
        if has_order:
            self.terms[0] = self.terms[0]._replace(twin="recent neighbors")
            self.terms += [
                near.term("recent neighbors", View.RECENT, 0.3, n_proposed=30),
                closest.term("closest to last basket", View.LAST, 0, n_proposed=10),
            ]


class BroadNeighbors(Signal):
    """Weights that are shrunk so far that only what many people have in common is left."""

    name = "broad neighbors"

    @staticmethod
    def learn(log: Log, seed: int) -> State:
        options = {"regularization": 200, "popularity_penalty": 0.3, "activity_exponent": 0}
        return _learn_links(log, k=200, **options).to_stored()

    def __init__(self, log: Log, state: State) -> None:
        self.terms = [LinkTerms(log, state, _part(log)).term(self.name, View.HISTORY, 0)]


def _part(log: Log) -> str:
    return "bought with" if log.ratings.is_event_log else "liked with"


def _learn_links(log: Log, **options: Any) -> SparseWeights:
    learned = learn_sparse_weights(log.liked, min_share=_MIN_SHARE, threads=log.threads, **options)
    return log.links_for_listed(SparseWeights(*learned))


def _closest(links: SparseWeights) -> SparseWeights:
    """Keep the largest weights of each row, and square them."""
    lengths = np.diff(links.indptr)
    starts = links.indptr[:-1][lengths > 0]
    least = _CLOSE_SHARE * np.maximum.reduceat(links.values, starts).clip(0)
    kept = np.flatnonzero(links.values > least.repeat(lengths[lengths > 0]))
    indptr = kept.searchsorted(links.indptr)
    return SparseWeights(indptr, links.targets[kept], np.square(links.values[kept]))
