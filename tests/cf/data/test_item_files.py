"""Files and frames that describe items."""

import polars as pl
import pytest

import ptree_cf as cf
from ptree_cf.data.item_features import ItemFeatures


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "items.csv").write_text(text)
        return cf.read_items(tmp_path / "items.csv", **options)

    return read


def test_the_commonest_title_wins(read):
    items = read("sku,description\n1,wet\n1,Mug\n2,Jug\n1,Mug\n1,\n1,\n1,\n1,damaged\n2,lost\n")
    assert set(items.rows()) == {(1, "Mug"), (2, "Jug")}


def test_the_id_may_come_last_after_bars(read):
    items = read("genres,title,movieId\nAction|Crime,Heat,7\nComedy|Family,Up,8\n")
    assert items.select("item", "title", "genres").rows() == [
        (7, "Heat", "Action|Crime"),
        (8, "Up", "Comedy|Family"),
    ]


def test_a_published_encoding_is_known_from_inside_the_folder(tmp_path, monkeypatch):
    (tmp_path / "ml-1m").mkdir()
    monkeypatch.chdir(tmp_path / "ml-1m")
    (tmp_path / "ml-1m/movies.dat").write_text("1::Léon::Crime\n", "latin-1")
    assert cf.read_items("movies.dat")["title"][0] == cf.read_items(".")["title"][0] == "Léon"


def test_null_years_are_missing_numbers(read):
    assert read("1,NULL,Up\n2,2003,Good, The\n").rows() == [(1, None, "Up"), (2, 2003, "Good, The")]


def test_a_late_word_keeps_a_column_text(read):
    items = read("item,size\n" + "".join(f"{at},4\n" for at in range(200)) + "200,XL\n")
    assert items["size"][-2:].to_list() == ["4", "XL"]


def test_parquet_with_float_ids_and_a_named_title(tmp_path):
    pl.DataFrame({"product_id": [7.0], "kind": [1984]}).write_parquet(tmp_path / "p.parquet")
    assert cf.read_items(tmp_path / "p.parquet", title="kind").to_dicts() == [
        {"item": 7, "title": "1984"}
    ]


def test_item_wins_over_title_in_a_frame():
    frame = pl.DataFrame({"title": ["a", "b"], "item": [7, 8], "user": [1, 1]})
    ratings = cf.Ratings.from_frame(frame)
    assert ratings.items.tolist() == [7, 8]
    for features in frame, frame.to_pandas(), frame.to_arrow():
        assert ItemFeatures.of(features).ids.values.tolist() == [7, 8]
