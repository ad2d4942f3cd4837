"""The recommenders we are compared with, behind plain functions."""

import warnings

import numpy as np
import pandas as pd
import similaripy
import surprise
from implicit.nearest_neighbours import CosineRecommender
from numpy.typing import NDArray
from scipy import sparse

from benchmarks.harness.reference import BIAS_PRIOR, BIAS_SWEEPS

# With these, Surprise's biases are the same as ours.
OUR_BIASES = {"reg_u": BIAS_PRIOR, "reg_i": BIAS_PRIOR, "n_epochs": BIAS_SWEEPS}


def similaripy_cosine(by_item: sparse.csr_array, n: int, threads: int) -> sparse.csr_array:
    """The ``n`` largest cosines of every row, including the row's cosine with itself."""
    return similaripy.cosine(by_item, k=n, num_threads=threads, format_output="csr", verbose=False)


def implicit_cosine(by_user: sparse.csr_matrix, neighbors: int, threads: int) -> CosineRecommender:
    """Fit its cosine k-NN, which counts an item among its own neighbours, and so gets one more."""
    model = CosineRecommender(neighbors + 1, threads)
    with warnings.catch_warnings(action="ignore"):  # it warns of a conversion of its own
        model.fit(by_user, show_progress=False)
    return model


def surprise_trainset(users: NDArray, items: NDArray, values: NDArray) -> surprise.Trainset:
    frame = pd.DataFrame({"user": users, "item": items, "rating": values})
    reader = surprise.Reader(rating_scale=(float(values.min()), float(values.max())))
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


def surprise_knn(**bias_options: float) -> surprise.KNNBaseline:
    """Its best item k-NN. Like ours, it has 40 neighbours and a shrinkage of 100."""
    options = {"name": "pearson_baseline", "user_based": False}
    return surprise.KNNBaseline(sim_options=options, bsl_options=bias_options, verbose=False)


def surprise_predict(model: surprise.AlgoBase, users: NDArray, items: NDArray) -> NDArray:
    pairs = zip(users.tolist(), items.tolist(), strict=True)
    return np.array([model.predict(user, item).est for user, item in pairs])
