"""Partial dates, missing keys, and the values that other libraries hand to a table."""

import operator
import random
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ptree
from ptree.encoding import categorical

TIMES = [datetime(2010, 12, 30) + timedelta(hours=7 * step, seconds=step) for step in range(1400)]


@pytest.mark.parametrize(
    "period", ["2011", "2011-11", "2011-11-30", date(2011, 2, 28), "2010-12-30 07:00", "2015-01"]
)
@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
def test_a_partial_date_is_its_whole_period(period, name):
    compare, text = getattr(operator, name), str(period)
    expected = [compare(str(time)[: len(text)], text) for time in TIMES] + [False]
    assert compare(ptree.Column([*TIMES, None]), period).to_bools().tolist() == expected


@pytest.mark.parametrize("values", [TIMES, list(map(str, TIMES))], ids=["dates", "ISO text"])
def test_periods_in_lists_ranges_and_conditions(values):
    table = ptree.Table({"at": values})
    spring = sum(time.year == 2011 and 3 <= time.month <= 5 for time in TIMES)
    assert table["at"].between("2011-03", "2011-05").count() == spring
    assert table.where("at in ('2011-03', '2011-04', '2011-05', '2011-05-02')").count() == spring
    assert table.where("not '2011-03' <= at <= '2011-05-31'").count() == len(TIMES) - spring


def test_an_instant_is_not_a_period():
    at = ptree.Column(TIMES)
    assert (at == datetime(2010, 12, 30, 7)).count() == (at == "2010-12-30 07:00:00").count() == 0


@pytest.mark.parametrize("value", ["20111105", "11-11-05", "5/11/2011"])
def test_a_date_to_compare_with_must_be_iso(value):
    with pytest.raises(ValueError, match="no ISO date"):
        ptree.Column(TIMES).between(value, "2012")


@pytest.mark.parametrize(
    "text", ["9/7/24", "7 Sep 2024", "7 août 2024", "Sep 2024", "Sat Sep  7 10:11:12 2024"]
)
@pytest.mark.parametrize("condition", ["day >= '2024-03-01'", "day == '2024-09'"])
def test_dates_held_as_text_are_not_compared_with_a_date(text, condition):
    with pytest.raises(TypeError, match="convert it to dates"):
        ptree.Table({"day": [text]}).where(condition)


@pytest.mark.parametrize(
    "pair", [(0, 1), (False, True), ("a", "b"), (-np.pi, np.e), (0, 2**64 - 1), tuple(TIMES[:2])]
)
def test_missing_keys_form_a_group(pair):
    low, high = pair
    table = ptree.Table({"key": [None, high, low, None], "x": [1, 2, 4, 8]})
    assert table.group_by("key").sum("x").rows() == [(low, 4), (high, 2), (None, 9)]
    assert table["key"].value_counts().rows() == [(low, 1), (high, 1), (None, 2)]
    assert table["key"].value_counts(table["x"] == 2).rows() == [(high, 1)]


def test_a_key_with_no_values_is_one_group():
    assert ptree.Column(pl.Series([None, None], dtype=pl.String)).value_counts().rows() == [
        (None, 2)
    ]


def test_the_complement_of_a_tree_has_the_missing_rows_and_not_does_not():
    table = ptree.Table({"x": [10, 20, None]})
    assert (~(table["x"] > 15)).to_indices().tolist() == [0, 2]
    assert table.where("not x > 15").to_indices().tolist() == [0]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([2**60 + 1, None, 3], "Int64"),
        ([1.5, None, 3.25], "Float64"),
        ([True, None, False], "boolean"),
        (["b", None, "a"], "string"),
        (["b", None, "a"], "category"),
        ([TIMES[1], None, TIMES[0]], "datetime64[us]"),
    ],
)
def test_arrays_of_pandas_and_arrow(values, dtype):
    arrow = pa.array(values)
    for array in (
        pd.array(values, dtype=dtype),
        pd.array(values, dtype=pd.ArrowDtype(arrow.type)),
        arrow,
        arrow.dictionary_encode(),
        pa.chunked_array([arrow[:1], arrow[1:]]),
    ):
        assert ptree.Column(array).to_series().to_list() == values
    for frame in pa.table({"x": arrow}), pa.record_batch({"x": arrow}):
        assert ptree.Table(frame)["x"].isin(arrow[:1]).to_indices().tolist() == [0]


def test_an_ordered_arrow_dictionary_keeps_its_order():
    sizes = pa.DictionaryArray.from_arrays([1, 0], ["small", "large"], ordered=True)
    assert ptree.Column(sizes).max() == "large"


def test_128_bit_integers_are_taken_if_they_fit():
    wide = pl.Series([2, 0], dtype=pl.Int128)
    assert ptree.Column(wide).sum() == 2
    assert ptree.PTree.from_indices(wide, 3).to_bools().tolist() == [True, False, True]
    with pytest.raises(ValueError, match="must fit in 64 bits"):
        ptree.Column(pl.Series([2**70], dtype=pl.Int128))


def test_a_saved_table_opens_as_a_table(tmp_path):
    path = tmp_path / "x.ptree"
    ptree.Table({"x": [1, None]}).save(path)
    assert ptree.Table(path).rows().rows() == [(1,), (None,)]
    with pytest.raises(ValueError, match=r"open it with ptree\.load"):
        ptree.read_table(path)


def test_strings_are_coded_in_short_steps(monkeypatch):
    """Ctrl-C is seen only between calls, so no call may sort all of a long list."""
    sizes = []

    def sort(values):
        sizes.append(len(values := sorted(values)))
        return values

    monkeypatch.setattr(categorical, "_CHUNK", 256)
    monkeypatch.setattr(categorical, "_SAMPLE_STEP", 16)
    monkeypatch.setattr(categorical, "sorted", sort, raising=False)
    words = random.Random(0).choices([None, *map(str, range(5000))], k=6000)
    column = ptree.Column(words)
    assert column.to_series().to_list() == words
    assert column.coding.labels.tolist() == sorted(set(words) - {None})
    assert max(sizes) < 512


def test_selected_bands_are_a_raster_with_its_own_valid_pixels():
    scene = ptree.raster.Raster.from_array(np.array([[[0, 1]], [[2, 3]]]), nodata=0)
    assert (scene.valid.count(), scene.select("b2").valid.count()) == (1, 2)
    assert (scene.columns, scene.select(1).shape) == (["b1", "b2"], (1, 2))
