"""Itemsets and rules, against pyfim and against counting by brute force."""

from itertools import combinations
from math import ceil

import fim
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptree
from ptree.mining import association_rules, frequent_itemsets

pytestmark = pytest.mark.native

BASKETS = [["milk", "tea"], ["tea", "jam", "milk", "tea"], ["jam"], ["milk", "jam", "tea"]]
baskets = st.lists(st.lists(st.integers(-2, 5), max_size=7), max_size=14)


def as_dict(table):
    found = {tuple(sorted(items)): count for items, count in table.rows()}
    assert len(found) == len(table)
    return found


def by_brute_force(baskets, min_count):
    counts = {}
    for basket in baskets:
        for size in range(1, len(set(basket)) + 1):
            for items in combinations(sorted(set(basket)), size):
                counts[items] = counts.get(items, 0) + 1
    return {items: count for items, count in counts.items() if count >= min_count}


def by_pyfim(baskets, min_count):
    return {tuple(sorted(items)): count for items, count in fim.eclat(baskets, supp=-min_count)}


@given(baskets, st.integers(1, 4), st.integers(1, 8))
def test_itemsets(baskets, min_count, size):
    expected = {
        items: n for items, n in by_brute_force(baskets, min_count).items() if len(items) <= size
    }
    found = frequent_itemsets(baskets, min_count=min_count, max_size=size, form="baskets")
    assert as_dict(found) == expected


@given(baskets, st.integers(1, 3), st.sampled_from([0, 0.5, 2 / 3, 1]), st.sampled_from([1, None]))
def test_rules(baskets, min_count, confidence, max_consequent):
    counts, expected = by_brute_force(baskets, min_count), {}
    for items, count in counts.items():
        for size in range(1, min(len(items), (max_consequent or 9) + 1)):
            for consequent in combinations(items, size):
                antecedent = tuple(item for item in items if item not in consequent)
                if (share := count / counts[antecedent]) >= confidence:
                    expected[antecedent, consequent] = (
                        count,
                        count / len(baskets),
                        share,
                        share * len(baskets) / counts[consequent],
                    )
    table = association_rules(
        baskets,
        None,
        confidence,
        min_count=min_count,
        max_consequent=max_consequent,
        form="baskets",
    )
    assert (len(table), table["confidence"].is_sorted(descending=True)) == (len(expected), True)
    for antecedent, consequent, *figures in table.rows():
        assert figures == pytest.approx(expected[tuple(antecedent), tuple(consequent)])


@pytest.mark.kernels
def test_many_baskets_equal_pyfims(isa):
    rng = np.random.default_rng(0)
    flags = rng.random((6000, 60)) < np.geomspace(0.8, 0.002, 60)
    lists = [rng.permutation(np.flatnonzero(row)).tolist() for row in flags]
    found = frequent_itemsets(lists, min_count=40, threads=1)
    assert as_dict(found) == by_pyfim(lists, 40)
    assert frequent_itemsets(lists[::-1], min_count=40, threads=3).equals(found)
    named = as_dict(frequent_itemsets(ptree.Table(flags), min_count=40))
    numbered = {tuple(sorted(map(int, items))): count for items, count in named.items()}
    assert numbered == as_dict(found)


@pytest.mark.parametrize(("name", "support"), [("chess", 0.6), ("retail", 0.001)])
def test_real_baskets_equal_pyfims(data, name, support):
    path = data(f"baskets/{name}.dat")
    lists = [list(map(int, line.split())) for line in path.read_text().splitlines()]
    assert as_dict(frequent_itemsets(path, support)) == by_pyfim(lists, ceil(support * len(lists)))


PAIRS = [(f"t{at}", item) for at, basket in enumerate(BASKETS) for item in basket]
FLAGS = {item: [item in basket for basket in BASKETS] for item in ("jam", "milk", "tea")}


@pytest.mark.parametrize(
    "source",
    [
        list(map(set, BASKETS)),
        pl.Series(BASKETS),
        pd.Series(BASKETS),
        pl.DataFrame(PAIRS, ["when", "what"], orient="row"),
        pd.DataFrame([pair[::-1] for pair in PAIRS], columns=["Product", "Order ID"]),
        pd.DataFrame(FLAGS),
        dict(enumerate(BASKETS)),
        "Our shop\nExported,2024\nitem,qty,order\n" + "".join(f"{b},1,{a}\n" for a, b in PAIRS),
        "".join(" ".join(basket) + "\n" for basket in BASKETS),
        "".join(";".join(basket) + "\r\n" for basket in BASKETS),
        "transaction_id,item\n" + "".join(",".join(pair) + "\n" for pair in PAIRS),
    ],
)
def test_every_form_of_baskets(source, tmp_path):
    if isinstance(source, str):
        (tmp_path / "file").write_bytes(source.encode())
        source = tmp_path / "file"
    assert as_dict(frequent_itemsets(source, 0.5)) == by_brute_force(BASKETS, 2)


