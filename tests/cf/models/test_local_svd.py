"""LocalSVD: the users and items that it chooses, and what it learns from them."""

import numpy as np
import pytest
from support.dense import DenseKNN
from support.generated import generate

import ptree_cf as cf

pytestmark = [pytest.mark.native, pytest.mark.kernels]


@pytest.mark.parametrize("memory", [None, 0])
def test_the_support_is_the_nearest_raters_and_items(memory):
    (users, items, values), _ = generate()
    by_item, by_user = DenseKNN(users, items, values), DenseKNN(items, users, values)
    model = cf.LocalSVD(4, 6, memory=memory).fit(cf.Ratings(users, items, values))
    for u, i in np.random.default_rng(0).integers(0, by_item.r.shape, (30, 2)):
        pair = by_item.users[u], by_item.items[i]
        raters, rated = model.support(*pair)
        assert (len(raters), len(rated)) == by_item.r.shape
        assert list(raters.to_indices()) == sorted(by_user.neighbors(i, u, 4, False))
        assert list(rated.to_indices()) == sorted(by_item.neighbors(u, i, 6, False))
        assert model.predict(*pair, details=True)["neighbors"][0] == raters.count() + rated.count()


def test_it_learns_what_biases_cannot():
    train, test = cf.split(cf.Ratings(*generate(users=500, items=150)[0]))
    local, baseline = (cf.evaluate(m.fit(train), test) for m in (cf.LocalSVD(), cf.Baseline()))
    assert local["rmse"] < 0.9 * baseline["rmse"]


def test_no_support_gives_the_baseline():
    ratings = cf.Ratings([1, 2], [1, 2], [1, 5])
    row = cf.LocalSVD().fit(ratings).predict(1, 2, details=True).row(0, named=True)
    assert (row["prediction"], row["fallback"]) == (
        cf.Baseline().fit(ratings).predict(1, 2),
        "no neighbors",
    )


@pytest.mark.parametrize("options", [{"users": 0}, {"items": 10**6}, {"factors": 0}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        cf.LocalSVD(**options)
