import numpy as np
import polars as pl
import pytest

import ptree_cf as cf
from ptree_cf.evaluation import folds_of

ROWS = cf.datasets.netflix_like(200, 60)
TIMES = np.random.default_rng(0).integers(0, 100, len(ROWS.values))
RATINGS = cf.Ratings(*ROWS, times=TIMES)


def rows(*parts):
    return sorted(row for part in parts for row in part.to_frame().rows())


@pytest.mark.parametrize("by", ["random", "user", "time"])
def test_a_split_divides_the_ratings_whatever_their_order(by):
    train, test = cf.split(RATINGS, 0.25, by)
    assert rows(train, test) == rows(RATINGS)
    assert len(test) / len(RATINGS) == pytest.approx(0.25, abs=0.03)
    backwards = cf.Ratings(*(column[::-1] for column in ROWS), times=TIMES[::-1])
    assert rows(cf.split(backwards, 0.25, by)[1]) == rows(test)


def test_kinds_of_split():
    assert len(cf.split(RATINGS, 0.3)[1]) == round(0.3 * len(RATINGS))
    assert rows(cf.split(RATINGS, seed=1)[1]) != rows(cf.split(RATINGS, seed=2)[1])
    train, test = cf.split(RATINGS, by="time")
    assert train.times.max() < test.times.min()
    train, _ = cf.split(RATINGS, 0.9, by="user")
    counts = np.bincount(ROWS.users)
    kept = np.bincount(train.to_frame()["user"])
    assert np.array_equal(kept, np.maximum(counts - np.rint(0.9 * counts), 1))


def test_every_rating_is_tested_once():
    folds = list(folds_of(RATINGS, 4, seed=0))
    assert rows(*(test for _, test in folds)) == rows(RATINGS)
    assert all(rows(train, test) == rows(RATINGS) for train, test in folds)
    assert np.ptp([len(test) for _, test in folds]) <= 1


def test_scores_worked_by_hand():
    model = cf.Baseline().fit(cf.Ratings([1, 2], [1, 2], [3, 3]))
    scores = cf.evaluate(model, cf.Ratings([1, 2, 1, 9], [2, 1, 1, 1], [3, 4, 1, 5]))
    assert scores == {"rmse": 1.5, "mae": 1.25, "fallbacks": 0.25}


def test_cross_validation_equals_its_folds():
    model = cf.ItemKNN(k=3, similarity="pearson")
    expected = [
        {"fold": fold, **cf.evaluate(cf.ItemKNN(k=3, similarity="pearson").fit(train), test)}
        for fold, (train, test) in enumerate(folds_of(RATINGS, 3, seed=4), 1)
    ]
    assert cf.cross_validate(model, RATINGS, folds=3, seed=4).equals(pl.DataFrame(expected))
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(1, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cf.split(RATINGS, 20), ValueError, "between 0 and 1"),
        (lambda: cf.split(RATINGS, by="item"), ValueError, "by must be one of"),
        (lambda: cf.split(cf.Ratings(*ROWS), by="time"), ValueError, "no times"),
        (lambda: cf.split(cf.Ratings([1], [1], [1])), ValueError, "none to test on"),
        (lambda: cf.cross_validate(cf.Baseline(), RATINGS, 1), ValueError, "at least 2"),
        (lambda: cf.cross_validate(cf.Baseline(), RATINGS, 10**6), ValueError, "too few"),
        (lambda: cf.cross_validate(cf.Baseline, RATINGS), TypeError, "expected a model"),
        (lambda: cf.evaluate(cf.Baseline(), cf.Ratings([1], [1])), ValueError, "purchase log"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
