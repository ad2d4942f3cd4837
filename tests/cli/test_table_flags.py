"""Every flag of `ptree query`, `info` and `build` has its effect on each input, or is refused."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ptree
from ptree.cli import main

FRAME = pl.DataFrame({"b1": [1, 2, 3, 4], "b2": [5, 6, None, 6]})
FILES = ["t.csv", "t.parquet", "t.ptree", "t.tif"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv("t.csv")
    FRAME.write_parquet("t.parquet")
    ptree.Table(FRAME).save("t.ptree")

    def run(command):
        if "t.tif" in command and not Path("t.tif").exists():
            import rasterio

            place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 0, 0, -30, 0)}
            with rasterio.open(
                "t.tif", "w", "GTiff", 4, 1, 2, dtype="uint8", nodata=0, **place
            ) as file:
                file.write(FRAME.fill_null(0).to_numpy().T[:, None].astype(np.uint8))
        return main(shlex.split(command)), *capsys.readouterr()

    return run


@pytest.mark.parametrize("file", FILES)
def test_columns_are_chosen_from_every_input(run, file):
    assert run(f"query {file} --rows --columns b1 --where 'b2 = 6' --format csv")[1] == "b1\n2\n4\n"
    info = json.loads(run(f"info {file} --columns b2 --format json")[1])
    assert [row["column"] for row in info] == ["b2"]
    run(f"build {file} --columns b2 --columns b1 -o out")
    assert ptree.load("out").columns == ["b2", "b1"]
    for command in "query --rows", "query", "info", "build -o out":
        status, _, err = run(f"{command} {file} --columns b9")
        assert (status, "no column 'b9'" in err) == (1, True)


@pytest.mark.parametrize("command", ["query", "info", "build -o out"])
def test_flags_that_cannot_apply_are_refused(run, command):
    for_text = ["--no-header", "--separator ;", "--encoding latin-1"]
    for_tables = [*for_text, "--text b1", "--null-values 1", "--date-order dmy"]
    for file, flags in ("t.parquet", for_text), ("t.ptree", for_tables), ("t.tif", for_tables):
        for flag in flags:
            status, out, err = run(f"{command} {file} {flag}")
            assert (status > 0, out) == (True, "")
            assert flag.split()[0].removeprefix("--no-") in err


def test_one_line_says_how_the_table_was_read(run):
    Path("s.csv").write_text("day,shop,sold\n7 Sep 2024,a,1\n8 Sep 2024,b,2\n")
    for command in "query", "info", "build -o out":
        (line,) = run(f"{command} s.csv")[2].splitlines()
        assert "2 rows of 3 columns (date: day; category: shop; integer: sold)" in line


def test_the_flags_for_dates_and_missing_values(run):
    Path("s.csv").write_text("day,shop\n9/7/24,a\n1/2/24,none\n9/8/24,none\n")
    pl.read_csv("s.csv").write_parquet("s.parquet")
    for file in "s.csv", "s.parquet":
        query = f"query {file} --where \"day >= '2024-09'\" --group-by shop --format csv"
        assert "--date-order" in run(query)[2]
        assert run(f"{query} --date-order mdy --null-values none")[1] == "shop,count\na,1\n,1\n"


@pytest.mark.parametrize("name", ["^a$", "*"])
@pytest.mark.parametrize("values", [["x", None], [1.5, None], [True, None]])
def test_a_name_is_never_a_pattern(run, name, values):
    frame = pl.DataFrame({name: values, "a": [1, 2]})
    frame.write_csv("p.csv")
    frame.write_parquet("p.parquet")
    assert ptree.Table(frame).group_by(name).sum("a").rows() == frame.rows()
    for file in "p.csv --header", "p.parquet":
        assert json.loads(run(f"query {file} --rows --format json")[1]) == frame.to_dicts()
        assert run(f"query {file} --rows --format csv")[1] == frame.write_csv()
        assert f"max {name}" in run(f"query {file} --group-by '{name}' --max '{name}'")[1]
