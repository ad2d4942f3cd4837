"""Dates and missing values in the files that `read_table` reads."""

from datetime import date, datetime, timedelta

import polars as pl
import pytest

import ptree

DAYS = [date(2023, 12, 25) + timedelta(days=23 * step) for step in range(17)]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t.csv").write_text(content)
        return ptree.read_table(tmp_path / "t.csv", **options)

    return read


def lines(values):
    return "n,day\n" + "".join(f'{n},"{value}"\n' for n, value in enumerate(values))


@pytest.mark.parametrize(
    "form",
    [
        *("%-m/%-d/%y", "%-d/%-m/%y", "%d/%m/%y", "%m-%d-%y", "%d.%m.%y", "%d-%m-%Y", "%m-%d-%Y"),
        *("%d-%b-%y", "%d-%b-%Y", "%-d %b %Y", "%-d %B %Y", "%b %-d, %Y", "%B %-dth, %Y", "%d%b%Y"),
        *("%A, %B %-d, %Y", "%b. %-d, %Y", "%Y.%m.%d", "%Y-%b-%d", "%Y/%m/%d", "%F"),
    ],
)
def test_dates_in_every_form_compare_as_dates(read, form):
    table = read(lines(day.strftime(form) for day in DAYS))
    assert table["day"].to_series().to_list() == DAYS
    assert table.where("day >= '2024-03-01'").count() == 14


@pytest.mark.parametrize(
    "text",
    [
        *("9/17/24 13:05", "9/17/2024, 1:05:00 PM", "17-SEP-24 13:05:00", "17 Sept 2024 13:05"),
        *("Tue, 17 Sep 2024 13:05:00 GMT", "Tue, 17 Sep 2024 15:05:00 +0200"),
        "September 17, 2024 at 1:05 PM",
    ],
)
def test_dates_may_have_a_time(read, text):
    assert read(lines([text, text]))["day"].to_series()[0] == datetime(2024, 9, 17, 13, 5)


@pytest.mark.parametrize(
    ("values", "order", "first"),
    [
        (["9/7/24", "1/2/24"], "dmy", date(2024, 7, 9)),
        (["9/7/24", "1/2/24"], "mdy", date(2024, 9, 7)),
        (["09-07-2024", "01-02-2024"], "mdy", date(2024, 9, 7)),
        (["24/09/07", "24/10/21"], "ymd", date(2024, 9, 7)),
    ],
)
def test_an_ambiguous_date_is_refused_until_its_order_is_given(read, values, order, first):
    with pytest.raises(ValueError, match=r"line 2: .* date_order="):
        read(lines(values))
    assert read(lines(values), date_order=order)["day"].to_series()[0] == first


def test_dates_that_contradict_the_order_or_each_other_are_refused(read):
    with pytest.raises(ValueError, match="line 3: '13/7/24'"):
        read(lines(["9/7/24", "13/7/24"]), date_order="mdy")
    with pytest.raises(ValueError, match="line 4: '31/02/24'"):
        read(lines(["13/01/24", "25/01/24", "31/02/24"]))
    with pytest.raises(ValueError, match=r"line 2: 'soon'.* null_values="):
        read(lines(["soon", "7 Sep 2024", "8 Sep 2024"]))
    with pytest.raises(ValueError, match="date_order must be"):
        read(lines(DAYS), date_order="day")


@pytest.mark.parametrize(
    "values",
    [["1.2.10", "3.11.12"], ["20-45-67", "40-47-84"], ["12 May Street", "3 Market 20"], ["4-4-2"]],
)
def test_codes_and_versions_are_not_dates(read, values):
    assert read(lines(values))["day"].to_series().to_list() == values


def test_na_is_missing_in_text_only_where_numbers_have_it_too(read):
    flights = "tail,delay\nN1,3\nNA,NA\nN2,5\nNULL,1\n"
    for options in {}, {"columns": ["tail"]}, {"null_values": ["-999"]}:
        assert read(flights, **options)["tail"].to_series().to_list() == ["N1", None, "N2", "NULL"]
    for options in {"null_values": []}, {"text": ["tail"]}:
        assert read(flights, **options).rows().row(1) == ("NA", None)
    assert read("country,people\nNA,3\nZA,\nFR,68\n")["country"].count() == 3


def test_null_values_apply_to_every_column_of_text_and_of_parquet(read, tmp_path):
    frame = pl.DataFrame({"site": ["a", "unknown", "b"], "depth": [-999.0, 4, 5]})
    frame.write_parquet(tmp_path / "t.parquet")
    marks = ["unknown", "-999"]
    expected = [("a", None), (None, 4), ("b", 5)]
    assert read(frame.write_csv(), null_values=marks).rows().rows() == expected
    assert ptree.read_table(tmp_path / "t.parquet", null_values=marks).rows().rows() == expected
    assert ptree.read_table(tmp_path / "t.parquet", text=["depth"])["depth"].max() == "5.0"


def test_json_has_no_type_for_dates_so_its_text_is_parsed(tmp_path):
    pl.DataFrame({"day": ["7 Sep 2024", "", None]}).write_ndjson(tmp_path / "t.jsonl")
    days = ptree.read_table(tmp_path / "t.jsonl")["day"].to_series()
    assert days.to_list() == [date(2024, 9, 7), None, None]
