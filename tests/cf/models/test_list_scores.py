"""Each model's scores for lists, against dense NumPy."""

import tracemalloc

import numpy as np
import pytest
from support.dense import DenseKNN, DenseSlopeOne
from support.generated import generate

import ptree_cf as cf
from ptree_cf.models.ease import inverse
from ptree_cf.models.slope_one.model import SCHEMES


def assert_lists(model, dense, scores, fewest_raters=2, n=10, tolerance=1e-9):
    """`scores` is users by items, with NaN for what is no candidate."""
    counts = dense.rated.sum(axis=0)
    scores = np.where(dense.rated | (counts < fewest_raters), np.nan, scores)
    lists = model.recommend(n=n)
    lists = lists.filter(lists["fallback"].is_null())
    users, items = dense.users.searchsorted(lists["user"]), dense.items.searchsorted(lists["item"])
    best = -np.sort(-scores, axis=1)[:, :n]
    np.testing.assert_allclose(lists["score"], best[~np.isnan(best)], atol=tolerance)
    np.testing.assert_allclose(lists["score"], scores[users, items], atol=tolerance)


def nearest_only(dense):
    s = dense.s.astype(float)
    np.fill_diagonal(s, 0)
    np.put_along_axis(s, np.argsort(-s, axis=1, kind="stable")[:, 100:], 0, axis=1)
    return s.clip(0)


def liked(dense):
    middle = (dense.lowest + dense.highest) / 2
    return dense.rated & (dense.r >= min(middle, np.median(dense.r[dense.rated])))


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("skew", [1, 4])
@pytest.mark.parametrize(
    ("options", "similarity"),
    [({}, ("cooccurrence", None)), ({"similarity": "pearson"}, ("pearson", "shrink"))],
)
def test_knn(options, similarity, skew, memory):
    """A skew puts the median below the middle of the scale."""
    users, items, stars = cf.datasets.long_tail(300, 1500, 15_000)
    values = stars.astype(float) ** skew
    ratings, dense = cf.Ratings(users, items, values), DenseKNN(users, items, values, *similarity)
    scores = liked(dense) @ nearest_only(dense).T
    model = cf.ItemKNN(memory=memory, **options).fit(ratings)
    for n in 1, 10, 400:
        assert_lists(model, dense, np.where(scores > 0, scores, np.nan), n=n)
    scores = nearest_only(DenseKNN(items, users, values, *similarity)) @ liked(dense)
    model = cf.UserKNN(memory=memory, **options).fit(ratings)
    assert_lists(model, dense, np.where(scores > 0, scores, np.nan))


@pytest.mark.parametrize("make", [cf.Baseline, cf.SlopeOne, cf.SVD])
def test_rating_models_hold_thinly_rated_items_back(make):
    rows, _ = generate(users=200, items=100)
    dense, model = DenseKNN(*rows), make().fit(cf.Ratings(*rows))
    scores = [model.predict(user, dense.items, clip=False) for user in dense.users]
    counts = dense.rated.sum(axis=0)
    assert (counts < counts.max() ** 0.5).any()
    assert_lists(model, dense, np.array(scores), counts.max() ** 0.5)


@pytest.mark.parametrize("make", [cf.LocalSVD, cf.Blend])
def test_slow_models_rerank_200_candidates(make):
    ratings = cf.Ratings(*cf.datasets.long_tail(200, 600, 9000))
    model, knn = make().fit(ratings), cf.ItemKNN().fit(ratings)
    for user in ratings.users[:5]:
        candidates = knn.recommend(user, 200)["item"].to_numpy()
        best = np.argsort(-model.predict(user, candidates, clip=False))[:10]
        assert model.recommend(user)["item"].to_list() == candidates[best].tolist()


@pytest.mark.parametrize("regularization", [300, 5, 0.01])
def test_ease(regularization, monkeypatch):
    monkeypatch.setattr(inverse, "_BLOCK", 48)
    monkeypatch.setattr(inverse, "_TILE_WIDTH", 100)
    rows, _ = generate(users=150, items=200)
    ratings, dense = cf.Ratings(*rows), DenseKNN(*rows)
    precision = np.linalg.inv(dense.n + regularization * np.eye(len(dense.n)))
    weights = np.eye(len(precision)) - precision / precision.diagonal()
    model = cf.EASE(regularization, threads=1).fit(ratings)
    assert_lists(model, dense, dense.rated @ weights, tolerance=1e-4)
    assert cf.EASE(regularization, threads=3).fit(ratings).recommend().equals(model.recommend())
    nearest = np.argsort(-weights[3])[:4]
    table = model.similar_items(dense.items[3], 4)
    assert table.select("neighbor", "support").rows() == [
        (dense.items[j], dense.n[3, j]) for j in nearest
    ]
    assert model.similarity(*dense.items[[3, 8]]) == pytest.approx(weights[3, 8], abs=1e-5)


