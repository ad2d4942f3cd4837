"""RMSE with default options on real ratings, beside Surprise's item ``KNNBaseline``.

The test part is the rows, in file order, where ``RandomState(0).rand(n) < 0.2``, cold ones too.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import polars as pl
from numpy.typing import NDArray

import ptree_cf as cf
from benchmarks import peers
from benchmarks.measure import Settings, require, rmse
from benchmarks.report import Row, verdict
from ptree_cf.reading import read_table

# Each set's file, and the target: the RMSE of ItemKNN's formulas in dense NumPy.
SETS = {
    "ml-100k": ("u.data", 0.9112),
    "ml-latest-small": ("ratings.csv", 0.8452),
    "movietweetings-100k": ("ratings.dat", 1.5337),
}
WORKLOADS = tuple(SETS)
MARGIN = 0.0005


def run(workload: str, settings: Settings) -> Iterator[Row]:
    file, target = SETS[workload]
    folders = filter(None, os.environ.get("PTREE_DATA", "").split(os.pathsep))
    path = next(filter(Path.is_file, (Path(folder, workload, file) for folder in folders)), None)
    if path is None:
        click.echo(f"Skipped {workload}: PTREE_DATA holds no {workload}/{file}.", err=True)
        return

    frame = read_table(path)
    held_out = pl.Series(np.random.RandomState(0).rand(len(frame)) < 0.2)
    train = frame.filter(~held_out)
    users, items, actual = _arrays(frame.filter(held_out))

    fitted = peers.surprise_fit(peers.surprise_trainset(*_arrays(train)))
    peer = f"Surprise KNNBaseline {rmse(peers.surprise_predict(fitted, users, items), actual):.4f}"
    ratings = cf.Ratings.from_frame(train)
    for model, most in ((cf.ItemKNN, target + MARGIN), (cf.Baseline, None)):
        predicted = model(threads=settings.threads).fit(ratings).predict(users, items)
        require(predicted.shape == actual.shape, "not one prediction a pair")
        require(np.isfinite(predicted).all(), f"{model.__name__} left a pair unpredicted")
        error = rmse(predicted, actual)
        goal = "" if most is None else verdict(f"at most {most:.4f}", error <= most)
        yield Row(f"RMSE of {model.__name__}()", workload, f"{error:.4f}", peer, target=goal)


def _arrays(frame: pl.DataFrame) -> tuple[NDArray, NDArray, NDArray]:
    ratings = frame["rating"].cast(pl.Float64)
    return frame["user"].to_numpy(), frame["item"].to_numpy(), ratings.to_numpy()
