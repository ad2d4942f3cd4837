"""Slope One, against worked examples and dense NumPy."""

import numpy as np
import pytest
from support.dense import DenseSlopeOne
from support.generated import SCALES, generate
from support.list_oracles import NEW_USER, new_user_predictions, with_new_user

import ptree_cf as cf
from ptree_cf.models.slope_one.model import SCHEMES

pytestmark = pytest.mark.native


@pytest.mark.parametrize(
    ("histories", "query", "basic", "weighted"),
    [
        ({"A": {"i": 1, "j": 1.5}, "B": {"i": 2}}, ("B", "j"), 2.5, 2.5),
        ({"A": {1: 3, 2: 5}, "B": {1: 4, 2: 3, 3: 3}}, ("A", 3), 3.5, 3.5),
        (
            {"J": {"a": 5, "b": 3, "c": 2}, "M": {"a": 3, "b": 4}, "L": {"b": 2, "c": 5}},
            ("L", "a"),
            5.25,
            13 / 3,
        ),
    ],
)
def test_worked_examples(histories, query, basic, weighted):
    rows = [(user, *rating) for user, history in histories.items() for rating in history.items()]
    ratings = cf.Ratings(*zip(*rows, strict=True))
    assert cf.SlopeOne("basic").fit(ratings).predict(*query, clip=False) == pytest.approx(basic)
    assert cf.SlopeOne().fit(ratings).predict(*query, clip=False) == pytest.approx(weighted)


def assert_matches_dense(rows, asked, scheme, **options):
    model = cf.SlopeOne(scheme, **options).fit(cf.Ratings(*rows))
    found = model.predict(*asked, clip=False, details=True)
    expected, terms = DenseSlopeOne(*rows).predict(*asked, scheme)
    np.testing.assert_allclose(found["prediction"], expected, atol=1e-9)
    np.testing.assert_array_equal(found["neighbors"], terms)
    np.testing.assert_array_equal(found["fallback"].is_null(), terms > 0)


@pytest.mark.parametrize("memory", [None, 3000, 0])
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("scale", SCALES)
def test_every_scheme_on_every_scale(scale, scheme, memory):
    assert_matches_dense(*generate(scale), scheme, memory=memory)


@pytest.mark.parametrize("memory", [None, 0])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_sums_past_16_bits(isa, scheme, memory):
    """Some items have too many raters for 16-bit entries, and each is asked for many times."""
    (users, items, values), _ = generate("0 to 100", users=3000, items=30)
    values = np.where(items % 2, 100 - values // 20, values // 20)
    asked = np.repeat(3 * np.arange(40), 30), np.tile(7 * np.arange(30), 40)
    assert_matches_dense((users, items, values), asked, scheme, memory=memory)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_new_user_is_folded_in(scheme):
    rows, _ = generate()
    dense = with_new_user(DenseSlopeOne(*rows))
    expected, _ = dense.predict([NEW_USER] * len(dense.items), dense.items, scheme, learned=-1)
    model = cf.SlopeOne(scheme).fit(cf.Ratings(*rows))
    np.testing.assert_allclose(new_user_predictions(model, dense), expected, atol=1e-9)


def test_bad_input():
    with pytest.raises(ValueError, match="'basic', 'weighted', 'bipolar', not 'bi-polar'"):
        cf.SlopeOne("bi-polar")
    with pytest.raises(ValueError, match=r"SlopeOne needs ratings.*ItemKNN"):
        cf.SlopeOne().fit(cf.Ratings([1], [1]))
