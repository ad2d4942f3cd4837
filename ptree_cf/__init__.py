"""Exact neighbourhood recommenders on P-trees."""

from ptree_cf import datasets
from ptree_cf.baseline import Baseline
from ptree_cf.baskets import read_baskets
from ptree_cf.blend import Blend
from ptree_cf.ease import EASE
from ptree_cf.evaluation import cross_validate, evaluate
from ptree_cf.files import load
from ptree_cf.knn import ItemKNN, UserKNN
from ptree_cf.local_svd import LocalSVD
from ptree_cf.popular import Popular
from ptree_cf.ratings import Ratings
from ptree_cf.reading import read_ratings
from ptree_cf.sharded import ShardedRatings, shard_ratings
from ptree_cf.slope_one import SlopeOne
from ptree_cf.splits import split, split_probe
from ptree_cf.svd import SVD
from ptree_cf.titles import read_items
from ptree_cf.tuning import tune

__all__ = [
    "EASE",
    "SVD",
    "Baseline",
    "Blend",
    "ItemKNN",
    "LocalSVD",
    "Popular",
    "Ratings",
    "ShardedRatings",
    "SlopeOne",
    "UserKNN",
    "cross_validate",
    "datasets",
    "evaluate",
    "load",
    "read_baskets",
    "read_items",
    "read_ratings",
    "shard_ratings",
    "split",
    "split_probe",
    "tune",
]