def test_ease_refuses_a_large_catalogue_before_it_allocates():
    ratings = cf.Ratings(np.arange(100_000) % 50, np.arange(100_000))
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"40,000,000,000 bytes for 100,000 items.*use ItemKNN"):
        cf.EASE(memory=1e9).fit(ratings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


HISTORY = {0: 4.25, 14: 1, 21: 5, 35: 2.5, 70: 3, 91: 0.5, 140: 4}


def scores_of(model, dense):
    """The newcomer's unclipped prediction for each item."""
    table = model.recommend(history=HISTORY, n=10**6, rank_by="rating", include_seen=True)
    assert table["item"].sort().to_list() == dense.items.tolist()
    return table.sort("item")["score"]


def add_newcomer(dense):
    """As one more row, with nothing learned again."""
    row = np.array([HISTORY.get(item, np.nan) for item in dense.items])
    bias = np.nansum(row - dense.mean - dense.b_i) / (3 + len(HISTORY))
    dense.users, dense.b_u = np.append(dense.users, -1), np.append(dense.b_u, bias)
    dense.r, dense.rated = (
        np.vstack([dense.r, np.nan_to_num(row)]),
        np.vstack([dense.rated, row > 0]),
    )
    return dense


@pytest.mark.parametrize("effects", [None, "item", "baseline"])
def test_a_newcomer_to_item_knn(effects):
    rows, _ = generate()
    dense = add_newcomer(DenseKNN(*rows))
    expected, _ = dense.predict([-1] * len(dense.items), dense.items, 3, effects)
    model = cf.ItemKNN(3, effects=effects).fit(cf.Ratings(*rows))
    np.testing.assert_allclose(scores_of(model, dense), expected, atol=1e-6)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_newcomer_to_slope_one(scheme):
    rows, _ = generate()
    dense = add_newcomer(DenseSlopeOne(*rows))
    expected, _ = dense.predict([-1] * len(dense.items), dense.items, scheme, learned=-1)
    model = cf.SlopeOne(scheme).fit(cf.Ratings(*rows))
    np.testing.assert_allclose(scores_of(model, dense), expected, atol=1e-9)


@pytest.mark.parametrize("correction", [None, "agreement"])
@pytest.mark.parametrize(
    "similarity", ["cosine", "pearson", "adjusted_cosine", "combined", "baseline", "cooccurrence"]
)
def test_a_newcomer_to_user_knn_is_as_near_to_others_as_its_twin(similarity, correction):
    ratings = cf.Ratings(*generate("half stars")[0])
    model, twin = cf.UserKNN(1000, similarity, correction).fit(ratings), ratings.users[5]
    history = dict(ratings.to_frame().filter(user=twin).select("item", "rating").rows())
    for item in set(ratings.items[:12]) - history.keys():
        new, old = model.explain(item=item, history=history), model.explain(twin, item)
        assert new["neighbor"].to_list() == old["neighbor"].to_list()
        for column in "similarity", "support", "contribution":
            np.testing.assert_allclose(new[column], old[column], atol=0.01)


def test_svd_folds_a_newcomer_in_as_well_as_it_learns_a_user():
    train, test = (part.to_frame() for part in cf.split(cf.Ratings(*generate(users=600)[0])))
    is_new = train["user"] < 150
    known, without = (
        cf.SVD().fit(cf.Ratings.from_frame(f)) for f in (train, train.filter(~is_new))
    )
    misses = []
    for user, item, rating in test.filter(test["user"] < 150).rows():
        history = dict(train.filter(user=user).select("item", "rating").rows())
        folded = without.explain(item=item, history=history)["contribution"].sum()
        misses.append((folded - rating, known.predict(user, item) - rating))
    folded, learned = np.sqrt(np.square(misses).mean(axis=0))
    assert folded < 1.03 * learned
