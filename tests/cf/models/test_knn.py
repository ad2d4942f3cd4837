"""ItemKNN and UserKNN against dense NumPy, and what must not change its answers."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.dense import DenseKNN
from support.generated import SCALES, generate

import ptree
import ptree_cf as cf
from ptree_cf.similarity import pair_cache
from ptree_cf.similarity.measures import CORRECTIONS

pytestmark = pytest.mark.native

SIMILARITIES = ("cosine", "pearson", "adjusted_cosine", "combined", "baseline", "cooccurrence")


def sanitize_only(values, quick):
    """Return `values` as parameters, with all but `quick` marked as slow under the sanitizers."""
    slow = pytest.mark.slow_under_sanitizers
    return [value if value in quick else pytest.param(value, marks=slow) for value in values]


def assert_matches_dense(rows, asked, similarity, correction, **options):
    model = cf.ItemKNN(similarity=similarity, correction=correction, **options)
    found = model.fit(cf.Ratings(*rows)).predict(*asked, clip=False, details=True)
    expected, counts = DenseKNN(*rows, similarity, correction).predict(*asked, **options)
    np.testing.assert_array_equal(found["neighbors"], counts)
    np.testing.assert_allclose(found["prediction"], expected, atol=1e-6)
    np.testing.assert_array_equal(found["fallback"].is_null(), counts > 0)


@pytest.mark.parametrize("correction", CORRECTIONS)
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("scale", sanitize_only(SCALES, ["stars", "half stars"]))
def test_every_similarity_on_every_scale(scale, similarity, correction):
    assert_matches_dense(*generate(scale), similarity, correction, k=5)


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("effects", [None, "item", "baseline"])
@pytest.mark.parametrize(("k", "damping"), [(1, 0), (3, 0.2), (1000, 1)])
@pytest.mark.kernels
def test_every_prediction_option(isa, k, damping, effects, closed):
    options = {"k": k, "damping": damping, "effects": effects, "closed": closed}
    assert_matches_dense(*generate(users=30, items=200), "cosine", None, **options)


@pytest.mark.kernels
def test_defaults():
    rows, asked = generate(users=300, items=400)
    expected, _ = DenseKNN(*rows).predict(*asked)
    found = cf.ItemKNN().fit(cf.Ratings(*rows)).predict(*asked)
    np.testing.assert_allclose(found, expected.clip(1, 5), atol=1e-6)


def test_a_closed_neighborhood_keeps_ties():
    # With one co-rater, b, c and d are all at cosine 1 from a.
    ratings = cf.Ratings([1, 1, 1, 1, 2, 2, 2], list("abcdbcd"), [4, 4, 4, 4, 1, 2, 3])
    options = {"k": 1, "similarity": "cosine", "correction": None, "effects": None, "damping": 0}
    assert cf.ItemKNN(closed=True, **options).fit(ratings).predict(2, "a") == pytest.approx(2)
    assert cf.ItemKNN(closed=False, **options).fit(ratings).predict(2, "a") == pytest.approx(1)


def asymmetric(n, x, y, xx, yy, xy):
    """Not symmetric, and undefined where y is 4."""
    return (xy + x) / (yy + xx) / np.abs(y - 4)


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_a_similarity_function(correction):
    assert_matches_dense(*generate("half stars"), asymmetric, correction, k=5)


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize(
    "similarity", sanitize_only([*SIMILARITIES, asymmetric], ["cosine", "adjusted_cosine"])
)
def test_similarities_and_nearest_items(isa, similarity, memory):
    rows, _ = generate(users=40, items=330)
    dense = DenseKNN(*rows, similarity, None)
    model = cf.ItemKNN(similarity=similarity, correction=None, memory=memory).fit(cf.Ratings(*rows))
    for i, j in (0, 0), (0, 1), (1, 0), (5, 200), (17, 3):
        assert model.similarity(dense.items[i], dense.items[j]) == dense.s[i, j]
    for n in 3, 100, 10**9:
        expected = [row for i in range(len(dense.items)) for row in dense.nearest(i, n)]
        assert model.similar_items(n=n).rows() == expected
    some = [row for i in (9, 2, 9) for row in dense.nearest(i, 10)]
    assert model.similar_items(dense.items[[9, 2, 9]]).rows() == some
    assert model.similar_items(dense.items[2]).rows() == dense.nearest(2, 10)


@pytest.mark.parametrize("correction", CORRECTIONS)
@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.kernels
def test_similarity_is_symmetric_and_highest_with_itself(similarity, correction):
    ratings = cf.Ratings(*generate(users=40, items=8)[0])
    model = cf.ItemKNN(similarity=similarity, correction=correction, memory=0).fit(ratings)
    s = np.array([[model.similarity(i, j) for j in ratings.items] for i in ratings.items])
    assert np.array_equal(s, s.T)
    assert np.array_equal(s.diagonal(), s.max(axis=1))


@pytest.fixture(scope="module")
def large_ratings():
    """Ratings and queries, that take several nodes, tiles, methods and tasks."""
    users, items, values = cf.datasets.long_tail(40_000, 3_000, 600_000)
    return (users, items, values), (users[:6000], items[6000:12_000])


@pytest.mark.parametrize("similarity", ["pearson", "baseline", "cooccurrence"])
@pytest.mark.slow_under_sanitizers
def test_answers_depend_only_on_the_ratings(large_ratings, similarity, monkeypatch):
    rows, asked = large_ratings
    ratings = cf.Ratings(*rows)

    def answers(ratings, **options):
        model = cf.ItemKNN(k=5, similarity=similarity, **options).fit(ratings)
        return model.predict(*asked).tobytes(), model.similar_items(n=7).rows()

    expected = answers(ratings, threads=1)
    assert answers(ratings, threads=5) == expected
    assert answers(cf.Ratings(*(column[::-1] for column in rows))) == expected
    monkeypatch.setattr(pair_cache, "_WORKING_BYTES", 5_000_000)
    for memory in 0, 10_000_000:
        assert answers(ratings, memory=memory) == expected
    before = ptree.isa()
    try:
        for name in ptree.available_isas():
            ptree.use_isa(name)
            assert answers(cf.Ratings(*rows)) == expected
    finally:
        ptree.use_isa(before)


def test_threads_can_share_a_model(large_ratings):
    rows, (users, items) = large_ratings
    ratings = cf.Ratings(*rows)
    expected = cf.ItemKNN().fit(ratings).predict(users, items)
    model = cf.ItemKNN(memory=10_000_000).fit(cf.Ratings(*rows))
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(model.predict, np.split(users, 24), np.split(items, 24))
    assert np.array_equal(np.concatenate(list(parts)), expected)


def test_an_event_log():
    log = cf.Ratings([1, 1, 1, 2, 2, 3], ["tea", "milk", "tea", "tea", "milk", "tea"])
    model = cf.ItemKNN().fit(log)
    assert model.similar_items("tea").rows() == [("tea", "milk", np.float32(2 / (6**0.5 + 20)), 2)]
    with pytest.raises(ValueError, match="no ratings to predict"):
        model.predict(1, "tea")
    for model in (
        cf.ItemKNN(similarity="pearson"),
        cf.ItemKNN(correction="agreement"),
        cf.Baseline(),
    ):
        with pytest.raises(ValueError, match="needs ratings"):
            model.fit(log)


def test_rounded_sums_do_not_give_a_constant_item_a_correlation():
    users = np.arange(5000)
    varied = np.random.default_rng(0).uniform(0, 100, 5000).round(6)
    values = np.concatenate([np.full(5000, 99.123457), varied])
    ratings = cf.Ratings(np.tile(users, 2), np.repeat([0, 1], 5000), values)
    assert cf.ItemKNN(similarity="pearson").fit(ratings).similarity(0, 1) == 0


def test_agreement_far_from_zero():
    (users, items, values), _ = generate()
    near, far = (cf.Ratings(users, items, values + offset) for offset in (0, 10**10))
    model = cf.ItemKNN(similarity="cooccurrence", correction="agreement")
    assert model.fit(near).similar_items().equals(model.fit(far).similar_items())
    with pytest.raises(ValueError, match="too far from 0"):
        cf.ItemKNN(similarity="cosine", correction="agreement").fit(far)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 2.5}, TypeError, "k must be a whole number"),
        ({"similarity": "jaccard"}, ValueError, "'cosine'.*or a function, not 'jaccard'"),
        ({"correction": "none"}, ValueError, "correction must be one of"),
        ({"effects": "user"}, ValueError, "effects must be one of"),
        ({"damping": -1}, ValueError, "damping"),
        ({"damping": np.nan}, ValueError, "damping"),
        ({"closed": "no"}, ValueError, "closed"),
        ({"memory": "2GB"}, TypeError, "memory must be a number"),
        ({"threads": 0}, ValueError, "threads"),
        ({"neighbours": 3}, TypeError, "neighbours"),
        ({"similarity": lambda *sums: 1.0}, ValueError, "a number for each pair"),
        ({"similarity": lambda *sums: {}["mine"]}, KeyError, "mine"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        cf.ItemKNN(**options).fit(cf.Ratings(*generate()[0]))


def test_unknown_items_have_no_similarity():
    model = cf.ItemKNN().fit(cf.Ratings(*generate()[0]))
    with pytest.raises(ValueError, match="unknown item 1"):
        model.similarity(0, 1)
    with pytest.raises(ValueError, match="unknown item 1"):
        model.similar_items([1])


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("similarity", [*SIMILARITIES, asymmetric])
def test_user_knn_is_item_knn_with_the_roles_swapped(similarity, memory):
    (users, items, values), asked = generate("half stars")
    dense = DenseKNN(items, users, values, similarity, "log")
    model = cf.UserKNN(5, similarity, "log", memory=memory).fit(cf.Ratings(users, items, values))
    found = model.predict(*asked, clip=False, details=True)
    expected, counts = dense.predict(*asked[::-1], k=5)
    np.testing.assert_allclose(found["prediction"], expected, atol=1e-6)
    np.testing.assert_array_equal(found["neighbors"], counts)
    assert model.similar_users(dense.items[4]).rows() == dense.nearest(4, 10)
    assert model.similarity(dense.items[4], dense.items[9]) == dense.s[4, 9]


@pytest.mark.slow_under_sanitizers
def test_user_knn_needs_no_table_of_all_users():
    users = np.arange(480_000).repeat(2)
    items = np.column_stack([users[::2] % 1000, 1000 + users[::2] // 1000 % 3]).ravel()
    ratings = cf.Ratings(users, items, 1 + users % 2 * 4)
    tracemalloc.start()
    model = cf.UserKNN(similarity="cosine", correction=None, effects=None, damping=0, memory=1e7)
    found = model.fit(ratings).predict([0, 1], [1001, 1001], details=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.select("prediction", "neighbors").rows() == [(1, 160), (5, 160)]
    assert peak < 200e6


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("correction", sanitize_only(CORRECTIONS, ["shrink"]))
def test_the_svd_similarity_is_the_cosine_of_the_factors(isa, correction, memory):
    rows, asked = generate(users=60, items=150)
    ratings, dense = cf.Ratings(*rows), DenseKNN(*rows)
    factors = cf.SVD().fit(ratings).item_factors.astype(float)
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        weights = np.where(dense.n > 0, dense.factor(correction), correction is None)
    dense.s = (factors @ factors.T * weights).astype(np.float32)
    assert (dense.n == 0).any()
    model = cf.ItemKNN(1000, "svd", correction, memory=memory).fit(ratings)
    found = np.array([[model.similarity(i, j) for j in dense.items] for i in dense.items[:5]])
    np.testing.assert_allclose(found, dense.s[:5], atol=1e-5)
    assert np.array_equal(found.max(axis=1), found.diagonal())
    expected, _ = dense.predict(*asked, k=1000)
    np.testing.assert_allclose(model.predict(*asked, clip=False), expected, atol=1e-4)
