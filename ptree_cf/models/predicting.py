"""The part of `Model` that holds what was learned, and predicts ratings with it."""

from __future__ import annotations

from typing import Any, ClassVar

from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.raw_ids import is_one_id
from ptree_cf.models.fitted import Fitted, RatingsSummary
from ptree_cf.models.predictions import Queries, details_table, paired_ids, paired_times


class PredictionCalls:
    """The calls that predict. They turn ids into indices, and ask the `Fitted`."""

    predicts_ratings: ClassVar[bool] = True

    _fitted: Fitted | None = None

    @property
    def fitted(self) -> Any:
        """The `Fitted` that `train` returned. It is a ValueError if the model is not fitted."""
        if self._fitted is None:
            raise ValueError(f"this {type(self).__name__} is not fitted: call fit(ratings) first")
        return self._fitted

    @property
    def ratings(self) -> Ratings:
        """The ratings that the model was fitted on."""
        ratings: Ratings = self.fitted.ratings
        return ratings

    def predict(
        self, users: Any, items: Any, *, times: Any = None, clip: bool = True, details: bool = False
    ) -> Any:
        """Predict the rating of each pair of a user and an item.

        Args:
            users: User ids, or one id to pair with every item.
            items: Item ids, or one id to pair with every user.
            times: When each rating is given, or one time for all. `BayesianSVD` and `Blend` use
                them, if their training ratings had times.
            clip: Whether to keep predictions within the scale of the training ratings.
            details: Whether to return a table that says how each prediction was made.

        Returns:
            A float array in the order of the pairs, or a float for one user and one item. With
            `details`, a frame of user, item, prediction, std and neighbors (if the model has them)
            and fallback, which is null or the reason why the model could not do its full work.

        Examples:
            >>> model = cf.SlopeOne().fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [5, 3, 4]))
            >>> model.predict(2, "b", clip=False)
            2.0
            >>> model.predict([2, 9], "b", details=True)["fallback"].to_list()
            [None, 'unknown user']
        """
        fitted: Fitted = self._fitted or self.fitted
        known = self._check_predicts(fitted)
        user, item = known.user_ids.find_one(users), known.item_ids.find_one(items)
        if user != UNKNOWN and item != UNKNOWN and not details and times is None:
            value, (lowest, highest) = fitted.estimate_one(user, item), known.scale
            if clip and not lowest <= value <= highest:  # `min` and `max` take much longer.
                return lowest if value < lowest else highest
            return value
        user_ids, item_ids = paired_ids(users, items)
        indices = known.user_ids.find(user_ids), known.item_ids.find(item_ids)
        queries = Queries(*indices, item_ids, paired_times(times, len(item_ids)))
        estimates = fitted.estimate_any(queries)
        values = estimates.values.clip(*known.scale) if clip else estimates.values
        if details:
            return details_table(user_ids, queries, estimates._replace(values=values))
        return float(values[0]) if is_one_id(users) and is_one_id(items) else values

    @property
    def _has_predictions(self) -> bool:
        return self.predicts_ratings and not self.fitted.summary.is_event_log

    def _check_predicts(self, fitted: Fitted) -> RatingsSummary:
        if not self.predicts_ratings:
            raise ValueError(
                f"{type(self).__name__} ranks items and predicts no ratings: "
                "call recommend, or use ItemKNN"
            )
        if (summary := fitted.summary).is_event_log:
            raise ValueError("an event log has no ratings to predict: use recommend")
        return summary
