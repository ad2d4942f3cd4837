"""The interface of every model. It deals with ids and options; a subclass works on places."""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from ptree._util.arrays import Array
from ptree._util.memory import check_free_memory
from ptree._util.validation import check_whole
from ptree.parallel.chunking import chunks
from ptree.parallel.dask import capacity, distribute
from ptree.storage.atomic_write import PathLike
from ptree_cf._validation import check_choice, check_flag
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.changes import RatingChanges
from ptree_cf.data.id_index import UNKNOWN, as_ids, is_one_id
from ptree_cf.data.ratings import Catalog, Ratings, check_ratings
from ptree_cf.data.user_rows import NewUser, UserRows
from ptree_cf.models.explanations import Explanation
from ptree_cf.models.predictions import Estimates, Queries, details_table, paired_ids
from ptree_cf.ranking.top_n import ROW_BYTES, Request, TopN, as_table, denied_ranks

if TYPE_CHECKING:
    import polars as pl

State = dict[str, Any]  # arrays, numbers and models, in dictionaries and lists
_TASK_USERS = 50_000


class Model(ABC):
    """A subclass keeps each option under its own name."""

    predicts_ratings: ClassVar[bool] = True
    needs_ratings: ClassVar[bool] = True
    _options_after_fit: ClassVar[tuple[str, ...]] = ()  # those that `_fit` does not read

    _ratings: Ratings | None = None
    _new_user: NewUser | None = None
    _reader: UserRowReader | None = None

    def __init__(self, threads: int | None) -> None:
        self.threads = None if threads is None else check_whole(threads, "threads", 1)

    @abstractmethod
    def _fit(self, ratings: Ratings, state: State | None) -> None:
        """With `state`, take that instead of learning it. It may come from a damaged file."""

    @abstractmethod
    def _learned(self) -> State | None:
        """What is costly or impossible to learn again from the ratings."""

    def _estimate(self, queries: Queries) -> Estimates:
        """Unclipped predictions."""
        raise NotImplementedError

    def _estimate_one(self, user: int, item: int) -> float:
        """The same for one known pair, for a model whose work is less than making arrays."""
        return float(self._predict_places(*np.array([[user], [item]], np.int32))[0])

    def _rank(self, request: Request, users: Array) -> TopN:
        """The lists of `users`, who may be UNKNOWN."""
        return request.by_prediction(self._predict_places, users, request.well_rated)

    def _rank_by_rating(self, request: Request, users: Array) -> TopN:
        return request.by_prediction(self._predict_places, users, 0)

    def _explain(self, query: Queries) -> Explanation:
        """One unclipped prediction."""
        raise NotImplementedError

    def _explain_rank(self, query: Queries) -> Explanation:
        """One score of `_rank`."""
        return self._explain(query)

    def _for_newcomer(self, new_user: NewUser) -> Self:
        """A view of this model in which the newcomer is user 0, and the only one to ask about."""
        return self._view(_new_user=new_user, _reader=None)

    def _update(self, changes: RatingChanges) -> Self:
        return self.with_options().fit(changes.ratings)

    def fit(self, ratings: Ratings) -> Self:
        """Learn from `ratings`, and return the model."""
        return self._fit_with(ratings, None)

    @property
    def ratings(self) -> Ratings:
        """What the model was fitted on."""
        return self._check_fitted()

    def predict(self, users: Any, items: Any, *, clip: bool = True, details: bool = False) -> Any:
        """The predicted rating of each pair, as a float array clipped to the ratings' scale.

        One id on either side is paired with all of the other, and one on both gives a float.
        With `details`, a table: user, item, prediction, neighbors if the model has them, and
        fallback, which is null or the reason why the model could not do its full work.
        """
        ratings = self._check_predicts()
        user, item = ratings.user_ids.find_one(users), ratings.item_ids.find_one(items)
        if user != UNKNOWN and item != UNKNOWN and not details:
            value, (lowest, highest) = self._estimate_one(user, item), ratings.scale
            return min(max(value, lowest), highest) if clip else value
        user_ids, item_ids = paired_ids(users, items)
        queries = Queries(
            ratings.user_ids.find(user_ids), ratings.item_ids.find(item_ids), item_ids
        )
        values, neighbors = self._estimate(queries)
        if clip:
            values = values.clip(*ratings.scale)
        if details:
            return details_table(user_ids, queries, Estimates(values, neighbors))
        return float(values[0]) if is_one_id(users) and is_one_id(items) else values

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        allow: Iterable[int | str] | None = None,
        deny: Iterable[int | str] | None = None,
        include_seen: bool = False,
        rank_by: Literal["auto", "rating"] = "auto",
        client: Any = None,
    ) -> pl.DataFrame:
        """The `n` best items for one user, several or all: user, rank, item, score, fallback.

        history: instead of users, someone new: a mapping from item to rating, or liked items.
        allow, deny: only these items, and never these. Both apply before the list is cut.
        rank_by: "rating" orders every item by its unclipped predicted rating.
        client: a Dask client, whose workers then share the users.

        An unknown user, and the rest of a short list, get the most rated items. Their fallback
        is "popular"; that of the others is null.
        """
        ratings, model = self.ratings, self
        if check_choice(rank_by, "rank_by", ("auto", "rating")) == "rating":
            self._check_predicts()
        if history is not None:
            model, places = self._meet(users, history)
            user_ids = None
        elif users is None:
            user_ids, places = ratings.users, np.arange(len(ratings.users), dtype=np.int32)
        else:
            user_ids, places = ratings.user_ids.distinct(users)
        length = min(check_whole(n, "n", 1), len(ratings.items))
        if len(places) > 1:
            check_free_memory(
                ROW_BYTES * length * len(places), f"{len(places):,} lists of {length:,}"
            )
        denied = denied_ranks(ratings, allow, deny)
        asked = model, length, denied, check_flag(include_seen, "include_seen"), rank_by
        if client is None or len(places) < 2:
            return as_table(ratings, user_ids, places, _choose(asked, places))
        size = min(_TASK_USERS, math.ceil(len(places) / (4 * capacity(client).slots)))
        tasks = [places[part] for part in chunks(len(places), size)]
        found = distribute(client, _choose, asked, tasks, "recommending")
        choices = TopN(*map(np.concatenate, zip(*found, strict=True)))
        return as_table(ratings, user_ids, places, choices)

    def explain(
        self,
        user: int | str | None = None,
        item: int | str | None = None,
        *,
        history: Any = None,
        of: Literal["auto", "prediction", "recommendation"] = "auto",
        clip: bool = True,
    ) -> pl.DataFrame:
        """The parts of a score: part, neighbor, rating, similarity, support, contribution.

        The contributions add up to what `predict` gives, or with `of="recommendation"` to the
        item's score in `recommend`. "auto" is the prediction, where the model makes one.
        """
        ratings, model = self.ratings, self
        if check_choice(of, "of", ("auto", "prediction", "recommendation")) == "auto":
            predicts = self.predicts_ratings and not ratings.is_purchase_log
            of = "prediction" if predicts else "recommendation"
        if item is None or (user is None and history is None):
            raise TypeError("explain needs an item, and a user or a history")
        if history is None:
            users = ratings.user_ids.find(as_ids([user], "user"))
        else:
            model, users = self._meet(user, history)
        query = Queries(users, ratings.item_ids.find(item_ids := as_ids([item], "item")), item_ids)
        if of == "recommendation":
            is_scored = len(query.known) and model._scores(query)
            return (model._explain_rank(query) if is_scored else Explanation({"popular": 0})).table(
                ratings
            )
        self._check_predicts()
        explanation = model._explain(query)
        if clip and (change := np.clip(total := explanation.total, *ratings.scale) - total):
            explanation.parts["clipping"] = change
        return explanation.table(ratings)

    def update(self, add: Ratings | None = None, remove_users: Any = None) -> Self:
        """A new model, without these users and then with these ratings. This one stays valid.

        A rating in `add` replaces the one for its pair, unless times show that it is older.
        """
        return self._update(RatingChanges.of(self.ratings, add, remove_users))

    def save(self, path: PathLike) -> None:
        """Write the model and its ratings to one file, which `ptree_cf.load` maps into memory."""
        from ptree_cf.models.persistence import save_model

        save_model(self, path)

    def options(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def with_options(self, **changes: Any) -> Self:
        """An unfitted copy, with these options changed."""
        return type(self)(**self.options() | changes)

    def _fit_with(self, ratings: Ratings, state: State | None) -> Self:
        check_ratings(ratings)
        if ratings.is_purchase_log and self.needs_ratings:
            raise ValueError(
                f"{type(self).__name__} needs ratings, and this is a purchase log: "
                "use ItemKNN, EASE or Popular"
            )
        # Neither an earlier fit nor one that stops halfway leaves anything behind.
        fitted = self.with_options()
        self.__dict__ = dict(fitted.__dict__)
        fitted._fit(ratings, state)
        self.__dict__ = fitted.__dict__ | {"_ratings": ratings}
        return self

    def _check_fitted(self) -> Ratings:
        if self._ratings is None:
            raise ValueError(f"this {type(self).__name__} is not fitted: call fit(ratings) first")
        return self._ratings

    @property
    def _catalog(self) -> Catalog:
        return self._check_fitted()

    def _check_predicts(self) -> Catalog:
        if not self.predicts_ratings:
            raise ValueError(
                f"{type(self).__name__} ranks items and predicts no ratings: "
                "call recommend, or use ItemKNN"
            )
        if (catalog := self._catalog).is_purchase_log:
            raise ValueError("a purchase log has no ratings to predict: use recommend")
        return catalog

    @property
    def _user_rows(self) -> UserRows:
        if self._new_user is not None:
            return self._new_user.user_rows
        return UserRows.of(self.ratings.columns, self.threads)

    def _history_reader(self) -> UserRowReader:
        if self._reader is None:
            self._reader = UserRowReader(self._user_rows)
        return self._reader

    def _scores(self, query: Queries) -> bool:
        """Whether a list could have this item for its score, and not only as filling."""
        columns = self.ratings.columns
        others = (columns.by_popularity != query.items[0]).astype(np.uint8)
        request = Request(columns, self._history_reader(), 1, others, True, self.threads)
        return bool(self._rank(request, query.users).counts[0, 0])

    def _predict_places(self, users: Array, items: Array) -> Array:
        return self._estimate(Queries(users, items)).values

    def _meet(self, user: Any, history: Any) -> tuple[Self, Array]:
        """The model to ask about someone with this history, and their place in it."""
        if user is not None:
            raise ValueError("give a user or a history, not both")
        new_user = NewUser.of(history, self.ratings)
        if not len(new_user.items):
            return self, np.array([UNKNOWN], np.int32)
        return self._for_newcomer(new_user), np.zeros(1, np.int32)

    def _view(self, **attributes: Any) -> Self:
        """A copy that shares all that this model has learned, apart from `attributes`."""
        view = object.__new__(type(self))
        view.__dict__ = self.__dict__ | attributes
        return view

    def __getstate__(self) -> tuple[Any, ...]:
        if self._ratings is None:
            return self.options(), None
        return self.options(), self.ratings, self._learned()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        options, ratings, *rest = state
        type(self).__init__(self, **options)
        if ratings is not None:
            self._fit_with(ratings, rest[0] if rest else None)

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = {k: v for k, v in self.options().items() if v != defaults[k].default}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in changed.items())})"


def _choose(asked: tuple[Model, int, Array | None, bool, str], users: Array) -> TopN:
    model, n, denied, include_seen, rank_by = asked
    user_rows = model._history_reader()
    request = Request(model.ratings.columns, user_rows, n, denied, include_seen, model.threads)
    return (model._rank if rank_by == "auto" else model._rank_by_rating)(request, users)


def check_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as ItemKNN(), not {model!r}")
    return model
