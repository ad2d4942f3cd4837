"""The recommenders we are compared with, behind plain functions."""

import numpy as np
import pandas as pd
import similaripy
import surprise
from numpy.typing import NDArray
from scipy import sparse


def similaripy_cosine(by_item: sparse.csr_array, n: int, threads: int) -> sparse.csr_array:
    """The ``n`` largest cosines of every row, including the row's cosine with itself."""
    return similaripy.cosine(by_item, k=n, num_threads=threads, format_output="csr", verbose=False)


def surprise_trainset(users: NDArray, items: NDArray, values: NDArray) -> surprise.Trainset:
    frame = pd.DataFrame({"user": users, "item": items, "rating": values})
    reader = surprise.Reader(rating_scale=(float(values.min()), float(values.max())))
    return surprise.Dataset.load_from_df(frame, reader).build_full_trainset()


def surprise_fit(trainset: surprise.Trainset) -> surprise.KNNBaseline:
    options = {"name": "pearson_baseline", "user_based": False}
    return surprise.KNNBaseline(sim_options=options, verbose=False).fit(trainset)


def surprise_fit_bytes(items: int, ratings: int) -> int:
    """Roughly the peak of ``surprise_fit``: five item-by-item matrices, and tuples per rating."""
    return 5 * 8 * items**2 + 300 * ratings


def surprise_predict(model: surprise.AlgoBase, users: NDArray, items: NDArray) -> NDArray:
    pairs = zip(users.tolist(), items.tolist(), strict=True)
    return np.array([model.predict(user, item).est for user, item in pairs])
