"""The same data gives the same result in every form that it can take, for each kind of file."""

import csv
import gzip
import io
import json
import zipfile
from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

import ptree
import ptree_cf as cf
from ptree.mining import frequent_itemsets
from ptree.mining.transaction_files import read_file
from ptree.mining.transaction_tables import Roles

MARKS = [",", "\t", ";", "|", "::"]
TITLES = ["My export\n\n", "Exported{0}2024\n"]
TEXTS = ["quoted", "gzip", "zip", "stdin", "xlsx"]
FILES = [*TEXTS, "parquet", "parquet.gzip", "zipped parquet", "spark", "hive", "jsonl", "json.gz"]
SEVERAL = ["several csv", "several parquet", "several jsonl", "several xlsx"]
FRAMES = {
    "polars": pl.DataFrame,
    "pandas": pd.DataFrame,
    "arrow": pa.table,
}
# A form is one of those, or a separator and whether there is a header, or else what is above it.
WITH_HEADER = [*((mark, above) for mark in MARKS for above in ["", *TITLES]), *FILES, *SEVERAL]
BARE = [(mark, None) for mark in MARKS]
SPACED = [(" ", ""), (" ", None)]

RATINGS = [("ann", 7, 4.5, 964982703), ("bob", 7, 3.0, 964982704), ("bob", 9, 0.5, 964982705)]
ITEMS = [(7, "Heat, The", 1995.0), (8, "300", 2006.0), (9, "Up; or Down", None)]
TABLE = [(1, 2.5, 30), (2, -0.25, 10), (3, 4.0, 20)]
MIXED = [
    (1, 'The "Elms", north', 0.1234567891234, date(2024, 2, 1), True, "007"),
    (2, "two\nlines", None, date(2024, 12, 31), False, "010"),
    (3, None, -1e-12, None, True, "123"),
]
PAIRS = [(1, "tea"), (1, "milk"), (2, "jam"), (3, "milk"), (3, "tea"), (3, "jam")]
FREQUENT = {("jam",): 2, ("milk",): 2, ("tea",): 2, ("milk", "tea"): 2}


def as_csv(names, rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([names, *rows])
    return text.getvalue().encode()


def as_columns(names, rows):
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def write_file(form, stem, names, rows):
    """Write rows in one of `FILES`, and return the path."""
    path = Path(f"{stem}.{form.split()[-1]}")
    if form in ("csv", "quoted"):
        quoting = csv.QUOTE_ALL if form == "quoted" else csv.QUOTE_MINIMAL
        path.write_bytes(as_csv(names, rows, quoting=quoting))
    elif form == "gzip":
        (path := path.with_suffix(".csv.gz")).write_bytes(gzip.compress(as_csv(names, rows)))
    elif form.startswith("zip"):
        inner = write_file("csv" if form == "zip" else "spark", stem, names, rows)
        with zipfile.ZipFile(path := path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as zipped:
            for file in inner.iterdir() if inner.is_dir() else [inner]:
                zipped.write(file, f"export/{file.name}")
    elif form == "xlsx":
        with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate([names, *rows]):
                sheet.write_row(at, 0, row)
    elif form.startswith("json"):
        records = (json.dumps(dict(zip(names, row, strict=True)), default=str) for row in rows)
        content = "\n".join(records).encode()
        path.write_bytes(gzip.compress(content) if form == "json.gz" else content)
    elif form == "spark":
        path.mkdir()
        (path / "_SUCCESS").touch()
        for at, part in enumerate([rows[:2], rows[2:]]):
            write_file("parquet", path / f"part-{at}.snappy", names, part)
    elif form == "hive":
        for at, row in enumerate(rows):
            (folder := path / f"{names[0]}={row[0]}").mkdir(parents=True, exist_ok=True)
            pl.DataFrame(as_columns(names[1:], [row[1:]])).write_parquet(folder / f"00000{at}_0")
    else:
        pl.DataFrame(as_columns(names, rows)).write_parquet(path)
    return path


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(form, names, rows):
        if form in FRAMES:
            return FRAMES[form](as_columns(names, rows))
        if form in SEVERAL:
            parts = enumerate([rows[:2], rows[2:]])
            return [write_file(form.split()[1], tmp_path / str(at), names, p) for at, p in parts]
        if form == "stdin":
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(as_csv(names, rows))))
            return "-"
        if form in FILES:
            return write_file(form, tmp_path / "file", names, rows)
        separator, above = form
        texts = [["" if value is None else str(value) for value in row] for row in rows]
        lines = (
            separator.join(f'"{text}"' if separator in text else text for text in row) + "\n"
            for row in (texts if above is None else [names, *texts])
        )
        (tmp_path / "file").write_text((above or "").format(separator) + "".join(lines))
        return tmp_path / "file"

    return write


