from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ptree_cf as cf
from ptree_cf.data.deduplicate import sort_coo

IDS = [st.integers(-3, 6), st.integers(-(2**63), 2**63 - 1), st.text(max_size=2)]
VALUES = [st.integers(-2, 5), st.integers(-(10**9), 10**9).map(lambda n: n / 10**6)]
cells = st.tuples(*map(st.sampled_from, (IDS, IDS, VALUES))).flatmap(
    lambda kinds: st.dictionaries(st.tuples(*kinds[:2]), kinds[2], min_size=1, max_size=30)
)


def as_dict(ratings):
    return {(user, item): value for user, item, value, *_ in ratings.to_frame().rows()}


@given(cells)
def test_ratings_read_back(cells):
    users, items = zip(*cells, strict=True)
    ratings = cf.Ratings(users, items, list(cells.values()))
    assert as_dict(ratings) == cells
    assert (ratings.users.tolist(), ratings.items.tolist()) == (sorted({*users}), sorted({*items}))

    user, i, j = users[0], items[0], items[-1]
    by_user = [cells.get((each, i), np.nan) for each in ratings.users]
    by_item = [cells.get((user, each), np.nan) for each in ratings.items]
    assert np.array_equal(ratings.item(i).to_numpy(), by_user, equal_nan=True)
    assert np.array_equal(ratings.user(user).to_numpy(), by_item, equal_nan=True)
    both = sum((each, i) in cells and (each, j) in cells for each in ratings.users)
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
    cell = np.random.default_rng(0).choice(250 * 250, 3000, replace=False)
    users, items, values = spell(cell // 250), spell(cell % 250), cell % 5
    expected = dict(zip(zip(list(users), list(items), strict=True), values, strict=True))
    assert as_dict(cf.Ratings(users, items, values)) == expected


def test_a_large_input_equals_scipy():
    users, items, values = cf.datasets.long_tail(70_000, 3_000, 1_200_000)
    kept = users.copy(), items.copy(), values.copy()
    table = cf.Ratings(users, items, values).to_frame()
    expected = sparse.coo_array((values, (users, items))).tocsc().tocoo()
    assert np.array_equal(table.to_numpy().T, [expected.row, expected.col, expected.data])
    assert all(map(np.array_equal, (users, items, values), kept))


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
        (lambda: cf.Ratings([1.0], [1], [1]), TypeError, "user ids .* not float"),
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
