"""Closed k-NN against brute force."""

import pickle

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ptree import Table
from ptree.mining import ClosedKNNClassifier

pytestmark = pytest.mark.native

METRICS = "euclidean", "manhattan", "chebyshev", "hobbit"


def distances(rows, point, metric):
    if metric == "hobbit":
        return np.frexp((rows ^ point).max(axis=1))[1].astype(float)
    gaps = np.abs(rows.astype(float) - point)
    return {
        "euclidean": np.sqrt((gaps**2).sum(1)),
        "manhattan": gaps.sum(1),
        "chebyshev": gaps.max(1),
    }[metric]


def brute_force(rows, labels, points, k, metric):
    """Yield each point's class, each class's share of the votes, and the neighbourhood's mask."""
    classes = np.unique(labels)
    for point in points:
        found = distances(rows, point, metric)
        near = found <= np.sort(found)[min(k, len(rows)) - 1]
        votes = np.array([(near & (labels == each)).sum() for each in classes])
        sums = [sum(np.sort(found[near & (labels == each)]).tolist()) for each in classes]
        yield classes[np.lexsort((np.round(sums, 9), -votes))[0]], votes / near.sum(), near


def assert_exact(rows, labels, points, k, metric, convert=lambda values: values):
    """Compare with brute force. The classifier, but not the oracle, sees `convert(values)`."""
    model = ClosedKNNClassifier(k, metric).fit(convert(rows), labels)
    classes, shares, neighborhoods = zip(*brute_force(rows, labels, points, k, metric), strict=True)
    assert model.predict(convert(points)).tolist() == list(classes)
    found = model.predict_proba(convert(points))
    np.testing.assert_allclose(found, shares, atol=1e-15)
    assert model.classes_[found.argmax(axis=1)].tolist() == list(classes)
    for point, near in zip(convert(points)[:10], neighborhoods, strict=False):
        assert np.array_equal(model.neighborhood(point).to_bools(), near)


