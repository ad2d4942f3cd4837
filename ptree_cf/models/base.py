"""The base of every model: its options and its hooks, and fitting, updating and saving it."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ptree._util.validation import check_whole
from ptree.storage.atomic_write import PathLike
from ptree.storage.remote import StorageOptions, locate
from ptree_cf.data.changes import RatingChanges
from ptree_cf.data.item_features import ItemFeatures
from ptree_cf.data.listed_items import unlisted
from ptree_cf.data.ratings import Ratings, check_ratings
from ptree_cf.models.fitted import Fitted, RatingsSummary, State
from ptree_cf.models.lists.calls import ListCalls
from ptree_cf.models.lists.cluster import Lister, lists_for, no_rows
from ptree_cf.models.lists.maker import ListMaker, ListOptions
from ptree_cf.models.outline import is_outline, likes_of, refuse
from ptree_cf.models.persistence import save_model
from ptree_cf.models.registry import MODELS
from ptree_cf.ranking.top_n import IncludeSeen

if TYPE_CHECKING:
    import polars as pl


class Model(ListCalls, ABC):
    """A recommender: its options and, once it is fitted, what it has learned.

    A subclass keeps each argument of its constructor in an attribute of the same name, and defines
    `train`. It may also define `restore` and `retrain`. Everything else comes from this class.

    Args:
        threads: The most threads that a call may use. By default, all the CPUs that the process
            may use.

    Attributes:
        predicts_ratings: Whether the scores are ratings. If not, the model only makes lists.
        needs_ratings: Whether the model refuses an event log, which has no rating values.
        scores_new_items: Whether the model scores items that a user does not have yet.
        serving_options: The options that training does not read. Each must also be a field of the
            model's `Fitted`, and `tune` then tries all their values on one fit.
        list_options: The options that change only lists, which `tune` must then score.

    Examples:
        >>> class FittedMean(cf.Fitted):
        ...     def estimate(self, queries):
        ...         return np.full(len(queries.users), self.ratings.to_coo()[2].mean())
        >>> class Mean(cf.Model):
        ...     def train(self, ratings):
        ...         return FittedMean(ratings)
        >>> Mean().fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [5, 3, 1])).predict(2, "b")
        3.0
    """

    needs_ratings: ClassVar[bool] = True
    scores_new_items: ClassVar[bool] = True
    serving_options: ClassVar[tuple[str, ...]] = ()
    list_options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *, threads: int | None = None) -> None:
        self.threads = None if threads is None else check_whole(threads, "threads", 1)

    # The hooks. Each returns a new Fitted, and stores nothing on the model.

    @abstractmethod
    def train(self, ratings: Ratings) -> Fitted:
        """Learn from ratings. This is the hook behind `fit`.

        Args:
            ratings: The training ratings.

        Returns:
            What was learned.
        """

    def restore(self, ratings: Ratings, state: State) -> Fitted:
        """Rebuild what was saved, without learning anything. This is the hook behind `load`.

        Args:
            ratings: The training ratings.
            state: What `Fitted.state` returned. Its arrays are read-only, and may come from a
                damaged file, so raise a ValueError if they are malformed.

        Returns:
            A `Fitted` that answers as the saved one did.
        """
        if not isinstance(fitted := state.get("fitted"), Fitted):
            raise NotImplementedError(f"{type(self).__name__} must define restore, to match state")
        return fitted

    def retrain(self, fitted: Any, changes: RatingChanges) -> Fitted:
        """Learn from changes to the ratings. This is the hook behind `update`.

        By default the model is trained afresh.

        Args:
            fitted: What this model had learned before. It must stay as it is.
            changes: The changes. `changes.ratings` gives all the ratings after them.

        Returns:
            What the model has learned afterwards.
        """
        return self.train(changes.ratings)

    # The public calls. Those that answer questions are inherited.

    def fit(self, ratings: Ratings) -> Self:
        """Learn from ratings. If this fails or is interrupted, the model is left unfitted.

        Args:
            ratings: The training ratings, or an event log.

        Returns:
            This model.

        Examples:
            >>> cf.ItemKNN(k=20).fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [5, 3, 1]))
            ItemKNN(k=20)
        """
        self.check_trainable(ratings)
        self._fitted = self._list_maker = None
        # Making a copy checks the options again, in case one was assigned to.
        self._fitted = _checked(self.with_options().train(ratings))
        return self

    def update(
        self, add: Ratings | None = None, remove_users: Any = None, remove_items: Any = None
    ) -> Self:
        """Remove some users and items, and then add some ratings.

        Args:
            add: Ratings to add. One replaces the stored rating of its pair, unless their times
                show that it is the older. Events are appended to a log.
            remove_users: One user id or several, all of which must be known.
            remove_items: One item id or several, all of which must be known. The model is then
                trained afresh without them, and a user who has nothing else goes too. A model that
                lists unrated items also drops them from its `item_features`.

        Returns:
            A new model. This one stays as it was.

        Examples:
            >>> model = cf.SlopeOne().fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [5, 3, 4]))
            >>> model.update(add=cf.Ratings([3], ["b"], [4]), remove_users=[2]).ratings.users
            array([1, 3])
        """
        if is_outline(self.ratings):
            refuse("an update", "write new shards, and fit again")
        fitted, model, lost_features = self.fitted, self.with_options(), False
        features = self.options().get("item_features")
        if (
            remove_items is not None
            and isinstance(features, ItemFeatures)
            and not fitted.min_raters
        ):
            others, remove_items = unlisted(features, fitted.listed_items, remove_items)
            model = self.with_options(item_features=others if len(others.features) else None)
            lost_features = len(others.ids) < len(features.ids)
        changes = RatingChanges.of(self.ratings, add, remove_users, remove_items)
        if changes.needs_fresh_fit or lost_features:
            return model.with_fitted(model.train(changes.ratings))
        return model.with_fitted(model.retrain(fitted, changes))

    def save(self, path: PathLike, *, storage_options: StorageOptions = None) -> None:
        """Write the model and its ratings to one file, which `ptree_cf.load` opens.

        Args:
            path: The file, or a URL. If it exists, it stays whole until the new one is.
            storage_options: For a URL, the options of its fsspec file system.

        Examples:
            >>> cf.Popular().fit(cf.Ratings([1, 2], ["a", "a"])).save("model.ptree")
            >>> cf.load("model.ptree")
            Popular()
        """
        stored = self.to_stored()
        if type(self).restore is Model.restore and "fitted" not in stored["learned"]:
            raise TypeError(f"{type(self).__name__} must define restore, or no file of it can load")
        save_model(self, self.ratings, stored, locate(path, storage_options))

    def options(self) -> dict[str, Any]:
        """Return the arguments of the constructor, by name.

        Examples:
            >>> cf.SlopeOne("basic").options()
            {'scheme': 'basic', 'memory': None, 'threads': None}
        """
        try:
            return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        except AttributeError as error:
            raise TypeError(
                f"{type(self).__name__} must name each argument of its constructor, and keep it in "
                f"an attribute of that name: there is no self.{error.name}"
            ) from None

    def with_options(self, **changes: Any) -> Self:
        """Return an unfitted copy.

        Args:
            **changes: The options in which the copy differs.

        Examples:
            >>> cf.ItemKNN(k=20).with_options(closed=False)
            ItemKNN(k=20, closed=False)
        """
        return type(self)(**self.options() | changes)

    def with_fitted(self, fitted: Fitted) -> Self:
        """Return a fitted copy.

        Args:
            fitted: What one of this model's hooks returned.
        """
        model = self.with_options()
        model._fitted = _checked(fitted)  # noqa: SLF001 (another instance of this class)
        return model

    def to_stored(self) -> State:
        """Return all that a file or a pickle holds beside the options and the ratings."""
        return {"learned": self.fitted.state(), "lists": self._lists().state()}

    def load_stored(self, ratings: Ratings, stored: State) -> Self:
        """Become the fitted model that `to_stored` described, and return this model.

        Args:
            ratings: The training ratings.
            stored: What `to_stored` returned.
        """
        self._fitted = fitted = _checked(self.with_options().restore(ratings, stored["learned"]))
        lists = stored.get("lists")
        self._list_maker = ListMaker.of(fitted, self._has_predictions, self.threads, lists)
        if is_outline(ratings):
            self._list_maker.likes = likes_of(ratings, self.threads)
            self._list_maker.new_rows = no_rows()  # An empty history is answered with no fold-in.
        return self

    def _lister(
        self, n: int, allow: Any, deny: Any, at_most: Any, include_seen: IncludeSeen
    ) -> Lister:
        """Check the options of `recommend`, and return what makes the lists of a shard's users."""
        maker = self._lists()
        rules = maker.filters.rules(allow, deny, at_most)
        options = self._options(n, len(maker.listed_items), rules, include_seen, "auto")
        return partial(self._lists_for, options)

    def _lists_for(self, options: ListOptions, shard: Ratings, rows: int) -> Iterator[pl.DataFrame]:
        return lists_for(self._lists(), options, shard, rows)

    @property
    def _has_predictions(self) -> bool:
        return super()._has_predictions and not is_outline(self.fitted.summary)

    def _check_predicts(self, fitted: Fitted) -> RatingsSummary:
        if is_outline(summary := super()._check_predicts(fitted)):
            refuse("a predicted rating")
        return summary

    def check_trainable(self, ratings: Any) -> None:
        """Raise the error that `fit` would, if this model cannot learn from some data.

        Args:
            ratings: The data.
        """
        check_ratings(ratings)
        if ratings.is_event_log and self.needs_ratings:
            *others, last = (kind.__name__ for kind in MODELS.values() if not kind.needs_ratings)
            raise ValueError(
                f"{type(self).__name__} needs ratings, and this is an event log: "
                f"use {', '.join(others)} or {last}"
            )

    def __getstate__(self) -> tuple[Any, ...]:
        # The state leaves out indexes and native scorers, which are quicker to make than to copy.
        if self._fitted is None:
            return self.options(), None, None
        return self.options(), self.ratings, self.to_stored()

    def __setstate__(self, pickled: tuple[Any, ...]) -> None:
        options, ratings, stored = pickled
        type(self).__init__(self, **options)
        if ratings is not None:
            self.load_stored(ratings, stored)

    def __repr__(self) -> str:
        parameters = inspect.signature(type(self)).parameters
        changed = (
            f"{name}={value!r}"
            for name, value in self.options().items()
            if hasattr(value, "shape") or value != parameters[name].default  # Arrays have no bool.
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def _checked(fitted: Any) -> Fitted:
    if not isinstance(fitted, Fitted):
        raise TypeError(f"train, restore and retrain must return a Fitted, not {fitted!r}")
    return fitted


def require_model(model: Any) -> Model:
    """Return `model`, or raise a TypeError if it is something else."""
    if not isinstance(model, Model):
        raise TypeError(f"expected a model such as ItemKNN(), not {model!r}")
    return model
