"""The recommendations of the models that rank items by their predicted ratings."""

import numpy as np
import pytest
from support.dense import DenseKNN
from support.generated import generate
from support.list_oracles import assert_recommends_best

import ptree_cf as cf

pytestmark = pytest.mark.native


@pytest.mark.parametrize("make", [cf.Baseline, cf.SlopeOne, cf.SVD])
def test_rating_models_leave_out_items_with_few_raters(make):
    rows, _ = generate(users=200, items=100)
    dense, model = DenseKNN(*rows), make().fit(cf.Ratings(*rows))
    scores = [model.predict(user, dense.items, clip=False) for user in dense.users]
    counts = dense.rated.sum(axis=0)
    assert (counts < counts.max() ** 0.5).any()
    assert_recommends_best(model, dense, np.array(scores), counts.max() ** 0.5)


@pytest.mark.parametrize("make", [cf.LocalSVD, cf.Blend])
def test_slow_models_rerank_200_candidates(make):
    ratings = cf.Ratings(*cf.datasets.long_tail(200, 600, 9000))
    model, knn = make().fit(ratings), cf.ItemKNN().fit(ratings)
    for user in ratings.users[:5]:
        candidates = knn.recommend(user, 200)["item"].to_numpy()
        best = np.argsort(-model.predict(user, candidates, clip=False))[:10]
        assert model.recommend(user)["item"].to_list() == candidates[best].tolist()
