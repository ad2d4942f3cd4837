"""The nearest items in sparse data, against SciPy's matrix product, by each way of finding them."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from scipy import sparse

import ptree
import ptree_cf as cf
from ptree.pairwise import planner

pytestmark = pytest.mark.native


def long_tail(users, items, events, seed=0):
    """Pairs in which every item occurs, most are rare, and a few users have very many."""
    rng = np.random.default_rng(seed)
    columns = np.append(np.arange(items), (items * rng.random(events) ** 5).astype(int))
    rows = (users * rng.random(len(columns)) ** 3).astype(int)
    rows, columns = np.unique([rows, rng.permutation(items)[columns]], axis=1)
    return np.unique(rows, return_inverse=True)[1], columns


def nearest(users, items, values, n):
    """Rows of item, neighbour, similarity and support, by co-occurrence or else by cosine."""
    ones = sparse.csc_array((np.ones(len(users)), (users, items)))
    shared = (ones.T @ ones).tocoo()
    i, j, support = (each[shared.row != shared.col] for each in (*shared.coords, shared.data))
    if values is None:
        counts = np.bincount(items)
        similarity = support / (np.sqrt(counts[i] * counts[j]) + 20)
    else:
        rated = sparse.csc_array((values.astype(float), (users, items)))
        products, squares = (rated.T @ rated).tocsr(), ((rated * rated).T @ ones).tocsr()
        similarity = products[i, j] / np.sqrt(squares[i, j] * squares[j, i])
    table = np.column_stack([i, j, similarity.astype(np.float32), support])
    table = table[np.lexsort([j, -table[:, 2], i])]
    return table[np.arange(len(table)) - table[:, 0].searchsorted(table[:, 0]) < n]


@pytest.fixture(params=["whole items", "each pair once"])
def way(request, monkeypatch):
    monkeypatch.setattr(planner, "_FEW_HITS", np.inf if request.param == "whole items" else 0)


@pytest.mark.kernels
@pytest.mark.parametrize("n", [1, 7, 100, 600])
@pytest.mark.parametrize("has_values", [False, True])
def test_ties_go_to_the_lower_id(isa, way, has_values, n):
    users, items = long_tail(40, 700, 900)
    values = np.random.default_rng(1).integers(1, 6, len(users)) if has_values else None
    options = {"similarity": "cosine", "correction": None, "memory": 0} if has_values else {}
    found = cf.ItemKNN(**options).fit(cf.Ratings(users, items, values)).similar_items(n=n)
    np.testing.assert_array_equal(found.to_numpy(), nearest(users, items, values, n))


@pytest.mark.slow_under_sanitizers
@pytest.mark.parametrize("items", [6_000, 140_000])
def test_more_partners_than_a_block_and_more_items_than_a_tile(way, items):
    rng = np.random.default_rng(0)
    columns = np.append(np.arange(items), rng.integers(3, size=items // 2))
    rows = rng.integers(items // 2, size=len(columns))
    rows, columns = np.unique([rows, columns], axis=1)
    columns[columns < 3] = 0  # One item is then bought with thousands of others.
    rows, columns = np.unique([rows, np.unique(columns, return_inverse=True)[1]], axis=1)
    found = cf.ItemKNN(list_k=5).fit(cf.Ratings(rows, columns)).similar_items(n=5)
    np.testing.assert_array_equal(found.to_numpy(), nearest(rows, columns, None, 5))


@pytest.mark.slow_under_sanitizers
@pytest.mark.parametrize("model", [cf.ItemKNN, cf.UserKNN])
@pytest.mark.parametrize("has_values", [False, True])
def test_sparse_data_gets_no_table_of_all_pairs(model, has_values):
    users, items = np.random.default_rng(0).integers(10_000, size=(2, 30_000))
    users, items = np.unique([users, items], axis=1)
    ratings = cf.Ratings(users, items, 1 + items % 5 if has_values else None)
    tracemalloc.start()
    model().fit(ratings).recommend(int(users[0]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30e6  # The table would take 180 MB.


def test_many_single_searches_give_way_to_one_for_all_items():
    users, items = long_tail(40, 700, 900)
    values = np.random.default_rng(1).integers(1, 6, len(users))
    model = cf.ItemKNN(similarity="cosine", correction=None, memory=0)
    model.fit(cf.Ratings(users, items, values))
    expected, reduce = nearest(users, items, values, 3), ptree.PairSums.reduce
    with mock.patch.object(ptree.PairSums, "reduce", autospec=True, side_effect=reduce) as spy:
        found = [model.similar_items(item, 3).to_numpy() for item in range(150)]
    np.testing.assert_array_equal(np.vstack(found), expected[expected[:, 0] < 150])
    assert 1 < spy.call_count < 75
