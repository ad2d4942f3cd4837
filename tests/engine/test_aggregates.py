"""Every predicate and aggregate, on every kind of column, against NumPy."""

import copy
import datetime
import itertools
import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, from_dtype

import ptree
from ptree import Column, PTree

pytestmark = pytest.mark.native

COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt
TYPES = ["bool", "u1", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "f8"]
SIZE = 25
masks = arrays(bool, SIZE)
numbers = st.sampled_from(TYPES).flatmap(lambda kind: arrays(kind, SIZE)) | arrays(
    "f8", SIZE, elements=st.integers(-500, 500).map(lambda n: n / 100)
)
words = st.lists(st.sampled_from(["", "a", "ab", "b", "é", "NA"]), min_size=SIZE, max_size=SIZE)
days = arrays("i8", SIZE, elements=st.integers(0, 9)).map(lambda n: n.astype("datetime64[D]"))
anything = numbers | words.map(np.array) | days


def known(values, present):
    return present & (values == values)


def assert_rows(tree, expected):
    assert tree.to_bools().tolist() == expected.tolist()


@given(anything, masks, st.data())
def test_predicates(values, present, data):
    column, present = Column(values, present), known(values, present)
    others = [*values[present][:3], data.draw(from_dtype(values.dtype, allow_nan=False))]
    if values.dtype.kind in "UM":
        others[-1] = "aa" if values.dtype.kind == "U" else np.datetime64("1970-01-03T12")
    for other in others:
        for compare in COMPARISONS:
            assert_rows(compare(column, other), present & compare(values, other))
        assert_rows(
            column.between(others[0], other), present & (values >= others[0]) & (values <= other)
        )
    assert_rows(column.isin(others), present & np.any([values == each for each in others], axis=0))


@pytest.mark.parametrize(
    ("kind", "low", "high", "step"),
    [
        ("u2", 0, 2**16, 1),
        ("i4", -(2**31), 2**31, 1),
        ("i8", -(2**63), 2**63, 1),
        ("u8", 2**63, 2**64, 1),
        ("i8", -(10**9), 10**9, 1000),
        ("f8", -(10**9), 10**9, 1),
        ("f8", -(10**9), 10**9, 0.25),
        ("f8", -(10**9), 10**9, np.pi),
    ],
)
def test_very_many_sought_values(kind, low, high, step):
    rng = np.random.default_rng(0)
    values = rng.integers(low, high, 40_000, "i8" if kind == "f8" else kind) * step
    present = rng.random(len(values)) < 0.9
    column, listed = Column(values.astype(kind), present), values.tolist()
    for strays in [], [0, 2**63 - 1], [-1, 2**64 - 1], [2**70], [0.5]:
        sought = [*listed[:900], *listed[:9], *(each - 1 for each in listed[900:3000]), *strays]
        wanted = set(sought)
        assert_rows(column.isin(sought), present & [each in wanted for each in listed])


@given(numbers, numbers)
def test_columns_of_any_two_types_compare(xs, ys):
    is_narrow = max(xs.itemsize, ys.itemsize) < 8
    are_integers = {xs.dtype.kind, ys.dtype.kind} <= set("biu")
    assume(is_narrow or are_integers or xs.dtype == ys.dtype)  # or NumPy itself would round
    x, y = Column(xs), Column(ys)
    assume(xs.dtype == ys.dtype or "decimal" not in (x.coding.name, y.coding.name))
    for compare in COMPARISONS:
        assert_rows(compare(x, y), (xs == xs) & (ys == ys) & compare(xs, ys))


@given(words, words)
def test_columns_of_text_compare(xs, ys):
    for compare in COMPARISONS:
        assert_rows(compare(Column(xs), Column(ys)), compare(np.array(xs), np.array(ys)))


