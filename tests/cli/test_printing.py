"""What the commands print is whole, valid and inert, and their scores mean something."""

import csv
import io
import json
import math
import os
import resource
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import click
import polars as pl
import pytest
from support.commands import KNN, RATINGS, assert_one_line_error

import ptree_cf as cf
from ptree import terminal
from ptree_cf.study import experiments, report


def printed(capsys, columns, output_format):
    terminal.print_rows(pl.DataFrame(columns), output_format)
    return capsys.readouterr().out


def test_json_is_valid_and_infinity_is_not_missing(capsys):
    columns = {"x": [math.inf, -math.inf, math.nan, None, 0.5], "day": [date(2024, 1, 2)] * 5}
    rows = json.loads(printed(capsys, columns, "json"), parse_constant=pytest.fail)
    assert [row["x"] for row in rows] == ["Infinity", "-Infinity", None, None, 0.5]
    assert rows[0]["day"] == "2024-01-02"


def test_durations_are_iso_8601_in_csv(capsys):
    waits = [timedelta(days=1, seconds=90), None, timedelta(seconds=-1.5)]
    text = printed(capsys, {"n": [1, 2, 3], "wait": waits}, "csv")
    assert text.splitlines() == ["n,wait", "1,P1DT1M30S", "2,", "3,-PT1.5S"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.List(pl.String)])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_spreadsheet_finds_a_formula(capsys, dtype, delimiter):
    texts = ["=1+1", "a;=1+1", "a; @b", 'a;"=1"', "a\t=1", "a\n+1", "a,=1", "a;-1;-b", "\r=1"]
    values = pl.Series([[text] for text in texts] if dtype == pl.List else texts, dtype=dtype)
    text = printed(capsys, {"n": range(len(texts)), "a;=b": values, "^=c$": values}, "csv")
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=delimiter) for cell in row]
    assert {cell for cell in cells if cell.lstrip(' "').startswith(tuple("=+-@"))} <= {"-1"}
    assert len(text.splitlines()) == 1 + len(texts)


def test_harmless_text_is_unchanged_in_csv(capsys):
    texts = ["a;b", "a=b", "-1.5", "1;-2", "two\nlines", "a - b", "a@b.c"]
    assert pl.read_csv(printed(capsys, {"t": texts}, "csv").encode())["t"].to_list() == texts


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize("n_rows", [2, 1001])
def test_numbers_never_break(capsys, monkeypatch, width, n_rows):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    numbers = {f"score{at}": (9611 + at) / 10_000 for at in range(9)}
    row = {"model": "weighted-slope-one", **numbers, "because": "a long title +0.12; b +1234.56"}
    terminal.print_rows([row] * n_rows)
    lines = [click.unstyle(line) for line in capsys.readouterr().out.splitlines()]
    assert max(map(len, lines)) <= width
    words = " ".join(lines).split()
    for number in *map(str, numbers.values()), "+0.12;", "+1234.56":
        assert words.count(number) == n_rows


def test_a_short_write_is_an_error(run):
    with open("lists.csv", "w") as file:
        done = subprocess.run(
            [sys.executable, "-um", "ptree_cf", "recommend", "knn", "--all", "--format", "csv"],
            stdout=file,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": str(Path(cf.__file__).parents[1])},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        )
    assert done.returncode == 1
    assert done.stderr == b"Error: cannot write to standard output: File too large\n"


@pytest.mark.parametrize(
    ("stream", "command", "message"),
    [
        ("stdin", "fit - -o knn", "standard input is closed"),
        ("stdout", "recommend knn 1", "standard output is closed"),
        ("stdout", "recommend knn 1 --format csv", "standard output is closed"),
        ("stdout", "--help", "standard output is closed"),
    ],
)
def test_a_closed_stream_is_one_line(run, monkeypatch, stream, command, message):
    with monkeypatch.context() as patch:
        patch.setattr(sys, stream, None)
        assert_one_line_error(run(command), message)


def test_a_command_does_not_need_the_streams_that_it_does_not_use(run, monkeypatch):
    with monkeypatch.context() as patch:
        for stream in "stdin", "stdout", "stderr":
            patch.setattr(sys, stream, None)
        assert run("fit ratings.csv -o new --model popular")[0] == 0
    assert len(cf.load("new").ratings) == len(RATINGS)


def test_similar_answers_for_the_known_ids(run):
    status, out, err = run(f"similar knn 3 999 x {10**30} 5 --format json")
    assert status == 0
    assert [(row["item"], row["neighbor"]) for row in json.loads(out)] == (
        KNN.similar_items([3, 5]).select("item", "neighbor").rows()
    )
    assert err == f"Warning: the model does not know item 999, 'x', {10**30}\n"
    assert_one_line_error(run("similar knn 998 999"), "998")


@pytest.mark.parametrize(
    ("command", "rows", "message"),
    [
        ("evaluate", "seen", "7 of the 7 test pairs are also in the training"),
        ("study", "seen", "7 of the 7 test pairs are also in the training"),
        ("evaluate --no-rating", "seen", "none is left to find"),
        ("evaluate --model ease", "strangers", "knows none of the test users"),
        ("study", "strangers", "no neighbour would vote"),
    ],
)
def test_a_meaningless_test_is_refused_before_any_fit(run, monkeypatch, command, rows, message):
    monkeypatch.setattr(cf.Model, "fit", lambda *_: pytest.fail("a model was fitted"))
    seen = RATINGS.to_frame().head(7)
    (seen if rows == "seen" else seen.with_columns(pl.col("user") + 1000)).write_csv("test.csv")
    status, out, err = run(f"{command} ratings.csv --test test.csv")
    assert (status, out) == (1, "")
    assert message in err
    assert not Path("study").exists()


def test_the_study_writes_text_as_text(tmp_path):
    results = {"svd": experiments.StudyTable("SVD", "", pl.DataFrame({"model": ["=1+1"]}))}
    report.write_report(results, {}, "Tested on <b>[a](b)\x1b.csv.", tmp_path)
    assert (tmp_path / "svd.csv").read_text() == "model\n'=1+1\n"
    assert r"Tested on \<b\>\[a\](b)\\x1b.csv." in (tmp_path / "study.md").read_text()