@pytest.mark.parametrize(
    ("support", "size", "min_count"),
    [(0.07, 100, 7), (2 / 3, 3, 2), (0.071, 100, 8), (5 / 6, 6, 5)],
)
def test_a_support_means_what_it_says(support, size, min_count):
    baskets = [["in"] * (at < min_count) + ["out"] * (at < min_count - 1) for at in range(size)]
    assert as_dict(frequent_itemsets(baskets, support, max_size=1)) == {("in",): min_count}


def test_band_intervals_of_a_scene():
    bands = np.random.default_rng(0).integers(1, 9, (3, 30, 50))
    bands[1], bands[2, :3] = np.where(bands[0] > 4, 8, bands[1]), 0
    scene = ptree.raster.Raster.from_array(bands, nodata=0)
    pixels = bands[:, 3:].reshape(3, -1).T
    baskets = [
        [f"b{b}=[{(v - 1) // 2 * 2 + 1}, {(v + 1) // 2 * 2}]" for b, v in enumerate(row, 1)]
        for row in pixels
    ]
    assert as_dict(frequent_itemsets(scene, 0.02)) == by_brute_force(baskets, 0.02 * len(pixels))
    best = association_rules(scene, 0.2, 1, intervals={"b1": [0, 5, 9], 1: 8}).row(0)
    assert best[:4] == (
        ["b1=[5, 9]"],
        ["b2=8"],
        (pixels[:, 0] > 4).sum(),
        (pixels[:, 0] > 4).mean(),
    )


def test_the_values_of_a_table():
    table = {
        "size": [0.5, 1.0, 2.5, None],
        "kind": ["a", "a", "b", "a"],
        "new": [True, False, True, True],
    }
    expected = [
        ["size=[0.5, 1.5)", "kind=a", "new"],
        ["size=[0.5, 1.5)", "kind=a"],
        ["size=[1.5, 2.5]", "kind=b", "new"],
        ["kind=a", "new"],
    ]
    assert as_dict(frequent_itemsets(table, min_count=1, intervals=2)) == by_brute_force(
        expected, 1
    )


@pytest.mark.parametrize(
    ("values", "cuts", "count"),
    [
        ([40.71271, 40.71272, 40.71273, 40.71274], 4, 4),
        ([2**62 + 1, 2**62 + 2, 2**62 + 3], 4, 3),
        ([-1.7e308, 1.7e308], 2, 2),
        ([1, 2], [-np.inf, 2, np.inf], 2),
    ],
)
def test_intervals_separate_close_values_and_lose_none(values, cuts, count):
    found = frequent_itemsets({"a": values}, min_count=1, intervals={"a": cuts})
    assert found["count"].to_list() == [1] * count


def test_too_many_results_stop_with_an_error():
    with pytest.raises(ValueError, match=r"more than 5,000,000 itemsets.*raise min_support"):
        frequent_itemsets([range(200)] * 3)
    assert len(frequent_itemsets([range(10)], max_results=1023)) == 1023
    with pytest.raises(ValueError, match="more than 1,022 itemsets"):
        frequent_itemsets([range(10)], max_results=1022)
    with pytest.raises(ValueError, match="more than 2,000 rules"):
        association_rules([range(10)], max_results=2000)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((BASKETS, 50), {}, ValueError, "share from 0 to 1"),
        ((BASKETS, 0.5), {"min_count": 2}, ValueError, "not both"),
        ((["tea", "milk"],), {}, TypeError, "a basket must be a list"),
        (([[1, "1"]],), {}, TypeError, "all int or all str"),
        (([["a", None]],), {}, ValueError, "missing item"),
        (({"t1": ["a", "b"], "t2": ["a", "c"]},), {}, ValueError, "choose form="),
        (
            (pd.DataFrame({"age": [31, 42], "sex": ["f", "m"]}),),
            {},
            ValueError,
            "'age' comes twice",
        ),
        (({"a": [1, 2]},), {"intervals": {"a": [3, 1]}}, ValueError, "that rise"),
    ],
)
def test_bad_input(arguments, options, error, message):
    with pytest.raises(error, match=message):
        frequent_itemsets(*arguments, **options)