@given(anything, masks, masks, st.integers(0, SIZE + 1))
def test_order_statistics(values, present, where, k):
    column, mask = Column(values, present), PTree.from_bools(where)
    rows = known(values, present) & where
    ascending = np.sort(values[rows])
    assert column.count(mask) == len(ascending)
    distinct, counts = np.unique(ascending, return_counts=True)
    table = column.value_counts(mask)
    if n_missing := where.sum() - len(ascending):
        assert table.row(-1) == (None, n_missing)
        table = table[:-1]
    assert table["count"].to_list() == counts.tolist()
    assert (table["value"].to_numpy() == distinct).all()
    if not len(ascending):
        assert column.min(mask) is column.max(mask) is column.median(mask) is None
        return
    assert (column.min(mask), column.max(mask)) == (ascending[0], ascending[-1])
    assert_rows(
        column.top_k(k, mask), rows & (values >= ascending[-min(k, len(ascending))]) & (k > 0)
    )
    np.testing.assert_array_equal(column.to_series(mask).drop_nulls().to_numpy(), values[rows])


@given(numbers, masks, st.floats(0, 1))
def test_moments_and_quantiles(values, where, q):
    rows = where & (np.abs(values.astype(float)) < 1e100)
    column, mask, chosen = Column(values), PTree.from_bools(rows), values[rows].astype(float)
    if values.dtype.kind in "biu":
        assert column.sum(mask) == sum(values[rows].tolist())
    if len(chosen) < 2:
        assert column.var(mask, ddof=1) is None
        return
    # A narrow float on a decimal grid stands for the decimal that it prints as.
    size = np.abs(chosen).max()
    slack = size * 4 * (np.finfo(values.dtype).eps if values.dtype.kind == "f" else 2.3e-16) + 1e-7
    assert column.mean(mask) == pytest.approx(chosen.mean(), abs=slack * SIZE)
    assert column.var(mask, ddof=1) == pytest.approx(chosen.var(ddof=1), abs=slack * size * SIZE)
    assert column.dot(column, mask) == pytest.approx(chosen @ chosen, abs=slack * size * SIZE**2)
    assert column.median(mask) == pytest.approx(np.median(chosen), abs=slack)
    assert column.quantile(q, mask) == pytest.approx(np.quantile(chosen, q), abs=slack * SIZE)


@pytest.mark.parametrize("kind", ["u1", "i2", "u8", "f4", "f8"])
@pytest.mark.kernels
def test_long_columns_of_every_kind_of_container(isa, kind):
    rng, size = np.random.default_rng(0), 5_000_003 if kind == "u1" else 300_007
    smooth = np.abs(np.sin(np.arange(size) / 40_000)) * 200
    values = (smooth + rng.random(size) * 50 * (np.arange(size) % 100_000 < 60_000)).astype(kind)
    values[rng.integers(size, size=300)] = 255
    present = (rng.random(size) < 0.9) | (np.arange(size) > size // 2)
    other = rng.integers(0, 5, size)
    x, y = Column(values, present), Column(other)
    np.testing.assert_array_equal(x.to_numpy()[present], values[present])
    nearly = np.where(rng.random(size) < 0.5, values, np.roll(values, 700))
    for compare in operator.gt, operator.le:
        assert np.array_equal(
            compare(x, Column(nearly)).to_bools(), present & compare(values, nearly)
        )
    for low, high in (0, 255), (17, 130), (128, 128), (254, 300):
        mask, rows = (
            x.between(low, high) & y.isin([0, 2, 3]),
            present & (values >= low) & (values <= high),
        )
        rows &= np.isin(other, [0, 2, 3])
        assert np.array_equal(mask.to_bools(), rows)
        if rows.any():
            chosen = values[rows].astype(float)
            found = x.sum(mask), x.var(mask), x.dot(y, mask), *x.quantile([0, 0.3, 0.5, 1], mask)
            sums = chosen.sum(), chosen.var(), chosen @ other[rows]
            assert found == pytest.approx((*sums, *np.quantile(chosen, [0, 0.3, 0.5, 1])))


def test_the_worked_example():
    x = Column([10, 5, 6, 7, 11, 9, 3])
    assert (x.median(), x.top_k(2).to_indices().tolist()) == (7, [0, 4])


def test_floats_off_a_grid_keep_their_own_width():
    rng = np.random.default_rng(0)
    assert len(Column(rng.normal(size=2000).astype("f4")).slices) == 32
    assert len(Column(rng.normal(size=2000)).slices) == 64
    x = Column([-np.inf, -0.0, 0.0, 1 / 3, 1e300, np.inf, np.nan])
    assert [(x == value).count() for value in (0, 1 / 3, np.inf, 10**300, 10**400)] == [
        2,
        1,
        1,
        0,
        0,
    ]
    assert (x.min(), (x < 10**400).count(), x.sum(x.between(-1, 1))) == (-np.inf, 5, 1 / 3)


def test_a_predicate_is_a_tree_like_any_other():
    x, rows = Column(np.arange(100_000) % 100), np.arange(100_000) % 100
    expected = PTree.from_bools((rows > 10) & (rows < 20))
    for use in len, repr, hash, lambda t: ~t, lambda t: t | t, lambda t: t & t, copy.deepcopy:
        assert use((x > 10) & (x < 20)) == use(expected)
    mask = x > 10
    assert [ptree.count_all(mask & (x < end), x != 3) for end in (12, 13, 14)] == [1000, 2000, 3000]
    shared = [(x > 10) & (x < 20)] * 8
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(x.sum, shared)) == {135_000}


