"""What a model has learned, and the questions that it answers by index."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.biases import Biases, BiasEstimator
from ptree_cf.data.id_index import UNKNOWN, IdIndex
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.data.new_user import NewUser
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.ranking._scorers import PairScorer
from ptree_cf.ranking._top_n import Scorer
from ptree_cf.ranking.explanations import Explanation
from ptree_cf.ranking.top_n import TopN, TopNRequest
from ptree_cf.similarity.neighbors import NeighborLists

State = dict[str, Any]  # Arrays and JSON values, in dictionaries and lists to any depth.


class RatingsSummary(Protocol):
    """The part of `Ratings` that `predict` needs."""

    user_ids: IdIndex
    item_ids: IdIndex
    is_event_log: bool

    @property
    def scale(self) -> tuple[float, float]: ...


@dataclass(eq=False)
class Fitted(ABC):
    """The result of `Model.train`: what was learned, and how to score with it.

    A subclass is a dataclass with a field for each thing that it learned, and must define
    `estimate`. It never sees an id: users and items are indices into `ratings.users` and
    `ratings.items`. Threads share it, so nothing in it may change once it is made, apart from
    caches.

    Attributes:
        ratings: The training ratings.
        threads: The most threads that a call may use, or None for all the CPUs.
        handles_unknown_ids: Whether `estimate` and `explain` are also asked about pairs in which
            an index is -1, for an id that was not in training. If not, such a pair gets the mean
            rating, plus the item's bias if the item is known.
        has_list_scores: Whether a model that predicts ratings also has scores of its own for lists,
            in `top_n` and `list_scores`. If not, its predictions weigh an item-based k-NN's lists.
        min_raters: The raters that an item needs to be scored in a list. By default two, because
            what one person alone has rated says nothing about anyone else. With 0, all the
            `listed_items` are scored.
        reads_only_rows: Whether `top_n`, after a fold-in, knows the user only by the row that the
            request has for them. One call then serves all of `histories`, without a fold-in each.
    """

    ratings: Ratings
    threads: int | None = field(default=None, kw_only=True)

    handles_unknown_ids: ClassVar[bool] = False
    has_list_scores: ClassVar[bool] = False
    min_raters: ClassVar[int] = 2
    reads_only_rows: ClassVar[bool] = False

    # The hooks. A subclass defines the first, and may replace any of the others.

    @abstractmethod
    def estimate(self, queries: Queries) -> Estimates | Array:
        """Score pairs of a user and an item.

        Args:
            queries: The pairs, as the index arrays `queries.users` and `queries.items`.

        Returns:
            A float for each pair: its unclipped rating or, from a model that predicts none, its
            score in a list. `Estimates` adds the number of neighbours that voted.
        """

    def estimate_one(self, user: int, item: int) -> float:
        """Score one known pair. Replace this if the work is less than that of making arrays.

        Args:
            user: The user's index.
            item: The item's index.

        Returns:
            What `estimate` gives for the pair.
        """
        return float(self.score_pairs(*np.array([[user], [item]], np.int32))[0])

    def top_n(self, request: TopNRequest, users: Array) -> TopN:
        """Select each user's best items. By default, every candidate is scored by `estimate`.

        A model that predicts ratings is asked only for `rank_by="rating"`, unless it sets
        `has_list_scores`. It must then heed `request.by_rating`.

        Args:
            request: The length of the lists and their filters, which its methods apply.
            users: The users' indices, with -1 for one who is unknown.

        Returns:
            What one of the `select` methods of `request` returns.
        """
        if self.pair_scorer is not None:
            return request.select(self.pair_scorer, users)
        return request.select_by_scores(self.score_pairs, users)

    def list_scores(self, queries: Queries) -> Array:
        """Give the scores that `top_n` gives. By default they are those of `estimate`.

        This is the hook behind `score`, `audience` and `candidates`.

        Args:
            queries: Pairs of a known user and a listed item that has `min_raters`.

        Returns:
            A float for each pair, which is 0 if `top_n` would never score the pair.
        """
        return self.score_pairs(queries.users, queries.items)

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        """Find the nearest items. This is the hook behind `ComparesItems.similar_items`.

        Args:
            items: Indices into `listed_items`, or None for all of them.
            n: The most neighbours to find for each. To serve a filter it may be large.

        Returns:
            A list for each item, nearest first, which is short only if it has no more neighbours.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define nearest")

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        """Split one score into parts that add up to it. By default there is a single part.

        Args:
            query: One pair.
            in_list: Whether to explain the score from `top_n` rather than from `estimate`.

        Returns:
            The parts.
        """
        return Explanation({"score": float(self.estimate_any(query).values[0])})

    def fold_in(self, new_user: NewUser) -> Fitted:
        """Prepare to answer for a user who was not in training, or has done more since.

        Args:
            new_user: The new user's items and ratings.

        Returns:
            A `Fitted` in which index 0 is the new user. It is asked about no other user.

        Raises:
            NotImplementedError: Unless a subclass defines it.
        """
        raise NotImplementedError(
            f"{type(self).__name__} does not define fold_in, so the model cannot answer for a "
            "history: add the user with update(add=...) instead"
        )

    def state(self) -> State:
        """Return what `Model.restore` needs beside the ratings: arrays and JSON values.

        By default it is this object itself, which can be pickled but not saved.
        """
        return {"fitted": self}

    @cached_property
    def listed_items(self) -> ListedItems:
        """The items that lists and histories may have. By default, the rated ones.

        A model that also scores others, such as those with features, makes this a field, written
        `listed_items: ListedItems = field()`, that holds `ListedItems(ratings, extra_ids)`. It
        also sets `min_raters` to 0. Its hooks then get item indices beyond `ratings.items`.
        """
        return ListedItems(self.ratings)

    @cached_property
    def fill_order(self) -> Array | None:
        """The order in which items fill a short list and an unknown user's, such as by trend.

        It has the popularity index of every listed item, as int32. None puts the most rated first.
        """
        return None

    @property
    def uses_times(self) -> bool:
        """Whether `estimate` reads `queries.times`. If so, `evaluate` and commands pass them."""
        return False

    # What the rest of the library calls. These are not hooks.

    @cached_property
    def pair_scorer(self) -> PairScorer | None:
        """`estimate` in native code, which only the package's own models can supply."""
        return None

    @property
    def related_scorer(self) -> Scorer | None:
        """A native scorer that reaches further than `top_n`, to fill a narrow filter's lists."""
        return None

    @property
    def fold_in_all(self) -> Callable[[list[NewUser]], Fitted] | None:
        """A `fold_in` of many users, if there is one. Its result only has to make their lists."""
        return None

    @property
    def n_kept_nearest(self) -> int | None:
        """How many neighbours `nearest` can give an item, if it cannot compute any more."""
        return None

    @property
    def looks_ahead(self) -> bool:
        """Whether the lists are for what comes after each user's training events."""
        return False

    @cached_property
    def summary(self) -> RatingsSummary:
        """The ids and the scale of the ratings, which may be at hand when the ratings are not."""
        return self.ratings

    def estimate_any(self, queries: Queries) -> Estimates:
        """Call `estimate`, and answer for the unknown ids that it does not handle.

        Args:
            queries: Pairs in which either index may be -1.

        Returns:
            A score for each pair.
        """
        if self.handles_unknown_ids or len(known := queries.known) == len(queries.users):
            return _as_estimates(self.estimate(queries), len(queries.users))
        values = self._fallback.expected(np.full_like(queries.users, UNKNOWN), queries.items)
        if not len(known):
            return Estimates(values)
        return self.estimate_any(queries.subset(known)).among(known, values)

    def explain_any(self, query: Queries) -> Explanation:
        """Explain what `estimate_any` gives.

        Args:
            query: One pair, in which either index may be -1.

        Returns:
            The parts of its unclipped prediction.
        """
        if self.handles_unknown_ids or len(query.known):
            return self.explain(query, in_list=False)
        return Explanation(self._fallback.parts(UNKNOWN, int(query.items[0])))

    def score_pairs(self, users: Array, items: Array) -> Array:
        """Return the scores alone, in the form that `TopNRequest.select_by_scores` takes.

        Args:
            users: The user index of each pair.
            items: The item index of each pair.
        """
        return self.estimate_any(Queries(users, items)).values

    @cached_property
    def _fallback(self) -> Biases:
        # Its users' biases go unused, because after a fold-in index 0 is somebody else.
        return BiasEstimator(self.ratings.columns, self.threads).effects("baseline")


def _as_estimates(result: Estimates | Array, count: int) -> Estimates:
    if not isinstance(result, Estimates):
        result = Estimates(np.array(result, float))
        if not np.isfinite(result.values).all():
            raise ValueError("estimate returned NaN or an infinity")
    if (shape := result.values.shape) != (count,):
        raise ValueError(f"estimate was given {count} pairs, and returned the shape {shape}")
    return result
