"""Ratings: what goes in comes back, lookups find it, and its biases follow their formula."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ptree_cf as cf
from ptree.sparse import _scans
from ptree_cf.data.biases import BiasEstimator
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.sorting import sort_coo

IDS = [st.integers(-3, 6), st.integers(-(2**63), 2**63 - 1), st.text(max_size=2)]
VALUES = [st.integers(-2, 5), st.integers(-(10**9), 10**9).map(lambda n: n / 10**6)]
entries = st.tuples(*map(st.sampled_from, (IDS, IDS, VALUES))).flatmap(
    lambda kinds: st.dictionaries(st.tuples(*kinds[:2]), kinds[2], min_size=1, max_size=30)
)


def as_dict(ratings):
    return {(user, item): value for user, item, value, *_ in ratings.to_frame().rows()}


@given(entries)
def test_ratings_read_back(entries):
    users, items = zip(*entries, strict=True)
    ratings = cf.Ratings(users, items, list(entries.values()))
    assert as_dict(ratings) == entries
    assert (ratings.users.tolist(), ratings.items.tolist()) == (sorted({*users}), sorted({*items}))

    user, i, j = users[0], items[0], items[-1]
    by_user = [entries.get((each, i), np.nan) for each in ratings.users]
    by_item = [entries.get((user, each), np.nan) for each in ratings.items]
    assert np.array_equal(ratings.item(i).to_numpy(), by_user, equal_nan=True)
    assert np.array_equal(ratings.user(user).to_numpy(), by_item, equal_nan=True)
    both = sum((each, i) in entries and (each, j) in entries for each in ratings.users)
    assert ratings.co_support(i, j) == (ratings.item(i).present & ratings.item(j).present).count()
    assert ratings.co_support(i, j) == both


@pytest.mark.parametrize(
    "spell",
    [
        lambda ids: ids,
        lambda ids: (ids - 128).astype(np.int8),
        lambda ids: ids.astype(">u8") * 10**12,
        lambda ids: ids.astype(str),
        lambda ids: pd.Series(ids, dtype="Int64"),
        lambda ids: pd.Series(ids.astype(str), dtype="category"),
        lambda ids: pl.Series(ids.astype(str), dtype=pl.Categorical),
    ],
)
def test_many_ids_of_each_kind(spell):
    pair = np.random.default_rng(0).choice(250 * 250, 3000, replace=False)
    users, items, values = spell(pair // 250), spell(pair % 250), pair % 5
    expected = dict(zip(zip(list(users), list(items), strict=True), values, strict=True))
    assert as_dict(cf.Ratings(users, items, values)) == expected


def test_a_large_input_equals_scipy():
    users, items, values = cf.datasets.long_tail(70_000, 3_000, 1_200_000)
    kept = users.copy(), items.copy(), values.copy()
    table = cf.Ratings(users, items, values).to_frame()
    expected = sparse.coo_array((values, (users, items))).tocsc().tocoo()
    assert np.array_equal(table.to_numpy().T, [expected.row, expected.col, expected.data])
    assert all(map(np.array_equal, (users, items, values), kept))


@given(entries)
def test_lookups_equal_a_dictionary(entries):
    ratings = cf.Ratings(*zip(*entries, strict=True), list(entries.values()))
    users, items = np.mgrid[UNKNOWN : len(ratings.users), UNKNOWN : len(ratings.items)]
    users, items = users.ravel(), items.ravel()
    user_ids, item_ids = np.append(ratings.users, None), np.append(ratings.items, None)
    pairs = list(zip(user_ids[users], item_ids[items], strict=True))
    expected = [entries.get(pair, np.nan) for pair in pairs]
    assert np.array_equal(ratings.values_at(users, items), expected, equal_nan=True)
    stored = sorted(entries, key=lambda pair: pair[::-1])
    expected = [stored.index(pair) if pair in entries else UNKNOWN for pair in pairs]
    assert ratings.positions(users, items).tolist() == expected


def test_biases_follow_their_formula_with_or_without_an_index_by_user():
    ratings = cf.Ratings(*cf.datasets.long_tail(40_000, 300, 500_000))
    users, items, values = ratings.to_coo()
    residuals, by_user = values - values.mean(), np.zeros(len(ratings.users))
    for _ in range(10):
        by_item = np.bincount(items, residuals - by_user[users]) / (3 + np.bincount(items))
        by_user = np.bincount(users, residuals - by_item[items]) / (3 + np.bincount(users))

    from_trees = BiasEstimator(ratings.columns, 2).biases
    ratings.columns.by_row()
    from_index = BiasEstimator(ratings.columns, 2).biases
    for found, same, expected in zip(from_trees, from_index, (by_user, by_item), strict=True):
        assert np.allclose(found, expected, rtol=0, atol=1e-10)
        assert np.array_equal(found, same)


def test_biases_decode_the_trees_once_a_round(monkeypatch):
    columns, decoded = cf.Ratings(*cf.datasets.netflix_like(2000, 300)).columns, []

    def counting(scan):
        def counted(forest, chosen, *arguments):
            decoded.append(columns.counts[chosen].sum())
            scan(forest, chosen, *arguments)

        return counted

    for name in "sum_by_row", "sum_by_column", "balance_columns":
        monkeypatch.setattr(_scans, name, counting(getattr(_scans, name)))
    BiasEstimator(columns, 1).effects("baseline")
    assert sum(decoded) == (1 + 10) * columns.counts.sum()


@pytest.mark.parametrize("span", [30, 30_000], ids=["dense keys", "sparse keys"])
@pytest.mark.parametrize("is_minor_sorted", [False, True])
def test_equal_keys_keep_their_order(span, is_minor_sorted):
    major, minor = np.random.default_rng(0).integers(span, size=(1000, 2), dtype=np.int32).T
    minor = np.sort(minor) if is_minor_sorted else minor
    found = sort_coo(major, minor, np.arange(1000))
    assert list(zip(*found, strict=True)) == sorted(zip(major, minor, range(1000), strict=True))


def test_keys_too_wide_to_pack_sort_alike():
    major, minor = np.array([[2**31 - 1, 0, 0, 0], [1, 2**31 - 1, 5, 5]], np.int32)
    assert sort_coo(major, minor, np.arange(4))[2].tolist() == [2, 3, 1, 0]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_frames(make):
    when = [datetime(2020, 1, day, tzinfo=UTC) for day in (2, 1)]
    frame = make({"Movie ID": ["b", "a"], "rating": [0.5, 0], "userId": [7, 8], "date": when})
    assert cf.Ratings.from_frame(frame).to_frame().rows() == [
        (8, "a", 0, datetime(2020, 1, 1)),
        (7, "b", 0.5, datetime(2020, 1, 2)),
    ]
    swapped = cf.Ratings.from_frame(frame, user="Movie ID", item="userId", rating=False, time=False)
    assert swapped.to_frame().rows() == [("b", 7), ("a", 8)]
    with pytest.raises(ValueError, match="rating='stars'"):
        cf.Ratings.from_frame(frame, rating="stars")


def test_pandas_labels_may_be_numbers():
    ratings = cf.Ratings.from_frame(pd.DataFrame([[7, 8, 3]]), user=0, item=1, rating=2)
    assert as_dict(ratings) == {(7, 8): 3}


@pytest.mark.parametrize("form", ["coo", "csr", "csc", "lil", "dok"])
def test_a_stored_zero_is_a_rating(form):
    matrix = sparse.coo_matrix(([0, -2.5], ([0, 3], [1, 1])), (5, 5)).asformat(form)
    assert as_dict(cf.Ratings.from_sparse(matrix)) == {(0, 1): 0, (3, 1): -2.5}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1 / 3, 2.0000004], [0.333333, 2]),
        ([0.1 + 0.2, 1], [0.3, 1]),
        (np.array([87.3, 0.1], np.float32), [87.3, 0.1]),
        (np.array([99.9, 1 / 3], np.float32), [99.9, 0.333333]),
        (np.array([4.1, 0.001], np.float16), [4.1, 0.001]),
        ([True, False], [1, 0]),
        ([10**12, -(10**12)], [10**12, -(10**12)]),
    ],
)
def test_values_are_exact_to_six_decimals(values, expected):
    assert cf.Ratings([1, 2], [1, 1], values).to_frame()["rating"].to_list() == expected


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([2, 2, 2], {}, 2),
        ([5, 1, 2], {"duplicates": "first"}, 5),
        ([5, 1, 2], {"duplicates": "last"}, 2),
        ([5, 1, 2], {"duplicates": "mean"}, 2.666667),
        ([5, 1, 2], {"times": [1, 3, 2]}, 1),
        ([5, 1, 2], {"times": ["2020-01-02", "2020-01-01", "2020-01-01"]}, 5),
        ([5, 1, 2], {"times": ["1700000000", "1702592000", "999"]}, 1),
        ([5, 1, 2], {"times": ["2020-01-01T09:00Z", "2020-01-01T10:00+02:00", "2020-01-01"]}, 5),
        ([5, 1, 2], {"times": [datetime(2020, 1, day, tzinfo=UTC) for day in (1, 3, 2)]}, 1),
        ([5, 1, 2], {"times": [3, 3, 2], "duplicates": "mean"}, 3),
    ],
)
def test_a_pair_given_twice(values, options, expected):
    if "times" in options:
        options = {**options, "times": [options["times"][0], *options["times"]]}
    ratings = cf.Ratings([0, 1, 1, 1], ["a", "b", "b", "b"], [2, *values], **options)
    assert as_dict(ratings) == {(0, "a"): 2, (1, "b"): expected}
    assert ratings.scale == (min(2, expected), max(2, expected))


def test_a_purchase_log_may_repeat_pairs():
    assert cf.Ratings([1, 1], [2, 2], times=[5, 9]).to_frame().rows() == [(1, 2, 9)]


def test_ids_cannot_be_changed_from_outside():
    with pytest.raises(ValueError, match="read-only"):
        cf.Ratings([1], [2], [3]).users[0] = 5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cf.Ratings([1, 2], [1, 2], [1, np.nan]), ValueError, "row 1 is NaN"),
        (lambda: cf.Ratings([1, 2], [1, 2], [None, 1]), ValueError, "row 0 is NaN or missing"),
        (lambda: cf.Ratings([1, 2], [1, 2], [1, np.inf]), ValueError, "row 1 is infinite"),
        (lambda: cf.Ratings([1], [1], ["5"]), TypeError, "ratings must be numbers"),
        (lambda: cf.Ratings([1], [1], [2**41]), ValueError, "must lie within"),
        (lambda: cf.Ratings([1, 2], [1], [1, 2]), ValueError, "2 users, 1 items, 2 ratings"),
        (lambda: cf.Ratings([1], [1], [1], times=[1, 2]), ValueError, "2 times"),
        (lambda: cf.Ratings([1], [1], [1], times=[np.nan]), ValueError, "time in row 0"),
        (lambda: cf.Ratings([1], [1], [1], times=["3/4/20"]), ValueError, "dates of one form"),
        (lambda: cf.Ratings([], [], []), ValueError, "no rows"),
        (lambda: cf.Ratings([1.5], [1], [1]), TypeError, "user ids .* not float"),
        (lambda: cf.Ratings([1, 2], [1, "1"], [1, 1]), TypeError, "item ids .* not int and str"),
        (lambda: cf.Ratings({1}, [1], [1]), TypeError, "a set"),
        (lambda: cf.Ratings(pl.Series(["a", None]), [1, 2], [1, 1]), ValueError, "id in row 1"),
        (lambda: cf.Ratings.from_frame(pl.LazyFrame({"user": [1]})), TypeError, "collect"),
        (lambda: cf.Ratings([True], [1], [1]), TypeError, "not bool"),
        (lambda: cf.Ratings([2**64], [1], [1]), ValueError, "as strings"),
        (lambda: cf.Ratings(["a", None], [1, 2], [1, 1]), ValueError, "user id in row 1"),
        (lambda: cf.Ratings(pl.Series([1, None]), [1, 2], [1, 1]), ValueError, "id in row 1"),
        (lambda: cf.Ratings(pd.Series([1, None]), [1, 2], [1, 1]), ValueError, "id in row 1"),
        (lambda: cf.Ratings(np.ones((1, 1), int), [1], [1]), ValueError, "one-dimensional"),
        (lambda: cf.Ratings([1, 1], ["a"] * 2, [2, 4]), ValueError, "1 gave item 'a' both 2 and 4"),
        (lambda: cf.Ratings([1, 1], [1, 1], [2, 4], times=[0, 0]), ValueError, "the same time"),
        (lambda: cf.Ratings([1], [1], [1], duplicates="sum"), ValueError, "duplicates must be"),
        (lambda: cf.Ratings([1], [1], [1]).item("1"), TypeError, "int here, but '1' is str"),
        (lambda: cf.Ratings([1], [1], [1]).user(2), ValueError, "unknown user 2"),
        (lambda: cf.Ratings.from_frame({"user": [1]}), TypeError, "pandas or Polars"),
        (lambda: cf.Ratings.from_sparse(np.eye(2)), TypeError, "SciPy sparse"),
        (lambda: cf.Ratings.from_sparse(sparse.eye_array(2)), TypeError, "pads with zeros"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