@pytest.mark.parametrize(
    "given",
    [
        ["b", None, "a", "b"],
        np.array(["b", np.nan, "a", "b"], object),
        np.ma.array(["b", "z", "a", "b"], mask=[0, 1, 0, 0]),
        pl.Series(["b", None, "a", "b"]),
        pl.Series(["b", None, "a", "b"], dtype=pl.Categorical),
        pd.Series(["b", None, "a", "b"]),
        pd.Series(["b", None, "a", "b"], dtype="string"),
        pd.Series(["b", None, "a", "b"], dtype="category"),
    ],
)
def test_categories_from_any_library(given):
    x = Column(given)
    assert (x.to_numpy().tolist(), (x != "a").count(), x.min()) == (["b", None, "a", "b"], 2, "a")


@pytest.mark.parametrize(
    "given",
    [
        pl.Series(["high", "low", "mid"], dtype=pl.Enum(["low", "mid", "high"])),
        pd.Categorical(["high", "low", "mid"], ["low", "mid", "high"], ordered=True),
    ],
)
def test_a_declared_order_is_kept(given):
    x = Column(given)
    assert ((x >= "mid").to_indices().tolist(), x.max(), (x == "other").count()) == (
        [0, 2],
        "high",
        0,
    )
    with pytest.raises(ValueError, match="not one of"):
        x < "other"  # noqa: B015


def test_booleans_and_dates_with_nulls():
    for flags in (
        [True, None, False],
        pl.Series([True, None, False]),
        pd.Series([True, None, False], dtype="boolean"),
    ):
        assert Column(flags).to_series().to_list() == [True, None, False]
    dates = [datetime.date(2020, 1, 2), None, datetime.date(1999, 5, 5)]
    for given_dates in dates, pl.Series(dates):
        assert Column(given_dates).to_series().to_list() == dates
        assert (Column(given_dates) > "2000-01-01").to_indices().tolist() == [0]


@pytest.mark.parametrize(
    "uses", list(itertools.product(["count", "sum", "median", "rows"], repeat=2))
)
def test_a_tree_gives_the_same_answers_before_and_after_it_is_built(uses):
    values = np.random.default_rng(0).integers(-50, 900, (2, 100_000))
    x, y = map(Column, values)
    tree, mask = (
        (x > 3) & y.between(7, 500),
        (values[0] > 3) & (values[1] >= 7) & (values[1] <= 500),
    )
    checks = {
        "count": lambda: tree.count() == mask.sum(),
        "sum": lambda: y.sum(tree) == values[1, mask].sum(),
        "median": lambda: x.median(tree) == np.median(values[0, mask]),
        "rows": lambda: np.array_equal(tree.to_bools(), mask),
    }
    assert [checks[use]() for use in (*uses, "count", "sum")] == [True] * 4
