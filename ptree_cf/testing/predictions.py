"""Checks on predicted ratings. They pass over a model that predicts none."""

import numpy as np
import polars as pl

from ptree_cf.data.ratings import Ratings
from ptree_cf.evaluation.metrics import errors, evaluate
from ptree_cf.evaluation.splits import split
from ptree_cf.models.base import Model
from ptree_cf.testing.fixtures import (
    UNKNOWN_ID,
    example_rows,
    expect,
    expect_close,
    fit_copy,
    items_by_popularity,
    some_users,
)

# On the generated ratings, the users' or the items' means alone pass this, and no constant does.
_MAX_RMSE_RATIO = 0.98


def check_predictions_beat_the_mean(model: Model) -> None:
    if not model.predicts_ratings:
        return
    whole_stars = example_rows(300, 80).with_columns(pl.col("rating").ceil())
    train, test = split(Ratings.from_frame(whole_stars))
    rmse = evaluate(model.with_options().fit(train), test)["rmse"]
    of_mean = errors(train.to_coo()[2].mean(keepdims=True), test.to_coo()[2])["rmse"]
    expect(
        rmse < _MAX_RMSE_RATIO * of_mean,
        f"the RMSE of {rmse:.3f} must be clearly below that of the mean rating, {of_mean:.3f}",
    )


def check_a_pair_is_predicted_alike_in_any_batch(model: Model) -> None:
    if not model.predicts_ratings:
        return
    fitted, users = fit_copy(model), some_users()
    items = items_by_popularity()[::4][: len(users)]
    batch = fitted.predict(users, items, clip=False)
    singly = [fitted.predict(*pair, clip=False) for pair in zip(users, items, strict=True)]
    expect_close(singly, batch, "a pair's prediction must not depend on the other pairs")
    expect(fitted.predict([], []).shape == (0,), "no pairs must give no predictions")


def check_unknown_ids_get_a_marked_fallback(model: Model) -> None:
    if not model.predicts_ratings:
        return
    users, items = [UNKNOWN_ID, some_users()[0]], [items_by_popularity()[0], UNKNOWN_ID]
    table = fit_copy(model).predict(users, items, details=True)
    expect(table["prediction"].is_finite().all(), "an unknown id must get a finite prediction")
    expect(
        table["fallback"].to_list() == ["unknown user", "unknown item"],
        "the details must say which id was unknown",
    )


def check_contributions_add_up_to_a_prediction(model: Model) -> None:
    if not model.predicts_ratings:
        return
    fitted = fit_copy(model)
    users = [*some_users()[:8], UNKNOWN_ID, some_users()[0]]
    items = [*items_by_popularity()[::8][:9], UNKNOWN_ID]
    for clip in True, False:
        parts = (fitted.explain(*pair, clip=clip) for pair in zip(users, items, strict=True))
        expect_close(
            [each["contribution"].sum() for each in parts],
            fitted.predict(users, items, clip=clip),
            "the contributions must add up to the prediction",
        )


def check_ranking_by_rating_follows_the_predictions(model: Model) -> None:
    if not model.predicts_ratings:
        return
    fitted, items = fit_copy(model), items_by_popularity()
    for user in some_users()[:4]:
        best = np.sort(fitted.predict(user, items, clip=False))[::-1][:10]
        scores = fitted.recommend(user, 10, rank_by="rating", include_seen=True)["score"]
        expect_close(scores, best, "with request.by_rating, top_n must order by estimate")
