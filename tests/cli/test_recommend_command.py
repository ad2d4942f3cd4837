"""fit, predict, recommend and similar, and the files of baskets and titles that they read."""

import csv
import io
import json
import os
import shlex
from pathlib import Path

import pytest

import ptree_cf as cf
from ptree_cf.cli import main
from ptree_cf.cli.model_flags import MODELS

RATINGS = cf.Ratings(*cf.datasets.netflix_like(100, 40))
KNN = cf.ItemKNN().fit(RATINGS)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    RATINGS.to_frame().write_csv("ratings.csv")
    rows = (f'{item},"Film {item}, The",{"AB"[item % 2]}|C\n' for item in range(40))
    Path("titles.csv").write_text("movieId,title,genres\n" + "".join(rows))
    KNN.save("knn")
    os.mkfifo("pipe")

    def run(command):
        return main(shlex.split(command)), *capsys.readouterr()

    return run


@pytest.mark.parametrize("name", MODELS)
def test_from_file_to_list(run, name):
    assert run(f"fit ratings.csv -o model --model {name}")[:2] == (0, "")
    _, out, err = run("recommend model 3 999 -n 4 --deny 7 --format json")
    expected = MODELS[name]().fit(RATINGS).recommend([3, 999], 4, deny=[7])
    assert json.loads(out) == expected.to_dicts()
    assert "does not know user 999" in err
    assert "because" in run("recommend model --history 3=4.5 --history 9 --explain")[1]


def test_titles_stand_beside_ids(run):
    Path("pairs").write_text("item;user;note\n5;3;x\n77;3;y\n")
    rows = json.loads(run("predict knn pairs --titles titles.csv --format json")[1])
    assert [row["prediction"] for row in rows] == KNN.predict(3, [5, 77]).tolist()
    assert [row["title"] for row in rows] == ["Film 5, The", None]
    rows = list(
        csv.DictReader(io.StringIO(run("similar knn 5 --titles titles.csv --format csv")[1]))
    )
    nearest = KNN.similar_items(5)["neighbor"]
    assert [row["neighbor_title"] for row in rows] == [f"Film {j}, The" for j in nearest]
    best = KNN.recommend(history={3: 1, 9: 5})["item"][0]
    out = run("recommend knn --history 3=1 --history 9 -n 1 --titles titles.csv --explain")[1]
    assert (f"Film {best}, The" in out, "Film 9, The +" in out) == (True, True)


def test_every_users_list(run):
    out = run("recommend knn --all -n 20")[1]
    assert [line.split()[2] for line in out.splitlines()[1:]] == list(
        map(str, KNN.recommend(n=20)["item"])
    )


def test_item_features_reach_svd(run):
    run("fit ratings.csv -o model --model svd --item-features titles.csv")
    model = cf.SVD(item_features={item: ["AB"[item % 2], "C"] for item in range(40)}).fit(RATINGS)
    assert cf.load("model").recommend().equals(model.recommend())


def test_evaluate_scores_lists_beside_popular(run):
    rows = json.loads(run("evaluate ratings.csv --model svd --top 5 --format json")[1])
    train, test = cf.split(RATINGS)
    for row, model in zip(rows, (cf.SVD(), cf.Popular()), strict=True):
        assert row.items() >= cf.evaluate(model.fit(train), test, 5).items()
    rows = json.loads(run("evaluate ratings.csv --no-rating --format json")[1])
    assert [(row["model"], "rmse" in row) for row in rows] == [
        ("item-knn", False),
        ("popular", False),
    ]


def test_ids_stay_text(run):
    ids = ["=1+1", "[red]x:smile:", "\x1b[2Jy", "-3"]
    cf.Popular().fit(cf.Ratings([1] * 4, ids)).save("model")
    assert {row["item"] for row in json.loads(run("recommend model 2 --format json")[1])} == set(
        ids
    )
    rows = csv.DictReader(io.StringIO(run("recommend model 2 --format csv")[1]))
    assert {row["item"] for row in rows} == {"'=1+1", ids[1], r"\x1b[2Jy", "-3"}
    assert set(run("recommend model 2")[1].split()) >= {"=1+1", ids[1], r"\x1b[2Jy"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit ratings.csv -o ratings.csv", "would replace ratings.csv"),
        ("fit ratings.csv -o nowhere/model", "no folder nowhere"),
        ("fit ratings.csv -o model --model ease --memory 10", "use ItemKNN"),
        ("fit ratings.csv -o model --model svd --no-rating", "--model item-knn, ease or popular"),
        ("fit ratings.csv -o pipe", "a pipe or a device"),
        ("fit knn -o model", "holds a model, not ratings"),
        ("recommend ratings.csv 1", "not a ptree file"),
        ("recommend knn", "give one or more users"),
        ("recommend knn ann", "plain integers, but 'ann' is not"),
        ("recommend knn --history 3=good", "ITEM=RATING"),
        ("recommend knn 1 --titles ratings.csv", "no title column"),
        ("similar knn 999", "unknown item 999"),
    ],
)
def test_a_mistake_gives_one_line(run, command, message):
    status, out, err = run(command)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert message in err


@pytest.mark.parametrize(
    "text",
    [
        "tea milk \njam\nmilk  tea jam tea\n",
        "\ufefftea,milk,\r\n\r\njam,,\r\nmilk, tea ,jam",
        "Item 1,Item 2,Item 3\ntea,milk\njam\nmilk,tea,jam\n",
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
        ("sep=;\na;b\nb;c\n", "line 1 does not look like"),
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
