"""The files of baskets and of titles that `--baskets` and `--titles` read."""

import json
from pathlib import Path

import pytest

import ptree_cf as cf


@pytest.mark.parametrize(
    "text",
    [
        "tea milk \njam\nmilk  tea jam tea\n",
        "\ufefftea,milk,\r\n\r\njam,,\r\nmilk, tea ,jam",
        "Item 1,Item 2,Item 3\ntea,milk\njam\nmilk,tea,jam\n",
        "sep=;\ntea;milk\njam\nmilk;tea;jam\n",
        "tea milk,,\njam,,\nmilk tea jam,,\n",
        '"tea";"milk"\n;;\njam\nmilk;tea;"jam"\n',
    ],
)
def test_baskets(run, text):
    Path("baskets").write_bytes(text.encode())
    expected = cf.Ratings([1, 1, 2, 3, 3, 3], ["tea", "milk", "jam", "milk", "tea", "jam"])
    assert cf.read_baskets("baskets").to_frame().equals(expected.to_frame())
    run("fit baskets --baskets -o model")
    assert json.loads(run("recommend model 1 --format json")[1])[0]["item"] == "jam"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('movieId,title,genres\n1,"Heat, The",A|B\n2,Amélie,A|B\n', "utf-8"),
        ("1::Heat, The::A|B\n2::Amélie::A|B\n", "latin-1"),
        ("1|Heat, The|1995||0\n2|Amélie|2001||1\n", "utf-8"),
        ("Our films;\r\n\r\nName;Product ID;\r\nHeat, The;1;\r\nAmélie;2;\r\n", "utf-8-sig"),
        ("1,1995,Heat, The\n2,NULL,Amélie\n", "utf-8"),
        ("id\ttitle\n1\tHeat, The\n2\tAmélie", "utf-16"),
    ],
)
def test_titles(tmp_path, text, encoding):
    (tmp_path / "titles").write_bytes(text.encode(encoding))
    items = cf.read_items(tmp_path / "titles", encoding=encoding.removesuffix("-sig"))
    assert items.select("item", "title").rows() == [(1, "Heat, The"), (2, "Amélie")]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("A1,Book\nA2,Lamp\n", [("A1", "Book"), ("A2", "Lamp")]),
        ("1,\n2,A; B\n3,C; D\n", [(1, None), (2, "A; B"), (3, "C; D")]),
        ('id,title,price\n1,a,"1,200"\n2,b,950\n', [(1, "a", "1,200"), (2, "b", "950")]),
        ("id;title;price\n1;a;1,5\n", [(1, "a", 1.5)]),
    ],
)
def test_titles_that_look_like_something_else(tmp_path, text, rows):
    (tmp_path / "titles").write_text(text)
    assert cf.read_items(tmp_path / "titles").rows() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n2 3\n4 5,6\n1 3\n", "line 3 has ','.*separator="),
        ("Our shop\n1 2\n2 3\n3 4\n", "line 1 does not look like"),
        ('a,"b\nc,d,e\nf",g\n', "line 1 opens a quote"),
        ("user,item\n1,2\n", "a header of columns"),
    ],
)
def test_bad_baskets(tmp_path, text, message):
    (tmp_path / "baskets").write_text(text)
    with pytest.raises(ValueError, match=message):
        cf.read_baskets(tmp_path / "baskets")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1,Am\xe9lie\n", "encoding='latin-1'"),
        (b"id,title\n2,Heat, The\n", "line 2 has 3 field"),
        (b"what,called\n1,Heat\n", "no item column"),
        (b"id,title\n,Heat\n", "line 2: the id is missing"),
    ],
)
def test_bad_titles(tmp_path, content, message):
    (tmp_path / "titles").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        cf.read_items(tmp_path / "titles")