def counts(source, **options):
    found = frequent_itemsets(source, min_count=2, **options)
    return {tuple(sorted(items)): count for items, count in found.rows()}


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE, *SPACED, *FRAMES], ids=repr)
def test_ratings(write, form):
    names = ["Customer", "movie_id", "stars", "timestamp"]
    read = cf.Ratings.from_frame if form in FRAMES else cf.read_ratings
    ratings = read(write(form, names, RATINGS))
    assert sorted(ratings.to_frame().rows()) == RATINGS


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE], ids=repr)
def test_items(write, form):
    items = cf.read_items(write(form, ["movie_id", "name", "year"], ITEMS))
    assert (items.columns[:2], items.rows()) == (["item", "title"], ITEMS)


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE, *SPACED, *FRAMES], ids=repr)
def test_tables(write, form):
    names = ["plot", "slope", "trees"]
    table = (ptree.Table if form in FRAMES else ptree.read_table)(write(form, names, TABLE))
    if form == "hive":  # a folder's column comes last
        table = ptree.Table({name: table[name] for name in names})
    assert table.rows().rows() == TABLE
    assert table.columns == (["column 1", "column 2", "column 3"] if form[1] is None else names)


@pytest.mark.parametrize("form", [*FILES, *SEVERAL, "polars", "arrow"])
def test_tables_of_every_type(write, form):
    names = ["plot", "place", "slope", "day", "is_wet", "code"]
    table = (ptree.Table if form in FRAMES else ptree.read_table)(write(form, names, MIXED))
    assert table.rows().select(names).rows() == MIXED


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE, *SPACED, *FRAMES], ids=repr)
def test_a_basket_and_an_item_a_row(write, form):
    names = ["order_id", "product"]
    source = write(form, names, PAIRS)
    assert counts(source, form="pairs" if form[1] is None else "auto") == FREQUENT


@pytest.mark.parametrize("form", [*BARE, (" ", None), (",", "")], ids=repr)
def test_a_basket_a_line(write, form):
    baskets = [[item for basket, item in PAIRS if basket == each] for each in (1, 2, 3)]
    path = write(form, ["Item 1", "Item 2", "Item 3"], baskets)
    assert sorted(cf.read_baskets(path).to_frame().select("user", "item").rows()) == sorted(PAIRS)
    assert counts(path) == counts(baskets) == FREQUENT


@pytest.mark.parametrize("form", TEXTS)
def test_a_basket_a_line_in_any_container(write, form):
    first, *others = [[item for basket, item in PAIRS if basket == each] for each in (1, 2, 3)]
    log = cf.read_baskets(write(form, first, others))
    assert sorted(log.to_frame().select("user", "item").rows()) == sorted(PAIRS)
    assert counts(write(form, first, others)) == FREQUENT


def test_words_in_a_first_basket_are_not_a_header(write):
    baskets = [["person", "book"], ["person", "book", "game"], ["game"]]
    assert counts(write((",", None), [], baskets))["book", "person"] == 2


def test_columns_may_have_the_names_that_the_reader_uses(write):
    rows = [(5, 6, 7), (8, 9, 10)]
    for form in (",", ""), "parquet":
        frame = read_file(write(form, ["line", "item", "id"], rows), "columns", Roles())
        assert (frame.columns, frame.rows()) == (["line", "item", "id"], rows)


def test_a_saved_scene_is_mined_where_every_band_has_data(tmp_path):
    bands = {"b1": ptree.Column([1, 1, None, 2]), "b2": ptree.Column([5, 5, 5, 6])}
    scene = ptree.raster.Raster(bands, (2, 2), None, (1, 0, 0, 0, 1, 0), peano_order=True)
    scene.save(tmp_path / "scene")
    assert counts(tmp_path / "scene") == {("b1=1",): 2, ("b2=5",): 2, ("b1=1", "b2=5"): 2}
