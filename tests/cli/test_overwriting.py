"""No command writes over a file that it reads, whatever name the file is given."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.commands import RATINGS, assert_one_line_error


@pytest.fixture
def files(run):
    """Ratings in folders, behind links, and saved."""
    for folder in "ml", "parts/year=1", "linked", "pairs":
        os.makedirs(folder)
    shutil.copy("ratings.csv", "ml")
    RATINGS.to_frame().write_parquet("parts/year=1/a.parquet")
    RATINGS.to_frame().gather_every(2).write_csv("pairs/svd.csv")
    RATINGS.save("saved")
    os.symlink("../ratings.csv", "linked/ratings.csv")
    os.symlink(".", "linked/.circle")
    os.symlink("ratings.csv", "soft")
    os.link("ratings.csv", "hard")


def contents():
    paths = (Path(parent, name) for parent, _, names in os.walk(".") for name in names)
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "command",
    [
        "fit ml -o ml/ratings.csv",
        "fit parts -o parts/year=1/a.parquet",
        "fit linked -o ratings.csv",
        "fit ratings.csv -o soft",
        "fit ratings.csv -o hard",
        "fit saved -o ml/../saved",
        "fit - -o ratings.csv",
        "fit ratings.csv --model svd --item-features titles.csv -o titles.csv",
        "fit ratings.csv --probe pairs/svd.csv -o pairs/svd.csv",
        "study pairs/svd.csv --out pairs",
        "study ratings.csv --probe pairs/svd.csv --out pairs",
    ],
)
@pytest.mark.usefixtures("files")
def test_an_input_is_not_replaced(run, monkeypatch, command):
    before = contents()
    with open("ratings.csv") as standard_input:
        monkeypatch.setattr(sys, "stdin", standard_input)
        assert_one_line_error(run(command), "would replace")
    assert contents() == before


def test_a_pipe_may_replace_only_a_saved_file(run, monkeypatch):
    def fit(out):
        reader, writer = os.pipe()
        os.write(writer, b"user,item\n1,2\n")
        os.close(writer)
        with open(reader) as pipe:
            monkeypatch.setattr(sys, "stdin", pipe)
            return run(f"fit - -o {out}")

    assert_one_line_error(fit("ratings.csv"), "may be what is piped")
    assert fit("knn")[0] == 0


@pytest.mark.usefixtures("files")
def test_a_model_in_the_input_folder_can_be_fitted_again(run):
    assert [run("fit ml -o ml/model --model popular")[0] for _ in range(2)] == [0, 0]
    assert run("fit linked -o titles.csv --model popular")[0] == 0


def test_a_read_only_output_is_refused_before_the_input_is_read(run):
    Path("knn").chmod(0o444)
    Path("empty.csv").touch()
    assert_one_line_error(run("fit empty.csv -o knn"), "read-only")
