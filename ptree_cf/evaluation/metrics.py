"""Scoring a model on ratings that it has not seen."""

from __future__ import annotations

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings, check_ratings
from ptree_cf.models.base import Model, require_model

DEFAULT_N = 10


def evaluate(model: Model, test: Ratings, n: int | None = None) -> dict[str, float]:
    """Score a fitted model on ratings that it has not seen.

    Args:
        model: The fitted model.
        test: The held-out ratings.
        n: The length of the top-n lists to score as well. If there are no ratings to predict, only
            lists are scored, and `n` is 10 by default.

    Returns:
        The `rmse`, the `mae` and the share of `fallbacks` over every test rating; and for lists,
        their `ndcg`, `precision`, `recall` and `coverage`.

    Raises:
        ValueError: If some test ratings are also training ratings, or if the model knows none of
            the test's users and items.

    Examples:
        >>> model = cf.SlopeOne().fit(cf.Ratings([1, 1, 2], ["a", "b", "a"], [2, 4, 1]))
        >>> cf.evaluate(model, cf.Ratings([2], ["b"], [4]))
        {'rmse': 1.0, 'mae': 1.0, 'fallbacks': 0.0}
    """
    require_model(model)
    check_ratings(test)
    check_held_out(model.ratings, test)
    if scores := score_predictions(model, test):
        return scores if n is None else scores | score_lists(model, test, n)
    return score_lists(model, test, DEFAULT_N if n is None else n)


def check_held_out(train: Ratings, test: Ratings) -> None:
    """Refuse a test whose scores would mean nothing.

    In an event log a pair may recur, as people buy things again, and `score_lists` leaves it out.
    """
    users, items = train.user_ids.find(test.users), train.item_ids.find(test.items)
    if (users == UNKNOWN).all() and (items == UNKNOWN).all():
        raise ValueError("none of the test's users or items is in the training ratings")
    if not test.is_event_log and (count := np.count_nonzero(_is_in(train, test))):
        raise ValueError(
            f"{count:,} of the {len(test):,} test pairs are also in the training ratings, so the "
            "model has seen their answers: take them out of one side, or use split"
        )


def _is_in(train: Ratings, test: Ratings) -> Array:
    """Return whether each test pair, in the order of `to_coo`, is also a training pair."""
    users, items, _ = test.to_coo()
    users, items = train.user_ids.find(test.users)[users], train.item_ids.find(test.items)[items]
    is_in: Array = train.positions(users, items) != UNKNOWN
    return is_in


def score_predictions(model: Model, test: Ratings) -> dict[str, float]:
    """Return the errors of the predicted ratings, or nothing if there are none to predict."""
    if not model.predicts_ratings or model.ratings.is_event_log or test.is_event_log:
        return {}
    users, items, values = test.to_coo()
    table = model.predict(test.users[users], test.items[items], details=True)
    fallbacks = 1 - table["fallback"].null_count() / len(table)
    return errors(table["prediction"].to_numpy(), values) | {"fallbacks": fallbacks}


def errors(predicted: Array, actual: Array) -> dict[str, float]:
    misses = np.abs(predicted - actual)
    return {"rmse": float(np.sqrt(np.square(misses).mean())), "mae": float(misses.mean())}


def count_items_to_find(train: Ratings, test: Ratings) -> Array:
    """Count each test user's new items, or 0 for an unknown user. Refuse if there are none."""
    is_known = train.user_ids.find(test.users) != UNKNOWN
    if not is_known.any():
        raise ValueError("the model knows none of the test users, so it has no lists to score")
    if (train.item_ids.find(test.items) == UNKNOWN).all():
        raise ValueError("the model knows none of the test items, so no list could have one")
    counts = np.bincount(test.to_coo()[0][~_is_in(train, test)], minlength=len(test.users))
    counts[~is_known] = 0
    if not counts.any():
        raise ValueError("the known users' test pairs are all in training, so none is left to find")
    return counts


def score_lists(model: Model, test: Ratings, n: int) -> dict[str, float]:
    """Score top-n lists, as means over the known users who have a new item in the test.

    A list never has an item that its user had in training, so no such item counts as one to find.
    """
    n, known = check_whole(n, "n", 1), model.ratings
    new_counts = count_items_to_find(known, test)
    is_known = new_counts > 0
    lists = model.recommend(test.users[is_known], n)
    users = test.user_ids.find(lists["user"].to_numpy())
    listed_items = lists["item"].to_numpy()
    items = test.item_ids.find(listed_items)
    is_hit = ~np.isnan(test.values_at(users, items))
    relevant = new_counts[is_known]
    discounts = 1 / np.log2(1 + lists["rank"].to_numpy())
    hits = np.bincount(users, is_hit, len(test.users))[is_known]
    gains = np.bincount(users, is_hit * discounts, len(test.users))[is_known]
    ideal_gains = np.cumsum(1 / np.log2(2 + np.arange(min(n, relevant.max()))))
    return {
        "ndcg": float(np.mean(gains / ideal_gains.take(relevant - 1, mode="clip"))),
        "precision": float(hits.mean() / n),
        "recall": float(np.mean(hits / relevant)),
        "coverage": len(np.unique(known.item_ids.find(listed_items))) / len(known.items),
    }
