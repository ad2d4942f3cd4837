"""The nearest items by factors, against the same cosines from a pass over every pair."""

import numpy as np
import pytest

import ptree_cf as cf
from ptree_cf.similarity.neighbors import SimilarityMatrix

pytestmark = pytest.mark.native

N_ITEMS = 700  # more than are bounded at a time


class Awkward(cf.FactorModel):
    """Factors with ties, near ties, zeros, and lengths that 16-bit copies cannot be made of."""

    factors = 20

    def learn_factors(self, ratings, features):
        rng = np.random.default_rng(0)
        items = rng.standard_normal((N_ITEMS, self.factors))
        items[:100] = items[0] + 1e-3 * items[100:200]
        items[200:230] = items[200]
        items[230:240] = 0
        items[240:400] *= 10.0 ** rng.integers(-24, 21, (160, 1))
        users = np.zeros((len(ratings.users), self.factors))
        return self.pack_factors(ratings, users, rng.permutation(items))


@pytest.mark.kernels
@pytest.mark.parametrize("n", [1, 10, N_ITEMS])
def test_the_search_skips_no_neighbor(isa, monkeypatch, n):
    users, items = np.nonzero(np.random.default_rng(0).random((40, N_ITEMS)) < 0.4)
    model = Awkward().fit(cf.Ratings(users, items, 1 + (users + items) % 5))

    def lists():
        asked = [None, [5, 650, 5], *range(0, N_ITEMS, 35)]
        return [model.similar_items(each, n).to_numpy() for each in asked]

    found = lists()
    monkeypatch.setattr(SimilarityMatrix, "_nearest_by_factors", lambda *_: None)
    for searched, summed in zip(found, lists(), strict=True):
        np.testing.assert_array_equal(searched, summed)
