"""The kernels that work a leaf at a time, at every width and at the edges of leaves and nodes."""

import itertools
import math

import numpy as np
import pytest

import ptree
from ptree.bsi import operations

pytestmark = [pytest.mark.native, pytest.mark.kernels]
NODE = 32_768


@pytest.mark.parametrize("bits", [1, 8, 11, 16, 27, 32, 45, 64])
def test_each_slice_has_its_bit_of_the_codes(isa, bits):
    for size in 1, 511, 513, NODE, NODE + 700:
        codes = np.random.default_rng(size).integers(0, 2**bits, size, np.uint64)
        codes = codes.astype(np.min_scalar_type(2**bits - 1))
        slices = operations.from_codes(codes, bits)
        for bit, tree in enumerate(slices):
            assert tree.count() == np.count_nonzero(codes >> bit & 1)
            assert np.array_equal(tree.to_bools(), codes >> bit & 1)
        assert np.array_equal(operations.to_codes(slices, ptree.PTree.full(size)), codes)


@pytest.mark.parametrize("kind", ["float16", "float32", "float64"])
def test_sums_of_floats_skip_the_rows_left_out(isa, kind):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=NODE + 900) * 10.0 ** rng.integers(-3, 3, NODE + 900)).astype(kind)
    values[:3] = np.inf, -np.inf, np.nan
    column, is_chosen = ptree.Column(values), np.isfinite(values) & (rng.random(len(values)) < 0.6)
    assert column.coding.name == "float"
    chosen, rows = values[is_chosen].astype(float), ptree.PTree.from_bools(is_chosen)
    assert column.sum(rows) == pytest.approx(math.fsum(chosen), rel=1e-12)
    assert column.var(rows) == pytest.approx(chosen.var(), rel=1e-12)
    assert column.sum(column > 0) == math.inf
    assert math.isnan(column.sum())


@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_a_sum_of_floats_has_one_order_of_additions(isa, kind):
    """The order is spelt out here, so that no size of vector can change the last bit."""
    rng = np.random.default_rng(1)
    values = (rng.normal(size=NODE) * 2.0 ** rng.integers(-40, 40, NODE)).astype(kind)
    width = 8 * values.itemsize
    eights = values.astype(float).reshape(-1, 512 // width, width // 8, 8)
    while eights.shape[-1] > 1:
        eights = eights[..., ::2] + eights[..., 1::2]
    by_leaf = _folded(eights[..., 0].transpose(0, 2, 1).reshape(64, 64), 8)
    assert ptree.Column(values).sum() == _folded(by_leaf.ravel(), 1)[0]


def _folded(sums, kept):
    return sums if sums.shape[-1] == kept else _folded(np.add(*np.split(sums, 2, axis=-1)), kept)


@pytest.mark.parametrize("value", [1 / 3, math.pi])
def test_rounding_errors_do_not_pile_up_in_a_sum_of_equal_floats(isa, value):
    values = np.full(20 * NODE + 77, value)
    expected = math.fsum(values)
    assert abs(ptree.Column(values).sum() - expected) <= math.ulp(expected)


@pytest.mark.parametrize(
    ("first", "last", "expected"), [(1.7e308, 1.7e308, math.inf), (math.inf, -math.inf, math.nan)]
)
def test_a_sum_of_floats_may_overflow_between_nodes(first, last, expected):
    column = ptree.Column(np.r_[first, np.full(NODE, 1 / 3), last])
    assert column.sum() == pytest.approx(expected, nan_ok=True)


def test_a_quantile_between_a_float_and_infinity_is_infinite():
    assert ptree.Column([1.7e308, math.inf]).quantile(0.3) == math.inf
    assert ptree.Column([1 / 3, math.inf]).quantile(1e-320) == math.inf


def test_a_divisor_of_more_than_64_bits_is_rounded_once():
    divisor = 2**64 + 2**63 + 2**11 + 1
    assert (ptree.Column([1, 2, 3]) / divisor).to_numpy()[0] == 1 / float(divisor)


@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
def test_extremes_and_the_value_after_a_median_are_found_in_any_node(isa, order):
    rng = np.random.default_rng(2)
    values = np.sort(rng.choice(2**40, 3 * NODE + 2, replace=False))
    values = {"ascending": values, "descending": values[::-1]}.get(order, rng.permutation(values))
    column = ptree.Column(values)
    assert (column.min(), column.max()) == (values.min(), values.max())
    assert column.median() == np.median(values)
    later = ptree.PTree.from_bools(np.arange(len(values)) > 2 * NODE)
    assert column.max(later) == values[2 * NODE + 1 :].max()


def test_a_comparison_of_columns_joins_other_conditions_in_one_pass(isa):
    rng = np.random.default_rng(3)
    x = rng.integers(0, 2**19, NODE + 77)
    y = np.minimum(x ^ rng.integers(0, 4, len(x)), 2**17)  # mostly tied until the lowest bits
    table = ptree.Table({"x": x, "y": y})
    assert table["x"].sum("x >= y and y > 999") == x[(x >= y) & (y > 999)].sum()
    assert np.array_equal(table.where("y > x").to_bools(), y > x)


@pytest.mark.slow_under_sanitizers
def test_arithmetic_in_floats_is_the_same_in_every_piece():
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=5 * NODE + 3), rng.integers(-3, 4, 5 * NODE + 3)
    x[::7] = np.nan
    expected = x / np.where(y == 0, np.nan, y)
    quotient = ptree.Column(x) / ptree.Column(y)
    assert np.array_equal(quotient.to_numpy(), expected, equal_nan=True)
    assert not any((tree & ~quotient.present).count() for tree in quotient.slices)


def test_ranges_are_right_where_whole_nodes_share_their_top_bits(isa):
    rng = np.random.default_rng(5)
    tops = np.repeat([0b0000, 0b0110, 0b0111, 0b1000, 0b1111], NODE)
    values = tops << 6 | rng.integers(0, 64, len(tops))
    column, ends = ptree.Column(values), [0, 30, 383, 384, 400, 447, 448, 511, 512, 575, 990, 1023]
    counts = np.bincount(values)
    for low, high in itertools.combinations_with_replacement(ends, 2):
        assert column.between(low, high).count() == counts[low : high + 1].sum()
