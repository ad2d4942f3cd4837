"""Scoring a model on ratings that it has not seen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings, check_ratings
from ptree_cf.models.base import Model, check_model

if TYPE_CHECKING:
    pass

USUAL_N = 10


def evaluate(model: Model, test: Ratings, n: int | None = None) -> dict[str, float]:
    """A fitted model's `rmse`, `mae` and share of `fallbacks`, over every rating in `test`.

    With `n`, also the `ndcg`, `precision`, `recall` and `coverage` of its top-n lists. Where
    there are no ratings to predict, there are only those, and `n` is 10 unless it is given.
    """
    check_model(model)
    check_ratings(test)
    if scores := score_predictions(model, test):
        return scores if n is None else scores | score_lists(model, test, n)
    return score_lists(model, test, USUAL_N if n is None else n)


def score_predictions(model: Model, test: Ratings) -> dict[str, float]:
    """Nothing, if there are no ratings to predict."""
    if not model.predicts_ratings or model.ratings.is_purchase_log or test.is_purchase_log:
        return {}
    users, items, values = test.to_coo()
    table = model.predict(test.users[users], test.items[items], details=True)
    fallbacks = 1 - table["fallback"].null_count() / len(table)
    return errors(table["prediction"].to_numpy(), values) | {"fallbacks": fallbacks}


def errors(predicted: Array, actual: Array) -> dict[str, float]:
    misses = np.abs(predicted - actual)
    return {"rmse": float(np.sqrt(np.square(misses).mean())), "mae": float(misses.mean())}


def score_lists(model: Model, test: Ratings, n: int) -> dict[str, float]:
    """Every test rating is relevant. Means are over the known users who have one."""
    n, known = check_whole(n, "n", 1), model.ratings
    is_known = known.user_ids.find(test.users) != UNKNOWN
    if not is_known.any():
        raise ValueError("the model knows none of the test users, so it has no lists to score")
    lists = model.recommend(test.users[is_known], n)
    users = test.user_ids.find(lists["user"].to_numpy())
    listed_items = lists["item"].to_numpy()
    items = test.item_ids.find(listed_items)
    is_hit = ~np.isnan(test.values_at(users, items))
    relevant = test.columns.row_counts()[is_known]
    discounts = 1 / np.log2(1 + lists["rank"].to_numpy())
    hits, gains = (
        np.bincount(users, is_hit * weights, len(test.users))[is_known]
        for weights in (1, discounts)
    )
    best = np.cumsum(1 / np.log2(2 + np.arange(min(n, relevant.max()))))
    return {
        "ndcg": float(np.mean(gains / best.take(relevant - 1, mode="clip"))),
        "precision": float(hits.mean() / n),
        "recall": float(np.mean(hits / relevant)),
        "coverage": len(np.unique(known.item_ids.find(listed_items))) / len(known.items),
    }
