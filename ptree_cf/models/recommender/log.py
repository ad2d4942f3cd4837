"""The training data as the signals see it, and what it has to offer them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.item_features import ItemFeatures
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.recommender.timelines import Timelines
from ptree_cf.ranking.likes import Likes
from ptree_cf.ranking.sparse_weights import SparseWeights

# Times are only an order if this share of the users start at the first, and few reach the last.
_SAME_START_SHARE = 0.9
_HOLDOUT_OF_SPLIT = {"random": "random", "user": "random", "last": "last"}
_LIGHTEST_LIKE = 0.3  # The weight of the lowest rating that is a like. The top rating has 1.
_DISLIKE = -0.01  # Signals take the root of a weight, so a dislike undoes a tenth of a like.
_WEIGHT_RANGE = 1e-6, 1e9  # of an event, over the typical one's


class Traits(NamedTuple):
    """What the data has. They are found once, so that every part of it gets the same signals.

    Attributes:
        holdout: How events are held out to learn the mix: "time", "last" or "random".
        has_order: Whether the times tell in which order a user's events happened.
        has_calendar: Whether they also tell when, in a way that compares between users.
        basket_size: The mean number of events in a basket, rounded. It is 0 without an order.
        unit: For an event log the median weight, and for ratings the lowest that is a like.
    """

    holdout: str
    has_order: bool
    has_calendar: bool
    basket_size: int
    unit: float

    @classmethod
    def from_stored(cls, stored: dict[str, Any], ratings: Ratings) -> Self:
        """Rebuild from `_asdict`, which a damaged file may have changed."""
        self = cls(**stored)
        check_whole(self.basket_size, "basket_size", 0)
        needs_times = self.has_order or self.has_calendar
        is_unit_valid = math.isfinite(self.unit) and (self.unit > 0 or not ratings.is_event_log)
        if not is_unit_valid or (needs_times and ratings.times is None):
            raise ValueError("the traits do not match the ratings")
        return self


@dataclass(eq=False)
class Log:
    """Ratings or events, with what the signals derive from them on first use."""

    ratings: Ratings
    traits: Traits
    item_features: ItemFeatures | None
    threads: int | None

    @classmethod
    def of(
        cls, ratings: Ratings, holdout: str, item_features: ItemFeatures | None, threads: int | None
    ) -> Self:
        """Find the traits of some data. `holdout` is the option of `Recommender`."""
        if holdout == "auto":
            holdout = _HOLDOUT_OF_SPLIT.get(str(ratings.split_by), "auto")
        uses_times = holdout != "random" and ratings.times is not None
        traits = Traits("random", uses_times, False, 0, _unit_of(ratings, threads))
        self = cls(ratings, traits, item_features, threads)
        if uses_times:
            self.traits = _with_traits_of_times(traits, holdout, self.timelines)
        return self if self.traits.has_order else replace(self)  # The copy has no timelines yet.

    @cached_property
    def listed(self) -> ListedItems:
        features = self.item_features
        return ListedItems(self.ratings, None if features is None else features.ids)

    @cached_property
    def timelines(self) -> Timelines:
        columns = self.ratings.columns
        is_plain = self.ratings.is_event_log and self.ratings.pair_weights() is None
        if is_plain and not self.traits.has_order:  # The store's own index by user is then enough.
            indptr, items, _ = columns.by_row(self.threads)
            return Timelines(indptr, items.astype(np.int32, copy=False))
        return self.timelines_of(self.ratings, columns.popularity_index)

    def timelines_of(self, ratings: Ratings, labels: Array) -> Timelines:
        """Order any events as this log's are, with `labels[i]` in the place of their item i."""
        users, items, times, values = ratings.to_events()
        if not ratings.is_event_log:
            values = ratings.to_coo()[2]
        weights = None if values is None else self.weigh(values)
        items, times = labels[items], times if self.traits.has_order else None
        del values
        return Timelines.of(users, items, times, weights, self.threads)

    def weigh(self, values: Array) -> Array:
        """Turn ratings, or the weights of events, into weights of about 1.

        A log's weights count by their logarithm, so that one bulk order cannot drown the rest.
        """
        unit, (_, highest) = self.traits.unit, self.ratings.scale
        if self.ratings.is_event_log:
            weights: Array = np.log2(1 + (values / unit).clip(*_WEIGHT_RANGE))
            return weights.astype(np.float32)
        below_top = np.maximum(highest - values, 0).astype(np.float32)
        slope = (1 - _LIGHTEST_LIKE) / (highest - unit) if highest > unit else 0
        return np.where(values < unit, np.float32(_DISLIKE), 1 - np.float32(slope) * below_top)

    @cached_property
    def liked(self) -> ColumnSet:
        """Who likes what. In an event log, that is who has what."""
        columns = self.ratings.columns
        if self.ratings.is_event_log or self.traits.unit <= self.ratings.scale[0]:
            return columns
        lowest, step = columns.grid.intercept_and_slope
        return columns.where(
            lambda _, codes: lowest + step * codes >= self.traits.unit, self.threads
        )

    @cached_property
    def like_counts(self) -> Array:
        """The number of users who like each listed item."""
        return self.for_listed(self.liked.counts[self.liked.by_popularity])

    def for_listed(self, rows: Array) -> Array:
        """Give each listed item its row of `rows`, which are in the popularity order of `liked`."""
        if self._is_liked_order_listed:
            return rows
        listed = np.zeros((len(self.listed), *rows.shape[1:]), rows.dtype)
        listed[self._listed_of_liked] = rows
        return listed

    def links_for_listed(self, links: SparseWeights) -> SparseWeights:
        """Do the same for the rows and the columns of a matrix."""
        if self._is_liked_order_listed:
            return links
        from scipy import sparse

        count, labels = len(self.listed), self._listed_of_liked
        sources = labels.repeat(np.diff(links.indptr))
        entries = links.values, (sources, labels[links.targets])
        return SparseWeights.from_csr(sparse.csr_array(entries, (count, count)))

    def can_be_learned(self) -> bool:
        """Return whether somebody likes something, and any features describe a rated item."""
        features, rated = self.item_features, self.ratings.item_ids
        is_described = features is None or (rated.find(features.ids.values) != UNKNOWN).any()
        return bool(is_described and self.like_counts.any())

    @property
    def _is_liked_order_listed(self) -> bool:
        return self.liked is self.ratings.columns and len(self.listed) == len(self.liked)

    @property
    def _listed_of_liked(self) -> Array:
        labels: Array = self.listed.popularity_index[self.liked.by_popularity]
        return labels


def _unit_of(ratings: Ratings, threads: int | None) -> float:
    if not ratings.is_event_log:
        return Likes(ratings.columns, threads).threshold
    weights = None if ratings.pair_weights() is None else ratings.to_events().weights
    return 1.0 if weights is None else float(np.median(weights))


def _with_traits_of_times(traits: Traits, holdout: str, timelines: Timelines) -> Traits:
    indptr, _, moments, _, decays = timelines
    assert moments is not None
    assert decays is not None
    if len(decays) == 1:  # One time for all says nothing.
        return traits._replace(has_order=False)
    start_together = np.mean(moments[indptr[:-1]] == 0) >= _SAME_START_SHARE
    most_reach_the_end = np.median(decays[moments[indptr[1:] - 1], 0]) >= 0.5
    has_calendar = bool(holdout == "time" or most_reach_the_end or not start_together)
    return traits._replace(
        holdout="time" if has_calendar and holdout != "last" else "last",
        has_calendar=has_calendar,
        basket_size=round(len(moments) / int(timelines.opens_basket().sum())),
    )
