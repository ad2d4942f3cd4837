"""The published layouts and the containers of ratings. All the data here is generated."""

import gzip
import io
import json
import shlex
import shutil
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.netflix_files import netflix_blocks, write_files

import ptree_cf as cf
from ptree.readers import source
from ptree_cf.cli import main
from ptree_cf.reading.ratings import read_table

USERS, ITEMS, STARS = (column.tolist() for column in cf.datasets.netflix_like(60, 12))
ROWS = sorted(zip(USERS, ITEMS, STARS, strict=True), key=lambda row: (row[1], row[0]))
PROBE = ROWS[::7]
CSV = "userId,movieId,rating,timestamp\n" + "".join(f"{u},{i},{r},964982703\n" for u, i, r in ROWS)
BARE = CSV.partition("\n")[2]

pytestmark = pytest.mark.native


def rows_of(ratings):
    return ratings.to_frame().select("user", "item", "rating").rows()


@pytest.fixture(autouse=True)
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(shlex.split(command)), *capsys.readouterr())


MOVIES = list(netflix_blocks(ROWS).values())
LAYOUTS = {
    "mv": {f"d/training_set/mv_{item:07}.txt": text for item, text in netflix_blocks(ROWS).items()}
    | {"d/movie_titles.txt": "1,NULL,Amélie, 2\n2,1995,Heat\n", "d/README": "x"},
    "combined": {f"d/combined_data_{n + 1}.txt": "".join(MOVIES[n::4]) for n in range(4)}
    | {"d/movie_titles.csv": "1,2001,Amélie, 2\n2,1995,Heat\n", "d/probe.txt": "1:\n2\n"},
    "100k": {
        "d/u.data": BARE.replace(",", "\t"),
        "d/u.item": "1|Amélie, 2|2001\n",
        "d/u1.base": "x",
    },
    "1m": {
        "d/ml-1m/ratings.dat": BARE.replace(",", "::"),
        "d/ml-1m/movies.dat": "1::Amélie, 2::A\n",
    },
    "latest": {
        "d/ratings.csv.gz": CSV,
        "d/movies.csv": 'movieId,title\n1,"AmÃ©lie, 2"\n',
        "d/tags.csv": "x",
    },
}


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_folders_and_archives(layout, is_zipped):
    write_files(LAYOUTS[layout])
    path = shutil.make_archive("download", "zip", ".", "d") if is_zipped else "d"
    assert rows_of(cf.read_ratings(path)) == ROWS
    assert cf.read_items(path).select("item", "title").row(0) == (1, "Amélie, 2")


