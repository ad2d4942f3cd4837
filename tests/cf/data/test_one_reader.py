"""The same data gives the same result in every form that it can take, for each kind of file."""

import pandas as pd
import polars as pl
import pytest

import ptree
import ptree_cf as cf
from ptree.mining import frequent_itemsets
from ptree.mining.transaction_files import read_file
from ptree.mining.transaction_tables import Roles

MARKS = [",", "\t", ";", "|", "::"]
TITLES = ["My export\n\n", "Exported{0}2024\n"]
# A form is Parquet, or a separator and whether there is a header, or else what is above it.
WITH_HEADER = [*((mark, above) for mark in MARKS for above in ["", *TITLES]), "parquet"]
BARE = [(mark, None) for mark in MARKS]
SPACED = [(" ", ""), (" ", None)]

RATINGS = [("ann", 7, 4.5, 964982703), ("bob", 7, 3.0, 964982704), ("bob", 9, 0.5, 964982705)]
ITEMS = [(7, "Heat, The", 1995.0), (8, "300", 2006.0), (9, "Up; or Down", None)]
TABLE = [(1, 2.5, 30), (2, -0.25, 10), (3, 4.0, 20)]
PAIRS = [(1, "tea"), (1, "milk"), (2, "jam"), (3, "milk"), (3, "tea"), (3, "jam")]
FREQUENT = {("jam",): 2, ("milk",): 2, ("tea",): 2, ("milk", "tea"): 2}


@pytest.fixture
def write(tmp_path):
    def write(form, names, rows):
        if form == "parquet":
            pl.DataFrame(rows, names, orient="row").write_parquet(tmp_path / "file.parquet")
            return tmp_path / "file.parquet"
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


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE, *SPACED, "polars", "pandas"], ids=repr)
def test_ratings(write, form):
    names = ["Customer", "movie_id", "stars", "timestamp"]
    if form == "polars":
        ratings = cf.Ratings.from_frame(pl.DataFrame(RATINGS, names, orient="row"))
    elif form == "pandas":
        ratings = cf.Ratings.from_frame(pd.DataFrame(RATINGS, columns=names))
    else:
        ratings = cf.read_ratings(write(form, names, RATINGS))
    assert sorted(ratings.to_frame().rows()) == RATINGS


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE], ids=repr)
def test_items(write, form):
    items = cf.read_items(write(form, ["movie_id", "name", "year"], ITEMS))
    assert (items.columns[:2], items.rows()) == (["item", "title"], ITEMS)


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE, *SPACED, "polars", "pandas"], ids=repr)
def test_tables(write, form):
    names = ["plot", "slope", "trees"]
    if form == "polars":
        table = ptree.Table(pl.DataFrame(TABLE, names, orient="row"))
    elif form == "pandas":
        table = ptree.Table(pd.DataFrame(TABLE, columns=names))
    else:
        table = ptree.read_table(write(form, names, TABLE))
    assert table.rows().rows() == TABLE
    assert table.columns == (["column 1", "column 2", "column 3"] if form[1] is None else names)


@pytest.mark.parametrize("form", [*WITH_HEADER, *BARE, *SPACED, "polars", "pandas"], ids=repr)
def test_a_basket_and_an_item_a_row(write, form):
    names = ["order_id", "product"]
    if form == "polars":
        source = pl.DataFrame(PAIRS, names, orient="row")
    elif form == "pandas":
        source = pd.DataFrame(PAIRS, columns=names)
    else:
        source = write(form, names, PAIRS)
    assert counts(source, form="pairs" if form[1] is None else "auto") == FREQUENT


@pytest.mark.parametrize("form", [*BARE, (" ", None), (",", "")], ids=repr)
def test_a_basket_a_line(write, form):
    baskets = [[item for basket, item in PAIRS if basket == each] for each in (1, 2, 3)]
    path = write(form, ["Item 1", "Item 2", "Item 3"], baskets)
    assert sorted(cf.read_baskets(path).to_frame().select("user", "item").rows()) == sorted(PAIRS)
    assert counts(path) == counts(baskets) == FREQUENT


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
    ptree.raster.Raster(bands, (2, 2), None, (1, 0, 0, 0, 1, 0)).save(tmp_path / "scene")
    assert counts(tmp_path / "scene") == {("b1=1",): 2, ("b2=5",): 2, ("b1=1", "b2=5"): 2}
