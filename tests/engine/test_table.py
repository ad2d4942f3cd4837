"""Tables, their conditions and their groups against Polars, and the files and commands for them."""

import gzip
import json
import operator
import shlex
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ptree
from ptree.cli import main

pytestmark = pytest.mark.native


def make_frame(size=80_000):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "class": rng.choice(["crop", "forest", "water"], size),
            "wet": rng.random(size) < 0.3,
            "red": rng.integers(0, 256, size),
            "big": rng.integers(-(2**62), 2**62, size),
            "unit price": rng.integers(-900, 900, size) / 100,
            "noise": rng.normal(size=size),
            "day": rng.integers(18_000, 18_020, size).astype("datetime64[D]"),
        }
    )
    gaps = (pl.Series(rng.random(size) < 0.05) for _ in frame.columns)
    return pl.DataFrame(
        [column.scatter(gap.arg_true(), None) for column, gap in zip(frame, gaps, strict=True)]
    )


FRAME = make_frame()
TABLE = ptree.Table(FRAME)
SMALL = FRAME.head(12)


@pytest.mark.kernels
def test_rows_come_back():
    assert_frame_equal(TABLE.rows(), FRAME)
    assert_frame_equal(TABLE.rows(TABLE["red"] > 250), FRAME.filter(pl.col("red") > 250))
    assert (len(TABLE), TABLE.columns) == (len(FRAME), FRAME.columns)
    assert TABLE.count(TABLE[2] < 9) == (FRAME["red"] < 9).sum()


@pytest.mark.parametrize("name", ["table", "table.csv", "table.csv.gz", "table.parquet"])
def test_files(tmp_path, name):
    path = tmp_path / name
    if name == "table":
        TABLE.save(path)
    elif name.endswith("parquet"):
        FRAME.write_parquet(path)
    else:
        text = FRAME.write_csv().encode()
        path.write_bytes(gzip.compress(text, 1) if name.endswith("gz") else text)
    assert_frame_equal((ptree.load if name == "table" else ptree.Table)(path).rows(), FRAME)


def test_version_1_opens():
    assert_frame_equal(
        ptree.load(Path(__file__).parents[1] / "stored/table-v1.ptree").rows(), SMALL
    )


def test_other_sources():
    expected = pl.DataFrame({"0": [1, 3], "1": [2, 4]})
    records = np.array([(1, 2), (3, 4)], [("0", "i1"), ("1", ">u2")])
    for source in (
        np.array([[1, 2], [3, 4]]),
        records,
        pd.DataFrame([[1, 2], [3, 4]]),
        {0: [1, 3], 1: ptree.Column([2, 4])},
    ):
        assert_frame_equal(ptree.Table(source).rows(), expected)


@pytest.mark.parametrize(
    ("keys", "column"),
    [
        (keys, column)
        for keys in (["class"], ["wet", "day"], ["unit price"])
        for column in ("red", "big", "unit price", "noise")
        if column not in keys
    ],
)
@pytest.mark.parametrize("name", ["count", "sum", "mean", "min", "max", "median", "var"])
def test_group_by_equals_polars(keys, column, name):
    frame = FRAME.filter(pl.col("red") < (3 if keys == ["unit price"] else 200))
    values = pl.col(column).cast(pl.Int128) if (column, name) == ("big", "sum") else pl.col(column)
    aggregate = values.var(ddof=0) if name == "var" else getattr(values, name)()
    expected = (
        frame.group_by(keys)
        .agg(aggregate.alias("count" if name == "count" else column))
        .sort(keys, nulls_last=True)
    )
    where = TABLE["red"] < (3 if keys == ["unit price"] else 200)
    found = getattr(TABLE.group_by(*keys), name)(column, where=where)
    assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-9, abs_tol=1e-9)