@pytest.mark.kernels
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("size", "bands", "top", "k"),
    [
        (1, 2, 9, 3),
        (65, 1, 9, 2),
        (130, 3, 256, 70),
        (900, 20, 4, 5),
        (9000, 3, 60_000, 4),
        (5000, 7, 30, 200),
    ],
)
def test_whole_numbers(isa, metric, size, bands, top, k):
    rng = np.random.default_rng(0)
    rows = (top * rng.random((size, bands)) ** 2).astype(np.int64)
    points = rng.integers(0, top + top // 4, (60, bands))
    assert_exact(rows, rng.integers(0, 4, size), np.vstack([points, rows[:10]]), k, metric)


@pytest.mark.parametrize("metric", METRICS[:3])
def test_floats_of_any_spread(metric):
    rng = np.random.default_rng(0)
    rows, points = (rng.standard_cauchy((size, 4)) * [1e-3, 1, 50, 0] for size in (3000, 100))
    assert_exact(rows, rng.choice(["a", "b", "c"], 3000), points + 1e-4, 5, metric)


@pytest.mark.parametrize("kind", ["f4", "f8"])
@pytest.mark.parametrize("metric", METRICS[:3])
def test_decimals_tie_as_they_do_on_paper(metric, kind):
    rng = np.random.default_rng(0)
    rows, points = rng.integers(-30, 30, (400, 2)), rng.integers(-30, 30, (100, 2))
    assert_exact(rows, rng.integers(0, 3, 400), points, 3, metric, lambda n: (n / 10).astype(kind))


def test_many_classes_and_points_in_column_order():
    rng = np.random.default_rng(0)
    rows, points = rng.integers(0, 40, (700, 3)), rng.integers(0, 40, (333, 3))
    assert_exact(rows, rng.integers(0, 30, 700), points, 40, "euclidean", np.asfortranarray)


@pytest.mark.kernels
@pytest.mark.parametrize("metric", METRICS)
def test_points_that_differ_only_in_their_last_column(isa, metric):
    """A batch of equal points takes a shorter path, which one unequal value must rule out."""
    rows = np.pad(np.arange(40)[:, None], ((0, 0), (63, 0)))
    assert_exact(rows, np.arange(40) // 20, rows[[0] * 31 + [39]], 3, metric)


@pytest.mark.kernels
@pytest.mark.parametrize("bands", [9, 64, 4097])
def test_a_lone_point_has_the_neighbours_that_it_has_in_a_batch(isa, bands):
    """Rows that shuffle the same numbers tie but for rounding, which depends on the sum's order."""
    rng = np.random.default_rng(0)
    rows = rng.permuted(np.tile(rng.random(bands), (100, 1)), axis=1)
    points = np.outer([0, 1], np.ones(bands))
    for metric in METRICS[:2]:
        model = ClosedKNNClassifier(3, metric).fit(rows, np.arange(100) % 7)
        assert np.array_equal(model.predict_proba(points[:1]), model.predict_proba(points)[:1])


def test_hobbit_widens_by_powers_of_two():
    rows = np.arange(90, 120)[:, None]
    for k, (low, high) in {2: (104, 105), 3: (104, 107), 5: (104, 111), 9: (96, 111)}.items():
        near = ClosedKNNClassifier(k, "hobbit").fit(rows, rows[:, 0] % 2).neighborhood([105])
        assert rows[near.to_bools(), 0].tolist() == list(range(low, high + 1))


@pytest.mark.parametrize("metric", METRICS)
def test_row_order_threads_and_pickling_change_nothing(metric):
    rng = np.random.default_rng(0)
    rows, labels = rng.integers(0, 12, (3000, 4)), rng.integers(0, 5, 3000)
    points = rng.integers(0, 12, (5000, 4))
    order = rng.permutation(3000)
    model = ClosedKNNClassifier(4, metric, threads=1).fit(rows, labels)
    shuffled = ClosedKNNClassifier(4, metric, threads=3).fit(rows[order], labels[order])
    shuffled = pickle.loads(pickle.dumps(shuffled))
    assert np.array_equal(model.predict_proba(points), shuffled.predict_proba(points))


@pytest.mark.slow_under_sanitizers
@parametrize_with_checks([ClosedKNNClassifier(), ClosedKNNClassifier(3, "chebyshev")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_search():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 2)) * [1, 1000]
    labels = (rows[:, 0] > 0) ^ (rng.random(400) < 0.2)
    pipeline = make_pipeline(StandardScaler(), ClosedKNNClassifier())
    search = GridSearchCV(pipeline, {"closedknnclassifier__k": [1, 25]}, cv=3).fit(rows, labels)
    assert search.best_params_ == {"closedknnclassifier__k": 25}
    assert search.best_score_ > 0.7


@pytest.mark.parametrize(
    ("metric", "accuracy"), [("euclidean", 0.9065), ("manhattan", 0.9075), ("chebyshev", 0.891)]
)
def test_statlog(data, metric, accuracy):
    train, test = (np.loadtxt(data(f"statlog-landsat/sat.{part}"), int) for part in ("trn", "tst"))
    model = ClosedKNNClassifier(3, metric).fit(train[:, :-1], train[:, -1])
    assert model.score(test[:, :-1], test[:, -1]) == pytest.approx(accuracy, abs=1e-9)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"k": 0}, [[1]], "k must be at least 1"),
        ({"metric": "cosine"}, [[1]], "metric must be one of"),
        ({"metric": "hobbit"}, [[-1]], "whole numbers from 0"),
        ({"metric": "hobbit"}, [[0.5]], "scale and round"),
        ({}, [[np.nan]], "NaN"),
        ({}, [[1e200]], "rescale"),
    ],
)
def test_bad_input(options, rows, message):
    with pytest.raises(ValueError, match=message):
        ClosedKNNClassifier(**options).fit(rows, [1])


def test_a_table_can_be_classified():
    table = Table({"a": [0, 1, 9], "b": [0.5, 0.5, 7]})
    assert ClosedKNNClassifier(1).fit(table, list("xyz")).predict(table).tolist() == list("xyz")
