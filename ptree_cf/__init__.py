"""Exact neighbourhood recommenders on P-trees."""

from ptree_cf import datasets
from ptree_cf.baseline import Baseline
from ptree_cf.evaluation import cross_validate, evaluate, split
from ptree_cf.knn import ItemKNN
from ptree_cf.ratings import Ratings, load
from ptree_cf.reading import read_ratings

__all__ = [
    "Baseline",
    "ItemKNN",
    "Ratings",
    "cross_validate",
    "datasets",
    "evaluate",
    "load",
    "read_ratings",
    "split",
]
