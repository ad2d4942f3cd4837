"""Fixtures for running `ptree-cf` in a temporary folder."""

import shlex
from pathlib import Path

import pytest
from support.commands import KNN, RATINGS

from ptree_cf.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """A function that runs a command line, and returns its status, output and error output.

    The working folder holds `ratings.csv`, `titles.csv`, and `knn`, which is a saved model.
    """
    monkeypatch.chdir(tmp_path)
    RATINGS.to_frame().write_csv("ratings.csv")
    rows = (f'{item},"Film {item}, The",{"AB"[item % 2]}|C\n' for item in range(40))
    Path("titles.csv").write_text("movieId,title,genres\n" + "".join(rows))
    KNN.save("knn")

    def run(command):
        status = main(shlex.split(command))
        out, err = capsys.readouterr()
        return status, out, err

    return run
