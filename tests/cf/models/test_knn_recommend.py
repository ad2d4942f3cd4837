"""The k-NN models' recommendations, for known and new users, against dense NumPy."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from support.dense import DenseKNN
from support.generated import generate
from support.list_oracles import (
    NEW_USER,
    assert_recommends_best,
    liked,
    nearest_only,
    new_user_predictions,
    with_new_user,
)

import ptree_cf as cf

pytestmark = pytest.mark.native
slow = pytest.mark.slow_under_sanitizers


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("skew", [1, pytest.param(4, marks=slow)])
@pytest.mark.parametrize(
    ("options", "similarity"),
    [
        pytest.param({}, ("cooccurrence", None), id="default"),
        pytest.param({"similarity": "pearson"}, ("pearson", "shrink"), id="pearson", marks=slow),
    ],
)
def test_scores_sum_the_similarities_of_likes(options, similarity, skew, memory):
    """A skew of 4 puts the median below the middle of the scale, which changes what a like is."""
    users, items, stars = cf.datasets.long_tail(300, 1500, 15_000)
    values = stars.astype(float) ** skew
    ratings, dense = cf.Ratings(users, items, values), DenseKNN(users, items, values, *similarity)
    scores = liked(dense) @ nearest_only(dense).T
    model = cf.ItemKNN(memory=memory, **options).fit(ratings)
    for n in 1, 10, 400:
        assert_recommends_best(model, dense, np.where(scores > 0, scores, np.nan), n=n)
    scores = nearest_only(DenseKNN(items, users, values, *similarity)) @ liked(dense)
    model = cf.UserKNN(memory=memory, **options).fit(ratings)
    assert_recommends_best(model, dense, np.where(scores > 0, scores, np.nan))


def test_scores_reach_into_the_long_tail():
    """Past the 4,096 most popular items, `ItemKNN` adds up its scores in another way."""
    rng = np.random.default_rng(0)
    users, items = rng.integers(0, 1500, 30_000), np.arange(30_000) % 6000
    model = cf.ItemKNN().fit(cf.Ratings(users, items))
    assert (len(model.ratings.users), len(model.ratings.items)) == (1500, 6000)
    item, neighbor, similarity, _ = model.similar_items(n=100)
    weights = csr_array((similarity.to_numpy().astype(float), (item, neighbor)), (6000, 6000))
    recommended = []
    for user in range(20):
        owned = np.isin(np.arange(6000), items[users == user])
        scores = np.where(owned, 0, weights @ owned)
        found = model.recommend(user)
        np.testing.assert_allclose(found["score"], -np.sort(-scores)[:10])
        np.testing.assert_allclose(found["score"], scores[found["item"]])
        recommended.extend(found["item"])
    assert model.ratings.columns.popularity_index[recommended].max() >= 4096


@pytest.mark.kernels
@pytest.mark.parametrize("effects", [None, "item", "baseline"])
def test_item_knn_folds_in_a_new_user(effects):
    rows, _ = generate()
    dense = with_new_user(DenseKNN(*rows))
    expected, _ = dense.predict([NEW_USER] * len(dense.items), dense.items, 3, effects)
    model = cf.ItemKNN(3, effects=effects).fit(cf.Ratings(*rows))
    np.testing.assert_allclose(new_user_predictions(model, dense), expected, atol=1e-6)


@pytest.mark.parametrize("correction", [None, "agreement"])
@pytest.mark.parametrize(
    "similarity", ["cosine", "pearson", "adjusted_cosine", "combined", "baseline", "cooccurrence"]
)
def test_user_knn_gives_a_new_user_the_neighbors_of_a_known_twin(similarity, correction):
    ratings = cf.Ratings(*generate("half stars")[0])
    model, twin = cf.UserKNN(1000, similarity, correction).fit(ratings), ratings.users[5]
    history = dict(ratings.to_frame().filter(user=twin).select("item", "rating").rows())
    unrated = set(ratings.items[:12]) - history.keys()
    assert any(model.explain(twin, item)["neighbor"].is_not_null().any() for item in unrated)
    for item in unrated:
        new, old = model.explain(item=item, history=history), model.explain(twin, item)
        assert new["neighbor"].to_list() == old["neighbor"].to_list()
        for column in "similarity", "support", "contribution":
            np.testing.assert_allclose(new[column], old[column], atol=0.01)


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize(("list_k", "damping"), [(5, 0), (150, 3.5)])
def test_the_options_of_lists(list_k, damping, memory):
    rows = generate(users=200, items=180)[0]
    dense = DenseKNN(*rows)
    counts = dense.rated.sum(axis=0)
    dense.s = (dense.n / (np.sqrt(np.outer(counts, counts)) + damping)).astype(np.float32)
    scores = dense.rated @ nearest_only(dense, list_k).T
    model = cf.ItemKNN(list_k=list_k, cooccurrence_damping=damping, memory=memory)
    model.fit(cf.Ratings(*rows[:2]))
    assert_recommends_best(model, dense, np.where(scores > 0, scores, np.nan))


@pytest.mark.parametrize("option", [{"k": 5}, {"damping": 1}, {"effects": None}, {"closed": False}])
@pytest.mark.parametrize("make", [cf.ItemKNN, cf.UserKNN])
def test_an_option_that_cannot_matter_is_refused(make, option):
    with pytest.raises(ValueError, match="changes only predicted ratings"):
        make(**option).fit(cf.Ratings([1, 2], [1, 1]))
    with pytest.raises(ValueError, match="no effect with similarity='cosine'"):
        make(similarity="cosine", cooccurrence_damping=5)
