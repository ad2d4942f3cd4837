"""What a signal must supply."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree_cf.models.fitted import State
from ptree_cf.models.recommender._measures import Links, Measure, squared_row_norms
from ptree_cf.models.recommender._profile import View
from ptree_cf.models.recommender.log import Log
from ptree_cf.ranking.sparse_weights import SparseWeights


class Sources(NamedTuple):
    """How a term comes from the user's items: it is a sum of their tallies times similarities.

    Attributes:
        view: The view that has the tallies.
        similarities: Called with the user's items and the item that is scored.
    """

    view: View
    similarities: Callable[[Array, int], Array]


class Term(NamedTuple):
    """One number about a user and an item, for which the mix learns a weight.

    Attributes:
        name: What `Recommender.weights` calls it.
        part: What `explain` calls it. Terms with the same part are added up there.
        measure: A function that makes its `Measure`, or the names of two terms to multiply.
        prior: Its weight where the held-out events say nothing.
        scaling: A "squashed" value is divided by its usual size, and then grows as its logarithm.
            A "centered" one has its usual value subtracted.
        only_own: Whether it counts only for the user's own items.
        sources: For a term that `explain` splits among the user's items.
        least: The lowest weight of a squashed term. None is negative, so more evidence never lowers
            a score, a dislike never raises one, and an explanation has no large parts that cancel.
        twin: The name of a later term of the same links, if both propose candidates.
    """

    name: str
    part: str
    measure: Callable[[], Measure] | tuple[str, str]
    prior: float = 0
    scaling: Literal["squashed", "centered", "plain"] = "plain"
    only_own: bool = False
    sources: Sources | None = None
    least: float = 0
    twin: str | None = None


class Signal(ABC):
    """One kind of evidence that a user will want an item.

    `learn` gives arrays, which are saved. The constructor takes them back, perhaps from a damaged
    file, so it checks them. It then sets `terms`.

    Attributes:
        name: What `Recommender.weights` and the saved files call it.
        terms: What it gives the mix.
        standing: A value for each item, if this signal should order the items that fill a list.
    """

    name: ClassVar[str]
    terms: list[Term]
    standing: Array | None = None

    @staticmethod
    def applies(log: Log) -> bool:
        """Return whether the data has what this signal needs."""
        return True

    @staticmethod
    @abstractmethod
    def learn(log: Log, seed: int) -> State:
        """Learn from the data."""

    @abstractmethod
    def __init__(self, log: Log, state: State) -> None: ...


class LinkTerms:
    """Makes the terms that add up a sparse matrix's rows for the user's items."""

    def __init__(self, log: Log, stored: State, part: str) -> None:
        self.links, self._part = SparseWeights.from_stored(stored, len(log.listed)), part
        self._squared_norms = squared_row_norms(self.links.indptr, self.links.values)

    def term(self, name: str, view: View, prior: float, n_proposed: int = 0) -> Term:
        measure = partial(Links, self.links, self._squared_norms, view, n_proposed)
        sources = Sources(view, lambda own, item: self.links[own, item])
        return Term(name, self._part, measure, prior, "squashed", sources=sources)


def item_values(log: Log, stored: Any, *width: int) -> Array:
    """Return a stored array that has a finite number, or a row of them, for each listed item."""
    values = checked_array(stored, np.float32, (len(log.listed), *width))
    if not np.isfinite(values.min()) or not np.isfinite(values.max()):
        raise ValueError("a signal has NaN or an infinity")
    return values
