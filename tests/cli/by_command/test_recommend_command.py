"""`ptree-cf recommend`."""

import csv
import io
import json

import pytest
from support.commands import KNN, RATINGS, assert_one_line_error

import ptree_cf as cf


def test_a_new_users_recommendations_are_explained_by_title(run):
    best = KNN.recommend(history={3: 1, 9: 5})["item"][0]
    out = run("recommend knn --history 3=1 --history 9 -n 1 --titles titles.csv --explain")[1]
    assert f"Film {best}, The" in out
    assert "Film 9, The +" in out


def test_user_knn_is_explained_by_users_and_not_by_titles(run):
    model = cf.UserKNN().fit(RATINGS)
    model.save("model")
    (row,) = json.loads(
        run("recommend model 3 -n 1 --titles titles.csv --explain --format json")[1]
    )
    parts = model.explain(3, row["item"], of="recommendation")
    largest = parts.row(parts["contribution"].arg_max(), named=True)
    assert row["because"].startswith(f"user {largest['neighbor']} {largest['contribution']:+.2f}")


def test_every_users_list(run):
    out = run("recommend knn --all -n 20")[1]
    assert [line.split()[2] for line in out.splitlines()[1:]] == list(
        map(str, KNN.recommend(n=20)["item"])
    )


def test_ids_stay_text(run):
    ids = ["=1+1", "[red]x:smile:", "\x1b[2Jy", "-3"]
    cf.Popular().fit(cf.Ratings([1] * 4, ids)).save("model")
    rows = json.loads(run("recommend model 2 --format json")[1])
    assert {row["item"] for row in rows} == set(ids)
    rows = csv.DictReader(io.StringIO(run("recommend model 2 --format csv")[1]))
    assert {row["item"] for row in rows} == {"'=1+1", ids[1], r"\x1b[2Jy", "-3"}
    assert set(run("recommend model 2")[1].split()) >= {"=1+1", ids[1], r"\x1b[2Jy"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("recommend ratings.csv 1", "not a ptree file"),
        ("recommend knn", "give one or more users"),
        ("recommend knn ann", "plain integers, but 'ann' is not"),
        ("recommend knn --history 3=good", "ITEM=RATING"),
        ("recommend knn 1 --titles ratings.csv", "no title column"),
    ],
)
def test_a_mistake_gives_one_line(run, command, message):
    assert_one_line_error(run(command), message)
