"""Generated ratings are well formed, have the stated shape, and hold something to learn."""

import numpy as np
import pytest

from ptree_cf.datasets import long_tail, netflix_like

QUANTILES = [0.25, 0.5, 0.75, 0.9, 0.99]


@pytest.fixture(scope="module")
def ten_million():
    return netflix_like(users=48_019)


@pytest.mark.parametrize(
    ("generate", "users", "items", "options"),
    [
        (netflix_like, 1, 1, {}),
        (netflix_like, 1, 500, {}),
        (netflix_like, 500, 2, {}),
        (netflix_like, 200, 60, {}),
        (netflix_like, 5_000, 1_000, {}),
        (netflix_like, 3_000, 40_000, {}),
        (long_tail, 300, 4, {"ratings": 300}),
        (long_tail, 2_000, 1_000, {"ratings": 30_000}),
    ],
)
def test_well_formed(generate, users, items, options):
    data = generate(users, items, **options)
    assert [column.dtype for column in data] == [np.int32, np.int32, np.int8]
    assert len(data.users) == len(data.items) == len(data.values)
    assert np.array_equal(np.unique(data.users), np.arange(users))
    assert 0 <= data.items.min() <= data.items.max() < items
    assert 1 <= data.values.min() <= data.values.max() <= 5
    pairs = np.sort(data.users.astype(np.int64) * items + data.items)
    assert np.all(np.diff(pairs) > 0)


@pytest.mark.parametrize(
    "generate",
    [lambda seed: netflix_like(200, 60, seed), lambda seed: long_tail(200, 100, 2_000, seed)],
)
def test_the_seed_decides_everything(generate):
    for first, again, other in zip(generate(1), generate(1), generate(2), strict=True):
        assert np.array_equal(first, again)
        assert not np.array_equal(first, other)


def test_a_tenth_of_the_users_has_the_netflix_shape(ten_million):
    by_user, by_item = np.bincount(ten_million.users), np.bincount(ten_million.items)
    shares = np.bincount(ten_million.values)[1:] / len(ten_million.values)
    assert len(ten_million.values) == pytest.approx(10_000_000, rel=0.02)
    assert 6e9 < np.sum(by_user**2) < 8e9
    assert shares == pytest.approx([0.05, 0.10, 0.29, 0.33, 0.23], abs=0.002)
    assert np.quantile(by_user, QUANTILES) == pytest.approx([39, 96, 259, 541, 1_390], rel=0.03)
    assert 10 * np.quantile(by_item, [*QUANTILES, 1]) == pytest.approx(
        [192, 561, 2_667, 12_300, 90_500, 232_944], rel=0.06
    )


def test_rows_and_ids_are_shuffled(ten_million):
    for ids in (ten_million.users, ten_million.items):
        assert abs(np.corrcoef(ids[:100_000], ids[1:100_001])[0, 1]) < 0.02
        counts = np.bincount(ids)
        assert abs(np.corrcoef(np.arange(len(counts)), np.log1p(counts))[0, 1]) < 0.05


def test_long_tail_shape():
    data = long_tail(users=20_000, items=10_000, ratings=500_000)
    assert len(data.values) == pytest.approx(500_000, rel=0.01)
    assert np.log(np.bincount(data.users)).std() == pytest.approx(1.1, abs=0.03)
    ranks = np.array([1, 10, 100, 1_000])
    law = 1 / (np.arange(1, 10_001) + 20)
    ranked = np.sort(np.bincount(data.items))[::-1]
    assert ranked[ranks - 1] == pytest.approx(500_000 * law[ranks - 1] / law.sum(), rel=0.06)


def test_neighbours_beat_biases_and_biases_beat_the_mean():
    users, items, values = netflix_like(5_000, 1_000)
    test, train = slice(5_000), slice(5_000, None)
    ratings = np.zeros((5_000, 1_000))
    ratings[users[train], items[train]] = values[train]
    rated, mean = ratings > 0, values[train].mean()

    item_bias = ((ratings - mean) * rated).sum(axis=0) / (3 + rated.sum(axis=0))
    user_bias = ((ratings - mean - item_bias) * rated).sum(axis=1) / (3 + rated.sum(axis=1))
    baseline = mean + user_bias[:, None] + item_bias
    residuals = (ratings - baseline) * rated
    products = residuals.T @ residuals
    norms = np.sqrt(np.diag(products)) + 1
    weights = np.maximum(products / np.outer(norms, norms), 0)[items[test]] * rated[users[test]]
    votes = (weights * residuals[users[test]]).sum(axis=1) / (0.05 + weights.sum(axis=1))

    def rmse(predicted):
        return np.sqrt(np.mean((predicted - values[test]) ** 2))

    biased = baseline[users[test], items[test]]
    assert rmse(biased) < 0.95 * rmse(mean)
    assert rmse(biased + votes) < 0.93 * rmse(biased)


@pytest.mark.parametrize("generate", [netflix_like, long_tail])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"users": 0}, ValueError, "users must be at least 1, not 0"),
        ({"items": -3}, ValueError, "items must be at least 1, not -3"),
        ({"items": 2**31}, ValueError, "items must be at most"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
        ({"users": 1e3}, TypeError, "users must be an integer, not float"),
        ({"items": True}, TypeError, "items must be an integer, not bool"),
        ({"seed": None}, TypeError, "seed must be an integer, not NoneType"),
    ],
)
def test_bad_arguments(generate, options, error, message):
    with pytest.raises(error, match=message):
        generate(**options)


@pytest.mark.parametrize("ratings", [99, 2_501])
def test_long_tail_refuses_a_total_it_cannot_reach(ratings):
    with pytest.raises(ValueError, match=r"at least one a user \(100\) and at most .* \(2,500\)"):
        long_tail(100, 100, ratings)