def test_a_group_without_values():
    groups = ptree.Table({"key": ["a", "b", "b", "c"], "x": [None, 1, 4, 7]}).group_by("key")
    for aggregate, expected in [
        (groups.count, [0, 2, 1]),
        (groups.sum, [0, 5, 7]),
        (groups.mean, [None, 2.5, 7]),
        (groups.min, [None, 1, 7]),
        (groups.max, [None, 4, 7]),
        (groups.median, [None, 2.5, 7]),
        (groups.var, [None, 2.25, 0]),
    ]:
        assert aggregate("x")[:, 1].to_list() == expected


def test_groups_of_no_rows():
    none = TABLE["red"] < 0
    assert (
        TABLE.group_by("class").mean("red", none).shape
        == TABLE.group_by("day").count(none).shape
        == (0, 2)
    )


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (
            "40 <= red < 60 and class = 'crop'",
            pl.col("red").is_between(40, 59) & (pl.col("class") == "crop"),
        ),
        ("not (red > 9 or wet)", ~((pl.col("red") > 9) | pl.col("wet"))),
        (
            'class NOT IN ("crop", "a = b") OR `unit price` < -8.5',
            ~pl.col("class").is_in(["crop"]) | (pl.col("unit price") < -8.5),
        ),
        (
            "noise is null and day is not None",
            pl.col("noise").is_null() & pl.col("day").is_not_null(),
        ),
        (
            "day >= '2019-04-20' and noise > `unit price`",
            (pl.col("day") >= pl.date(2019, 4, 20)) & (pl.col("noise") > pl.col("unit price")),
        ),
        ("wet == false and noise > 1e-3", ~pl.col("wet") & (pl.col("noise") > 1e-3)),
    ],
)
def test_conditions(condition, expected):
    assert (
        TABLE.where(condition).to_bools().tolist()
        == FRAME.select(expected.fill_null(False))[:, 0].to_list()
    )


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Prices\n\nname;cost;\r\ntea;1,5;\r\nNA;NA;\r\n", [("tea", 1.5), (None, None)]),
        ("\ufeffzip\tn\n007\t+1\n12\t\n", [("007", 1), ("12", None)]),
        ("1 2.5\n3  4\n", [(1, 2.5), (3, 4.0)]),
        ('a,b\n"x, ""y""",TRUE\n"two\nlines",false\n', [('x, "y"', True), ("two\nlines", False)]),
        ("city\nNew York\nSan Jose\n", [("New York",), ("San Jose",)]),
        ("id,n\n18446744073709551615,1\n", [(2**64 - 1, 1)]),
        ("a,b\n", []),
        ("NA,2\n1,3\n", [(None, 2), (1, 3)]),
        (
            'day,cost\n31/01/2024,$9.00\n01/02/2024,"$1,000.50"\n',
            [(date(2024, 1, 31), 9), (date(2024, 2, 1), 1000.5)],
        ),
        ("a;b\n2.025,20 €;2 025,5\n7,5 €;1\n", [(2025.2, 2025.5), (7.5, 1)]),
        ("v,w\n\u22129,NA\n10,NA\n-,NA\n#DIV/0!,NA\n", [(v, None) for v in (-9, 10, None, None)]),
        ("n;p\n1,200;1,5\n950;2,5\n", [(1.2, 1.5), (950, 2.5)]),
        ("n,p\n1.200,x\n950,y\n", [(1.2, "x"), (950, "y")]),
    ],
)
def test_text_as_people_save_it(tmp_path, text, rows):
    (tmp_path / "file").write_bytes(text.encode())
    assert ptree.read_table(tmp_path / "file").rows().rows() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n1,2\n3,4,5\n1,2\n", "line 3 has 3 field"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("tea,1\njam,2\n", "a header\\? Say header=True"),
        ('a;b\n1;2\n"1,200";3\n', "line 3: the comma in '1,200'"),
        ("n;p\n1.200;1,5\n950;2,5\n", "line 2: the point in '1.200'"),
        ("n,v\n,kg\na,9\nb,10\n", "line 2: 'kg', under 'v', is not a number.*text="),
        ("n,day\na,01/02/2024\n", "line 2: '01/02/2024', under 'day', is not a clear date"),
        ('n,cost\na,$1.5\nb,"$1,200"\n', "line 3: the comma"),
        ("n,v\na,9\nb,10\nTotal,19\n", "line 4 is a row of totals"),
        ("p,x\ne,x\np,y\n", "a header\\? Say header=True"),
    ],
)
def test_bad_text(tmp_path, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(ValueError, match=message):
        ptree.read_table(tmp_path / "file")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ptree.Table({"a": [1], "b": [1, 2]}), ValueError, "'b' has 2 rows"),
        (lambda: ptree.Table({"a": [1, "x"]}), TypeError, "column 'a'"),
        (lambda: ptree.Table([1, 2]), TypeError, "a Table takes"),
        (lambda: TABLE["blue"], KeyError, "no column 'blue' among class"),
        (lambda: TABLE["class"].sum(), TypeError, "category"),
        (lambda: TABLE["class"] == 1, TypeError, "cannot be compared with 1"),
        (lambda: TABLE["class"] == TABLE["red"], TypeError, "cannot be compared"),
        (lambda: TABLE["red"].quantile(50), ValueError, "from 0 to 1"),
        (lambda: TABLE.rows(ptree.PTree.full(3)), ValueError, "unequal size"),
        (lambda: TABLE.where("red > 1 & red < 3"), ValueError, "cannot read the condition"),
        (lambda: TABLE.where("class == crop"), ValueError, "no column 'crop'"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_chosen_columns_and_columns_of_codes(tmp_path):
    (tmp_path / "file").write_text("n,seats,code\n1,2,7\n2,4,8\n3,more,C9\n")
    table = ptree.read_table(tmp_path / "file", columns=["seats", "n"], text=["seats"])
    assert table.rows().rows() == [("2", 1), ("4", 2), ("more", 3)]
    with pytest.warns(UserWarning, match="'code' is read as text, as line 4 has 'C9'"):
        assert ptree.read_table(tmp_path / "file", columns=["code"])[0].max() == "C9"


@pytest.mark.parametrize(
    "values",
    [np.random.default_rng(0).uniform(0, 9, 3000).round(15), [85493811109994.4, 84284192953462.06]],
)
def test_floats_of_sixteen_digits_find_themselves(values):
    assert ptree.Column(values).isin(values).count() == len(values)


@pytest.mark.parametrize("other", [0.2, 1e-20], ids=["on a grid", "off it"])
@pytest.mark.parametrize("compare", [operator.eq, operator.lt, operator.ge])
def test_narrow_floats_compare_as_numpys(other, compare):
    values = np.float32([0.1, other])
    for value in 0.1, np.float64(0.1), np.float64(values[0]), values[0]:
        assert compare(ptree.Column(values), value).to_bools().tolist() == list(
            compare(values, value)
        )
    wide = np.array([0.1, 0.5])
    assert compare(ptree.Column(values), ptree.Column(wide)).to_bools().tolist() == list(
        compare(values, wide)
    )


def test_large_numbers_lose_no_digit():
    assert (
        ptree.Column([2**53 + 1, 0]) > ptree.Column([2.0**53, np.inf])
    ).to_indices().tolist() == [0]
    for source in pd.Categorical([2**62 + 1, None]), pl.Series([2**62 + 1, None], dtype=pl.Int128):
        assert ptree.Column(source).max() == 2**62 + 1
    assert ptree.Column(pl.Series([Decimal("0.10"), None, Decimal("0.20")])).sum() == 0.3
    with pytest.raises(ValueError, match="too many digits"):
        ptree.Column(pl.Series([Decimal("1234567890123456.78")]))


def test_the_variance_of_large_numbers_by_group():
    assert ptree.Table({"k": [0, 0], "v": [2**60, 2**60 + 2]}).group_by("k").var("v").row(0) == (
        0,
        1,
    )


def test_times_of_any_unit():
    moment = pd.Timestamp("2020-01-01 00:00:00.000000001")
    table = ptree.Table(
        {"at": pd.Series([moment, None]), "key": [1, 1], "day": [date(9999, 1, 1)] * 2}
    )
    for tree in table["at"] < "9999-12-31", table["at"] == moment, table["at"] < table["day"]:
        assert tree.to_indices().tolist() == [0]
    assert table.group_by("key").median("at")["at"].to_numpy()[0] == moment
    with pytest.raises(ValueError, match="'' is no date"):
        table["at"].between("", "2021")


@pytest.mark.parametrize(
    ("values", "highest"),
    [
        (pd.cut([1, 15, 3], [0, 5, 10, 20]), "(10, 20]"),
        (pd.period_range("2020-09", periods=3, freq="M"), "2020-11"),
        (pl.Series([time(9), time(10, 30), None]), "10:30:00"),
        (pl.Series([timedelta(2), timedelta(10), None]), timedelta(10)),
        (pd.Series([timedelta(2), timedelta(10), None]), timedelta(10)),
    ],
)
def test_other_kinds_of_category(values, highest, tmp_path):
    ptree.Column(values).save(tmp_path / "column")
    column = ptree.load(tmp_path / "column")
    assert column.to_series(column.top_k(1)).to_list() == [highest]
    assert (column == highest).count() == 1


def test_many_sought_values_and_many_quantiles():
    sought = np.arange(-5, 300, 2)
    assert TABLE["red"].isin(sought).count() == FRAME["red"].is_in(sought.tolist()).sum()
    found = TABLE.group_by("red").quantile("unit price", 0.3)
    expected = FRAME.group_by("red").agg(pl.col("unit price").quantile(0.3, "linear"))
    assert_frame_equal(found, expected.sort("red", nulls_last=True))


def test_keys_of_more_than_64_slices():
    frame = FRAME.head(300).drop_nulls()
    found = ptree.Table(frame).group_by("class", "noise", "big").sum("red")
    assert_frame_equal(found, frame.select(found.columns).sort("class", "noise"))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.head(500).write_csv("table.csv")
    return lambda command: (main(shlex.split(command)), *capsys.readouterr())


def test_the_commands(run):
    frame = FRAME.head(500).filter(pl.col("red") > 100, "wet")
    assert run("build table.csv -o trees")[:2] == (0, "")
    info = json.loads(run("info trees --format json")[1])
    assert [(row["type"], row["slices"]) for row in info[:3]] == [
        ("category", 2),
        ("boolean", 1),
        ("integer", 8),
    ]
    query = "query trees --where 'red > 100' --where wet --format json"
    (found,) = json.loads(run(f"{query} --sum red --quantile red 0.25 --max day")[1])
    expected = (
        len(frame),
        frame["red"].sum(),
        str(frame["day"].max()),
        frame["red"].quantile(0.25, "linear"),
    )
    assert tuple(found.values()) == expected
    groups = frame.group_by("class").agg(count=pl.len(), **{"max red": pl.max("red")})
    assert (
        json.loads(run(f"{query} --group-by class --max red")[1])
        == groups.sort("class", nulls_last=True).to_dicts()
    )
    assert len(json.loads(run(f"{query} --rows")[1])) == len(frame)
    assert "compression" in run("info table.csv")[1]
    status, out, err = run("query trees --mean blue")
    assert (status, out, err.startswith("Error: no column 'blue'")) == (1, "", True)


def test_json_tells_infinite_from_missing(run):
    Path("odd.csv").write_text("a,b\ninf,\n")
    assert json.loads(run("query odd.csv --rows --format json")[1]) == [
        {"a": "Infinity", "b": None}
    ]
