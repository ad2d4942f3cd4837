"""Exports with a stray row, column or mark, which must not silently become users or items."""

import zipfile
from datetime import datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import ptree_cf as cf
from ptree_cf.cli import main
from ptree_cf.reading import read_table

ROWS = [(1, 10, 5.0), (1, 11, 3.0), (2, 10, 4.0), (3, 12, 1.0)]
RATINGS = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
MATRIX = RATINGS.pivot(index="user", columns="item", values="rating").rename(columns=str)


@pytest.fixture(autouse=True)
def _in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="a.csv"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (cf.read_items, "item,title,price\nid,text,EUR\n1,A,3\n2,B,4\n", "line 2 is a second head"),
        (read_table, "user,item\nint,int\n1,2\n3,4\n", "line 2 is a second header"),
        (read_table, "user,item,rating\na,x,3\nb,y,4\nTotal,z,7\n", "line 4 is a row of totals"),
        (cf.read_items, "item,title,price\na,A,3\nb,B,4\nTotal,,9\n", "line 4 is a row of totals"),
    ],
)
def test_a_row_that_is_no_data_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("user,item\na,7\nb,8\ntotal,9\n", [("a", 7), ("b", 8), ("total", 9)]),
        ("user,item\n1,POST\n2,7\n", [(1, "POST"), (2, "7")]),
        ("user,item\n1,NA\n2,UK\n", [(1, "NA"), (2, "UK")]),
        ("a@b.org,tea\nc@d.org,jam\n", [("a@b.org", "tea"), ("c@d.org", "jam")]),
        ("# Exported today, by Ann\nuser,item\n1,2\n", [(1, 2)]),
        ("reviewerID,asin,vote,overall\n1,2,37,4\n", [(1, 2, 4.0)]),
    ],
)
def test_data_that_only_looks_odd_is_read(text, rows):
    assert read_table(saved(text)).rows() == rows


def test_a_product_may_be_called_total():
    items = cf.read_items(saved("title,item\nPersil,a\nAriel,b\nTotal,c\n"))
    assert items["title"].to_list() == ["Persil", "Ariel", "Total"]


@pytest.mark.parametrize("spelling", ["1E+00", "1.23457E+11"])
def test_item_ids_that_a_spreadsheet_rounded_get_a_warning(spelling):
    with pytest.warns(UserWarning, match="saved as floats"):
        cf.read_items(saved(f"item,title\n{spelling},A\n2,B\n"))


def test_a_quantity_that_is_no_number_marks_no_return():
    frame = pl.DataFrame({"user": [1, 2], "item": [7, 8], "units": [["kg"], ["g"]]})
    assert len(cf.Ratings.from_frame(frame)) == 2


def test_a_colon_after_a_user_is_not_part_of_its_id():
    assert read_table(saved("1: 7 8\n2: 9\n"), sequences=True).rows() == [(1, 7), (1, 8), (2, 9)]


@pytest.mark.parametrize("name", ["user", None])
def test_a_pivot_saved_as_parquet_has_its_users_in_the_last_column(name):
    MATRIX.set_axis([1, 2, 7]).rename_axis(name).to_parquet("a.parquet")
    assert read_table("a.parquet", wide=True).rows() == [*ROWS[:3], (7, 12, 1.0)]


def test_a_pivot_with_two_levels_of_headings_is_refused():
    pivot = RATINGS.pivot(index="user", columns="item")
    with pytest.raises(ValueError, match="one level of ids"):
        cf.Ratings.from_frame(pivot, wide=True)
    with pytest.raises(ValueError, match="one row of distinct ids"):
        read_table(saved(pivot.to_csv()), wide=True)


@pytest.mark.parametrize("name", ["All", "Grand Total"])
def test_the_margins_of_a_pivot_are_refused(name):
    pivot = RATINGS.pivot_table("rating", "user", "item", margins=True, margins_name=name)
    with pytest.raises(ValueError, match="totals"):
        read_table(saved(pivot.to_csv()), wide=True)
    with pytest.raises(ValueError, match="totals"):
        cf.Ratings.from_frame(pivot, wide=True)


def test_an_excel_97_workbook():
    rows = read_table(Path(__file__).with_name("ratings.xls.gz")).rows()
    assert rows == [(1, 17850, 4.5, datetime(2024, 3, 1)), (2, 7, 3, datetime(2024, 3, 2, 10, 5))]


def test_an_opendocument_workbook():
    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = [map(word.format, RATINGS), *(map(number.format, row) for row in ROWS)]
    cells = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{cells}</table:table>')
    assert read_table("a.ods").rows() == ROWS


def test_each_input_of_a_command_has_its_own_sheet(capsys):
    with xlsxwriter.Workbook("a.xlsm") as book:
        pl.DataFrame(ROWS, list(RATINGS), orient="row").write_excel(book, "ratings")
        pl.DataFrame({"item": [10, 11, 12], "title": ["A", "B", "Up"]}).write_excel(book, "films")
    assert main(["fit", "a.xlsm", "--sheet", "ratings", "-o", "m"]) == 0
    ask = ["recommend", "m", "1", "--format", "csv", "--titles", "a.xlsm"]
    assert main(ask) == 1
    assert "choose one with --titles-sheet" in capsys.readouterr().err
    assert main([*ask, "--titles-sheet", "films"]) == 0
    assert ",12,Up," in capsys.readouterr().out
    assert main(["recommend", "m", "1", "--titles-sheet", "films"]) == 2


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("sale_date,user,item\n1/8/2016,1,7\n6/2/2016,2,8\n", "given by --date-order 'dmy'"),
        ("who,what\nann,tea\nbob,jam\n", "with --user and --item; if not, pass --no-header"),
    ],
)
def test_a_command_spells_its_advice_as_flags(text, advice, capsys):
    main(["fit", saved(text), "--model", "popular", "-o", "m"])
    assert advice in capsys.readouterr().err
