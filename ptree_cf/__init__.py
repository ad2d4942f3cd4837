"""Exact neighbourhood recommenders on P-trees.

`reading` turns files into the `Ratings` of `data`. The `models` learn from those, with the help of
`similarity` and `factorization`, and `ranking` turns their scores into top-N lists. `evaluation`
scores a model, and `testing` checks that one keeps the contract of `Model`.
"""

from ptree_cf import datasets
from ptree_cf.data.ratings import Ratings
from ptree_cf.evaluation.cross_validation import cross_validate
from ptree_cf.evaluation.metrics import evaluate
from ptree_cf.evaluation.splits import split, split_probe
from ptree_cf.evaluation.tuning import tune
from ptree_cf.models.base import Model
from ptree_cf.models.baseline import Baseline
from ptree_cf.models.blend import Blend
from ptree_cf.models.ease.model import EASE
from ptree_cf.models.factor_model import FactorModel
from ptree_cf.models.fitted import Fitted
from ptree_cf.models.item_weights import ItemWeightModel
from ptree_cf.models.knn.models import ItemKNN, UserKNN
from ptree_cf.models.persistence import load
from ptree_cf.models.popular import Popular
from ptree_cf.models.registry import register_model
from ptree_cf.models.slope_one.model import SlopeOne
from ptree_cf.models.svd.local import LocalSVD
from ptree_cf.models.svd.model import SVD
from ptree_cf.ranking.explanations import Explanation
from ptree_cf.reading.baskets import read_baskets
from ptree_cf.reading.items import read_items
from ptree_cf.reading.ratings import read_ratings
from ptree_cf.sharded import ShardedRatings, shard_ratings

__all__ = [
    "EASE",
    "SVD",
    "Baseline",
    "Blend",
    "Explanation",
    "FactorModel",
    "Fitted",
    "ItemKNN",
    "ItemWeightModel",
    "LocalSVD",
    "Model",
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
    "register_model",
    "shard_ratings",
    "split",
    "split_probe",
    "tune",
]