@pytest.mark.parametrize("block", [7, 1 << 22])
@pytest.mark.parametrize("change", [("", ""), ("\n", "\r\n"), (",", ", "), ("\n", "\n\n")])
def test_a_netflix_file_as_people_save_it(change, block, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK", block)
    write_files({"file": "".join(MOVIES).replace(*change).rstrip()})
    ratings = cf.read_ratings("file")
    assert (rows_of(ratings), ratings.to_frame()["time"][0]) == (ROWS, datetime(2005, 9, 6))


@pytest.mark.parametrize("block", [60, 97, 300])
def test_blocks_that_take_different_parsers_keep_their_rows_and_lines(block, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK", block)
    forms = ["{},7,4,x\n"] * 40 + ['"{}",7,4,x\n'] * 40 + ['{},7,4,"two\nlines"\n'] * 20
    lines = ["user,item,rating,note\n", *(form.format(at) for at, form in enumerate(forms * 2))]
    write_files({"file": "".join(lines)})
    assert rows_of(cf.read_ratings("file")) == [(at, 7, 4) for at in range(200)]
    for at in 30, 70, 95, 130, 170, 200:
        before = "".join(lines[:at])
        write_files({"file": before + "1,8,good,x\n" + "".join(lines[at:])})
        with pytest.raises(ValueError, match=f"line {len(before.splitlines()) + 1}: .*good"):
            cf.read_ratings("file")


def test_the_probe_is_taken_out_of_training(run):
    write_files(LAYOUTS["mv"] | {"probe.txt": "".join(netflix_blocks(PROBE, "{0}").values())})
    train, test = cf.split_probe(cf.read_ratings("d"), "probe.txt")
    assert (rows_of(train), rows_of(test)) == ([row for row in ROWS if row not in PROBE], PROBE)
    (found,) = json.loads(run("evaluate d --probe probe.txt --model item-knn --format json")[1])
    assert found["rmse"] == cf.evaluate(cf.ItemKNN().fit(train), test)["rmse"]
    run("fit d --probe probe.txt -o model")
    assert rows_of(cf.load("model").ratings) == rows_of(train)
    write_files({"probe.txt": f"{ROWS[0][1]}:\n{ROWS[0][0]}\n999\n"})
    assert "1 of its 2 pairs are not among the ratings" in run("evaluate d --probe probe.txt")[2]


def test_the_qualifying_file_gets_its_answer_file(run):
    write_files({"qualifying.txt": "3:\n7,2005-12-19\n999,2005-12-23\n1:\n7,2005-10-02\n"})
    model = cf.ItemKNN().fit(cf.Ratings(USERS, ITEMS, STARS))
    model.save("model")
    expected = "3:\n{:.4f}\n{:.4f}\n1:\n{:.4f}\n".format(*model.predict([7, 999, 7], [3, 3, 1]))
    assert run("predict model qualifying.txt")[1] == expected


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert run("fit - -o model --model popular")[0] == 0
    assert rows_of(cf.load("model").ratings) == ROWS


def test_parquet_keeps_its_types():
    frame = pl.DataFrame(ROWS, ["Customer ID", "product", "score"], orient="row")
    frame = frame.cast({"product": pl.String}).with_columns(pl.col("score").cast(pl.Float32) / 10)
    frame.write_parquet("one.parquet")
    frame.with_columns(part=np.arange(len(frame)) % 3).write_parquet("parts", partition_by="part")
    expected = sorted((user, str(item), pytest.approx(r / 10)) for user, item, r in ROWS)
    for path in "one.parquet", "parts":
        assert sorted(rows_of(cf.read_ratings(path))) == expected


@pytest.mark.parametrize("kind", [pl.Int16, pl.Int32, pl.UInt32, pl.UInt64])
def test_columns_that_only_folder_names_hold(kind):
    """The later month wins, though 10 is before 9 as text."""
    for month, stars, name in (9, 2, "a.parquet"), (10, 4.5, "b.pq"):
        folder = Path(f"d/a=1/b=1/month={month}/rating={stars}/item=x%20y")
        folder.mkdir(parents=True)
        pl.DataFrame({"user": [7, month]}).cast(kind).write_parquet(folder / name)
    write_files({"d/_temporary/c.parquet": "unfinished"})
    expected = [(7, "x y", 4.5), (9, "x y", 2), (10, "x y", 4.5)]
    assert rows_of(cf.read_ratings("d", duplicates="last")) == expected
    assert rows_of(cf.load(*cf.shard_ratings("d", "shards", duplicates="last").paths)) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["2024/02/01"], datetime(2024, 2, 1)),
        (["01.02.2024 10:30"], datetime(2024, 2, 1, 10, 30)),
        (["01/02/2024", "13/02/2024"], datetime(2024, 2, 1)),
        (["1/2/2024 1:30 PM", "1/13/2024 9:00 AM"], datetime(2024, 1, 2, 13, 30)),
    ],
)
def test_dates_whose_day_and_month_are_clear(written, expected):
    write_files({"file": "user,item,date\n" + "".join(f"1,2,{date}\n" for date in written)})
    assert read_table("file")["time"][0] == expected


@pytest.mark.parametrize(
    ("files", "path", "message"),
    [
        (
            {"a": "1:\n5,3,2005-01-01\n6,x,2005-01-01\n"},
            "a",
            "a: line 3, '6,x,2005-01-01', is neither",
        ),
        ({"a": "1:\n5,3,2005-02-30\n"}, "a", "a: line 2"),
        ({"a": "1:\n2:\n"}, "a", "movies, but no lines"),
        (
            {"d/mv_1.txt": MOVIES[0], "d/mv_2.txt": "5,3,2005-01-01\n"},
            "d",
            "mv_2.txt: it does not start",
        ),
        ({"d/a/u.data": BARE, "d/b/ratings.csv": CSV}, "d", "has both"),
        ({"d/notes.txt": "x"}, "d", "has none of ratings.csv"),
        ({"a.zip": CSV}, "a.zip", "cannot uncompress"),
        ({"a.parquet": CSV}, "a.parquet", "cannot read it as Parquet"),
        ({"a": CSV[:60] + "9" * 2**21}, "a", "a: line 3 is longer than the limit of 1,048,576"),
    ],
)
def test_what_cannot_be_read(files, path, message):
    write_files(files)
    with pytest.raises(ValueError, match=message):
        cf.read_ratings(path)


def test_a_cut_download_is_refused():
    Path("a.gz").write_bytes(gzip.compress(CSV.encode())[:-20])
    with pytest.raises(ValueError, match=r"a\.gz: cannot uncompress"):
        cf.read_ratings("a.gz")
