"""Columns against exact Python arithmetic."""

import operator
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptree import Column, PTree

pytestmark = pytest.mark.native

COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt
NUMBERS = [
    st.integers(0, 9),
    st.integers(-40, 40),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(1, 10).map(lambda n: n / 2),
    st.integers(-1000, 1000).map(lambda n: n / 100),
    st.integers(-(10**12), 10**12).map(lambda n: n / 10**9),
]
values = st.sampled_from(NUMBERS).flatmap(
    lambda n: st.lists(n | st.none(), min_size=12, max_size=12)
)


def exact(value):
    return None if value is None else Fraction(str(value))


def assert_total(found, expected):
    assert found == (expected if isinstance(found, int) else float(expected))


@given(values, st.one_of(NUMBERS))
def test_comparisons_with_a_number(xs, other):
    column = Column(xs)
    for number in [other, *(x for x in xs[:3] if x is not None)]:
        for compare in COMPARISONS:
            expected = [x is not None and compare(exact(x), exact(number)) for x in xs]
            assert compare(column, number).to_bools().tolist() == expected


@given(values, values)
def test_comparisons_of_columns(xs, ys):
    for compare in COMPARISONS:
        pairs = zip(map(exact, xs), map(exact, ys), strict=True)
        expected = [None not in pair and compare(*pair) for pair in pairs]
        assert compare(Column(xs), Column(ys)).to_bools().tolist() == expected


@given(values, values, st.lists(st.booleans(), min_size=12, max_size=12))
def test_sums(xs, ys, mask):
    x, y, where = Column(xs), Column(ys), PTree.from_bools(mask)
    chosen = [(exact(a), exact(b)) for a, b, keep in zip(xs, ys, mask, strict=True) if keep]
    assert x.count(where) == sum(a is not None for a, _ in chosen)
    assert_total(x.sum(where=where), sum(a for a, _ in chosen if a is not None))
    terms = [(1, a, b, a * a, b * b, a * b) for a, b in chosen if None not in (a, b)]
    for s, found in enumerate(x.pair_sums(y, where)):
        assert_total(found, sum(term[s] for term in terms))


@given(values)
def test_values_read_back(xs):
    found = Column(xs).to_numpy().tolist()
    assert [None if x != x else x for x in found] == xs


def test_worked_example():
    x = Column([10, 5, 6, 7, 11, 9, 3])
    assert [tree.count() for tree in reversed(x.slices)] == [3, 3, 5, 5]
    assert (x.sum(), x.dot(x), x.count()) == (51, 421, 7)
    assert x.between(6, 9).to_indices().tolist() == [2, 3, 5]
    assert x.isin([3, 4, 10]).to_indices().tolist() == [0, 6]


@pytest.mark.kernels
def test_a_long_column(isa):
    rng = np.random.default_rng(0)
    tenths = rng.integers(-50, 50, 300_000)
    tenths[:280_000] *= 10  # the first chunks need no decimals
    present = rng.random(len(tenths)) < 0.7
    x = Column(tenths / 10, present)
    assert x.sum() == tenths[present].sum() / 10
    assert np.array_equal((x > -0.3).to_bools(), present & (tenths > -3))


@pytest.mark.parametrize(
    "given",
    [
        [0, None, 2**60 + 1],
        [0, np.nan, 2**60 + 1],
        [0, pd.NA, 2**60 + 1],
        np.ma.array([0, 7, 2**60 + 1], mask=[0, 1, 0]),
        pl.Series([0, None, 2**60 + 1]),
        pd.Series([0, None, 2**60 + 1], dtype="Int64"),
    ],
    ids=["None", "NaN", "NA", "masked", "polars", "pandas"],
)
def test_missing_is_not_zero_and_costs_no_digits(given):
    x = Column(given)
    assert (x.count(), x.sum(), (x == 0).count(), (x != 0).count()) == (2, 2**60 + 1, 1, 1)


@pytest.mark.parametrize(
    ("given", "total"),
    [
        ([0.1] * 10, 1.0),
        (np.array([87.3, 0.1], np.float32), 87.4),
        ([Decimal("0.1"), Decimal("0.2")], 0.3),
        (np.array([100.1, 1e-6], np.float32), 100.100001),
        ([2**64 - 1, 0], 2**64 - 1),
        ([True, False, True], 2),
        (np.array([2**64 - 1] * 2, np.uint64), 2**65 - 2),
        (np.array([-128, 127], np.int8), -1),
        ([np.nan, np.nan], 0),
        ([], 0),
    ],
)
def test_sums_are_exact(given, total):
    assert Column(given).sum() == total


def test_numpy_scalars_and_infinity():
    x = Column([0.1, 0.2, np.nan])
    assert (x == np.float32(0.1)).count() == (np.float64(0.2) <= x).count() == 1
    assert ((x < np.inf).count(), (x <= -np.inf).count()) == (2, 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Column([2**70]), ValueError, "64 bits"),
        (lambda: bool(Column([1])), TypeError, "no truth value"),
        (lambda: Column([1, "1"]), TypeError, "not text"),
        (lambda: Column([[1]]), ValueError, "one-dimensional"),
        (lambda: Column([1, 2], [True]), ValueError, "2 values, but present has 1"),
        (lambda: Column([1]) < Column([1, 2]), ValueError, "unequal size"),
        (lambda: Column([1]).dot(Column([1, 2])), ValueError, "unequal size"),
        (lambda: Column([1]).dot([1]), TypeError, "expected a Column"),
        (lambda: Column([1]).sum(where=[True]), TypeError, "PTree"),
        (lambda: Column([1]) == "1", TypeError, "number"),
        (lambda: Column([1]) == np.nan, ValueError, "NaN"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
