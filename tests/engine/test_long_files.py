"""The shortcuts that the readers take in long files, against Python's own parsers."""

import csv
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import ptree_cf as cf
from ptree.readers import source, typed_files
from ptree.readers._fields import split_records, split_table
from ptree.readers.tables import read_frame
from ptree_cf.reading import read_table

pytestmark = pytest.mark.native


@pytest.fixture
def write(tmp_path):
    def write(lines, name="data.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_fields_are_those_of_the_csv_module(tmp_path, quoting):
    rng = np.random.default_rng(0)
    letters = [*'aaab,,"" \t', "é", "©", "\xa0", "\u2003", "€", "😀"]
    cells = ["".join(rng.choice(letters, size)) for size in rng.integers(18, size=3000)]
    rows = [cells[at : at + 3] for at in range(0, len(cells), 3)]
    rows[5] = ["", " ", ""]
    with (tmp_path / "data.csv").open("w") as file:
        csv.writer(file, quoting=quoting, lineterminator="\n").writerows(rows)
    fields = split_table((tmp_path / "data.csv").read_text(), b",", b"\1\0\1")
    lines = [at for at, row in enumerate(rows) if "".join(row).strip()]
    assert fields.lines.tolist() == lines
    for column, index in enumerate([0, 2]):
        expected = [rows[at][index].strip() or None for at in lines]
        assert pl.Series(fields.strings(column)).to_list() == expected


@pytest.mark.parametrize("line", ["a", "a,b,c", 'a"b,c', '"a"b,c', '"a,b', 'a,"b\nc"', 'a,"b""'])
def test_irregular_rows_are_left_to_the_other_parser(line):
    assert split_table(f"a,b\n{line}\n", b",", b"\1\1") is None


@pytest.mark.parametrize("form", ["%F %T", "%FT%T", "%FT%TZ", "%m/%d/%Y %I:%M:%S %p"])
def test_blocks_may_differ_in_what_is_plain(write, monkeypatch, form):
    monkeypatch.setattr(source, "_BLOCK", 9000)
    times = [datetime(2024, 2, 27) + timedelta(seconds=9973 * (at % 50)) for at in range(1500)]
    rows = [(f"u{at}", str(at % 9 - 4), at % 5 + (at > 600) / 2, t) for at, t in enumerate(times)]
    rows[-1] = ("last", "007", 4.5, times[-1])
    lines = [f"{user},{item},{rating:g},{time:{form}}" for user, item, rating, time in rows]
    lines[-1] = lines[-1].replace("4.5", '"4,5"')
    assert read_table(write(["user,item,rating,time", *lines])).rows() == rows


@pytest.mark.parametrize(
    "time", ["2023-02-29 10:00:00", "2023-02-28 24:00:00", "2023-02-28 10:60:00"]
)
def test_an_impossible_time_is_refused(write, time):
    with pytest.raises(ValueError, match="line 3: cannot read the time"):
        read_table(write(["user,item,time", "1,1,2023-02-28 10:00:00", f"1,2,{time}"]))


def test_repeated_values_count_once_for_each_row(write):
    words, numbers = ["one", "two", "three"], ["1.5"] * 1200
    with pytest.raises(ValueError, match="line 1202: 'one', under 'x', is not a number"):
        read_frame(write(["id,x", *(f"7,{each}" for each in numbers + words)]))
    values = ["one"] * 1200 + ["1.5", "2.5", "3.5"]
    frame = read_frame(write(["id,x", *(f"7,{each}" for each in values)]))
    assert frame["x"].to_list() == values
    frame = read_frame(write(["id,x", *["7,", "7,$2.50", "7,NA", "7,-1"] * 400]))
    assert frame["x"].to_list() == [None, 2.5, None, -1] * 400


@pytest.mark.parametrize("separator", [" ", " \t", ",", ", ", "::"])
@pytest.mark.parametrize("name", [int, "tea{}".format], ids=["integers", "strings"])
def test_many_baskets(write, separator, name):
    rng = np.random.default_rng(0)
    baskets = [list(map(name, rng.integers(50, size=size))) for size in rng.integers(1, 5, 1200)]
    expected = sorted((at, item) for at, items in enumerate(baskets, 1) for item in items)
    lines = [separator.join(map(str, items)) for items in baskets]
    given = separator.strip() or " "
    assert sorted(cf.read_baskets(write(lines), separator=given).events().rows()) == expected
    numbered = ["Sales report", "", *(f"T{at}{separator}{line}" for at, line in enumerate(lines))]
    log = cf.read_baskets(write(numbered), separator=given, header=True, ids=True)
    assert sorted(log.events().rows()) == expected


def test_a_last_line_is_a_basket_if_any_other_has_its_item(write):
    lines = ["tea,milk", "jam"] * 600
    with pytest.raises(ValueError, match="line 1201 does not look like the baskets"):
        cf.read_baskets(write([*lines, "Total 5"]))
    lines[600] = "tea,Total 5"
    assert len(cf.read_baskets(write([*lines, "Total 5"])).users) == 1201


@pytest.mark.parametrize("last", [{}, {"n": 0.5}, {"n": None}, {"more": True}])
def test_the_last_json_record_has_a_say_in_the_types(write, last):
    records = [{"n": at, "text": f'"é" {at}'} for at in range(3000)]
    records[-1] |= last
    frame = read_frame(write(map(json.dumps, records), "data.jsonl"))
    assert frame.to_dicts() == [dict.fromkeys(records[-1]) | record for record in records]


@pytest.mark.parametrize("gaps", [(",", ":"), (", ", ": ")])
def test_even_json_records_are_those_of_the_json_module(write, gaps):
    columns = {
        "whole": [7, -(10**17), 0, 5],
        "gaps": [None, 3, None, -1],
        "decimal": [2, -0.125, 1.5e-7, 0.1 + 0.2],
        "text": ["", " null ", "é,}", None],
        "escaped": ['a"b', "\\", "\n", "x"],
        "flag": [True, None, False, True],
        'é "^$': [None] * 4,
    }
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    lines = [json.dumps(record, ensure_ascii=False, separators=gaps) for record in records]
    frame = typed_files._read_even_records("\n".join(lines) + "\n")
    assert frame.to_dicts() == records
    assert frame.schema == pl.DataFrame(columns, strict=False).schema
    assert read_frame(write(lines, "data.jsonl")).equals(frame)


@pytest.mark.parametrize(
    "line",
    [
        '{"a":1}',
        '{"b":1,"a":2}',
        '{"a":1,"b":}',
        '{"a":1,"b":"x',
        '{"a":1,"b":"\\',
        '{"a":1,"b":2}}',
    ],
)
def test_uneven_json_records_are_left_to_polars(line):
    assert split_records(f'{{"a":1,"b":2}}\n{line}\n', [b'{"a":', b'"b":']) is None


@pytest.mark.parametrize("value", ["007", "1.", "NaN", "tru", '"\\x"'])
def test_a_bad_json_value_is_refused(write, value):
    with pytest.raises(ValueError, match=r"line 2, .* is not a whole record of JSON"):
        read_frame(write(['{"a":null}', f'{{"a":{value}}}'], "data.jsonl"))


def test_only_the_chosen_columns_of_parquet_are_read(tmp_path):
    path = tmp_path / "data.parquet"
    frame = pl.DataFrame({"note": ["a remark"] * 2, "item": [7, 8], "user": [1, 2]})
    frame.write_parquet(path, compression="uncompressed")
    path.write_bytes(b"PAR1\x15" + b"\xff" * 12 + path.read_bytes()[17:])  # the notes' first page
    with pytest.raises(ValueError, match="cannot read it as Parquet"):
        read_frame(path)
    assert read_table(path).rows() == [(1, 7), (2, 8)]
