"""What every model shares: fitting, id handling, clipping and the reasons for fallbacks."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from ptree.arrays import Array, check_whole
from ptree_cf.ids import UNKNOWN, as_ids, as_series, is_one_id
from ptree_cf.ratings import Ratings, check_ratings

if TYPE_CHECKING:
    import polars as pl

FALLBACKS = ("unknown user", "unknown item", "unknown user and item", "no neighbors")


class Queries(NamedTuple):
    """Pairs to predict, as places in the training ids, which may be UNKNOWN."""

    users: Array
    items: Array
    item_ids: Array | None = None  # for a model that knows items that nobody has rated

    @property
    def known(self) -> Array:
        return np.flatnonzero((self.users != UNKNOWN) & (self.items != UNKNOWN))


class Estimates(NamedTuple):
    values: Array
    neighbors: Array | None = None  # how many voted, in a model that has them


class Model(ABC):
    """A subclass keeps each option under its own name, and works on places instead of ids."""

    _ratings: Ratings | None = None
    _needs_ratings: ClassVar[bool] = True
    _options_after_fit: ClassVar[tuple[str, ...]] = ()  # those that `_fit` does not read

    def __init__(self, threads: int | None) -> None:
        self.threads = None if threads is None else check_whole(threads, "threads", 1)

    @abstractmethod
    def _fit(self, ratings: Ratings) -> None: ...

    @abstractmethod
    def _estimate(self, queries: Queries) -> Estimates:
        """Unclipped predictions."""

    def fit(self, ratings: Ratings) -> Self:
        """Learn from `ratings`, and return the model."""
        check_ratings(ratings)
        if ratings.is_purchase_log and self._needs_ratings:
            raise ValueError(
                f"{type(self).__name__} needs ratings, and this is a purchase log: use ItemKNN"
            )
        self._ratings = None  # so that a fit that stops halfway leaves no mixed model
        self._fit(ratings)
        self._ratings = ratings
        return self

    @property
    def ratings(self) -> Ratings:
        """What the model was fitted on."""
        return self._check_fitted()

    def _check_fitted(self) -> Ratings:
        if self._ratings is None:
            raise ValueError(f"this {type(self).__name__} is not fitted: call fit(ratings) first")
        return self._ratings

    def predict(self, users: Any, items: Any, *, clip: bool = True, details: bool = False) -> Any:
        """The predicted rating of each pair, as a float array clipped to the ratings' scale.

        One id on either side is paired with all of the other, and one on both gives a float.
        With `details`, a table: user, item, prediction, neighbors if the model has them, and
        fallback, which is null or the reason why the model could not do its full work.
        """
        ratings = self.ratings
        if ratings.is_purchase_log:
            raise ValueError("a purchase log has no ratings to predict: use similar_items")
        raw = [as_ids(users, "user"), as_ids(items, "item")]
        for side, ids in enumerate((users, items)):
            if is_one_id(ids):
                raw[side] = raw[side].repeat(len(raw[1 - side]))
        if len(raw[0]) != len(raw[1]):
            raise ValueError(f"arrays of unequal length: {len(raw[0])} users, {len(raw[1])} items")

        places = ratings.user_ids.find(raw[0]), ratings.item_ids.find(raw[1])
        values, neighbors = self._estimate(Queries(*places, raw[1]))
        if clip:
            values = values.clip(*ratings.scale)
        if details:
            return _details(raw, places, Estimates(values, neighbors))
        return float(values[0]) if is_one_id(users) and is_one_id(items) else values

    def options(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def with_options(self, **changes: Any) -> Self:
        """An unfitted copy, with these options changed."""
        return type(self)(**self.options() | changes)

    def _view(self, **attributes: Any) -> Self:
        """A copy that shares all that this model has learned, apart from `attributes`."""
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__ | attributes
        return view

    def __getstate__(self) -> tuple[dict[str, Any], Ratings | None]:
        """A copy or a pickle holds the options and the ratings, and fits again."""
        return self.options(), self._ratings

    def __setstate__(self, state: tuple[dict[str, Any], Ratings | None]) -> None:
        options, ratings = state
        type(self).__init__(self, **options)
        if ratings is not None:
            self.fit(ratings)

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = {k: v for k, v in self.options().items() if v != defaults[k].default}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in changed.items())})"


def check_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as ItemKNN(), not {model!r}")
    return model


def _details(raw: list[Array], places: tuple[Array, Array], estimates: Estimates) -> pl.DataFrame:
    import polars as pl

    table: dict[str, Any] = {
        "user": as_series(raw[0]),
        "item": as_series(raw[1]),
        "prediction": estimates.values,
    }
    reasons = (places[0] == UNKNOWN) + 2 * (places[1] == UNKNOWN)
    if estimates.neighbors is not None:
        table["neighbors"] = estimates.neighbors
        reasons[(reasons == 0) & (estimates.neighbors == 0)] = len(FALLBACKS)
    table["fallback"] = pl.Series([None, *FALLBACKS], dtype=pl.String).gather(reasons)
    return pl.DataFrame(table)
