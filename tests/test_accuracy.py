"""Accuracy on public data, against figures from independent dense NumPy runs."""

from functools import cache

import numpy as np
import pytest

import ptree_cf as cf
from ptree_cf.reading import read_table

COLUMNS = [(None, None), ("log", None), (None, "item"), ("log", "item"), ("agreement", "item")]
CROSS_CHECKS = {
    "cosine": [1.0301, 1.0811, 0.9432, 0.9533, 0.9496],
    "pearson": [1.0458, 1.0023, 0.9455, 0.9265, 0.9253],
    "adjusted_cosine": [0.9721, 0.9443, 0.9366, 0.9239, 0.9237],
    "combined": [1.0503, 1.0018, 0.9462, 0.9285, 0.9273],
}


@cache
def split_in_file_order(path):
    table = read_table(path)
    held = np.random.RandomState(0).rand(len(table)) < 0.2
    return cf.Ratings.from_frame(table.filter(~held)), cf.Ratings.from_frame(table.filter(held))


def rmse(model, path):
    train, test = split_in_file_order(path)
    return cf.evaluate(model.fit(train), test)["rmse"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ml-100k/u.data", 0.9112),
        ("ml-latest-small/ratings.csv", 0.8452),
        ("movietweetings-100k/ratings.dat", 1.5337),
    ],
)
def test_default_rmse(data, name, expected):
    assert rmse(cf.ItemKNN(), data(name)) == pytest.approx(expected, abs=0.0005)


@pytest.mark.parametrize("similarity", CROSS_CHECKS)
def test_cross_checks(data, similarity):
    found = [
        rmse(cf.ItemKNN(30, similarity, correction, effects, damping=0), data("ml-100k/u.data"))
        for correction, effects in COLUMNS
    ]
    assert found == pytest.approx(CROSS_CHECKS[similarity], abs=0.001)
