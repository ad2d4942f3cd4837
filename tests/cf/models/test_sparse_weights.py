"""An item-weight model gives the same answers whether its matrix is sparse or dense."""

import numpy as np
import pytest
from scipy import sparse
from support.generated import generate
from support.list_oracles import HISTORY

import ptree_cf as cf
from ptree_cf.ranking.sparse_weights import SparseWeights

pytestmark = pytest.mark.native

RATINGS = cf.Ratings(*generate(users=60, items=150)[0])
N_ITEMS = len(RATINGS.items)


def fitted_to(matrix):
    class Given(cf.ItemWeightModel):
        def learn_weights(self, ratings):
            return matrix

    return Given().fit(RATINGS)


def entries(count):
    """Small whole numbers, so that many sums tie or cancel. Some pairs are repeated."""
    rng = np.random.default_rng(0)
    pairs = rng.integers(0, N_ITEMS, (2, count))
    return sparse.coo_array((rng.integers(-2, 3, count), pairs), shape=(N_ITEMS, N_ITEMS))


@pytest.mark.parametrize("count", [0, 200, 5000])
def test_a_sparse_matrix_answers_as_its_dense_copy_does(count):
    model, dense = fitted_to(entries(count)), fitted_to(entries(count).toarray())
    assert isinstance(model.fitted.weights, SparseWeights)
    some = RATINGS.items[::9]
    for options in [{}, {"n": 500}, {"include_seen": True}, {"allow": some}, {"history": HISTORY}]:
        assert model.recommend(**options).equals(dense.recommend(**options))
    assert model.similar_items(n=3).equals(dense.similar_items(n=3))
    for item in some:
        assert str(model.explain(3, item)) == str(dense.explain(3, item))
        assert [model.similarity(item, j) for j in some] == [
            dense.similarity(item, j) for j in some
        ]


@pytest.mark.parametrize("each", [1, N_ITEMS], ids=["looked up", "added up"])
def test_scores_are_the_sums_of_the_users_rows(each):
    matrix, (users, items, _) = entries(20_000), RATINGS.to_coo()
    expected = (sparse.coo_array((np.ones(len(users)), (users, items))) @ matrix).toarray()
    expected[:, RATINGS.columns.counts < 2] = 0
    users, items = np.indices(expected[:, :each].shape).reshape(2, -1)
    found = fitted_to(matrix).score(RATINGS.users[users], RATINGS.items[items])
    assert found.any()
    assert found.tolist() == expected[users, items].tolist()


@pytest.mark.parametrize("n", [1, 7, 500])
def test_similar_items_are_the_largest_weights_and_ties_go_to_the_lower_id(isa, n):
    rows, model = entries(5000).toarray(), fitted_to(entries(5000))
    for item in range(0, N_ITEMS, 11):
        best = np.argsort(-rows[item], kind="stable")[: min(n, (rows[item] > 0).sum())]
        found = model.similar_items(RATINGS.items[item], n)
        assert found["neighbor"].to_list() == RATINGS.items[best].tolist()
        assert found["similarity"].to_list() == rows[item, best].tolist()


@pytest.mark.parametrize("matrix", [entries(50) * np.nan, sparse.eye_array(3)])
def test_a_bad_matrix_is_refused(matrix):
    with pytest.raises(ValueError, match="finite number for each pair"):
        fitted_to(matrix)


@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("starts", [1, 2, 2, 3]),
        ("starts", [0, 9, 2, 3]),
        ("starts", [0, 2, 2, 4]),
        ("targets", [1, 3, 0]),
        ("targets", [1, 2, -1]),
        ("targets", [1, 1, 0]),
        ("values", [1, np.inf, 1]),
        ("values", [1, 1]),
    ],
)
def test_damaged_arrays_are_refused(name, damaged):
    stored = SparseWeights.from_csr(sparse.csr_array([[0, 1, 2], [0, 0, 0], [3, 0, 0]])).to_stored()
    assert SparseWeights.from_stored(stored, 3)[[0, 0, 2], [0, 2, 0]].tolist() == [0, 2, 3]
    with pytest.raises(ValueError, match=r"malformed|expected an array"):
        SparseWeights.from_stored(stored | {name: np.array(damaged, stored[name].dtype)}, 3)
