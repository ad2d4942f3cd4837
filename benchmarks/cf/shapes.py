"""From a frame to each item's 100 nearest neighbours by cosine, on ratings unlike Netflix's.

The peer factorises the ids with pandas, and then takes the quickest of similaripy, sparse-dot-topn
and, for few items, a dense product in NumPy. Our cosine, here without shrinkage, has norms over a
pair's co-raters, and so needs three sums a pair. NumPy computes the same. The other two have norms
over all of an item's raters, and need one sum. The peers list an item as its own neighbour, and so
are asked for one more.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import similaripy
from numpy.typing import NDArray
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

import ptree_cf as cf
from benchmarks.harness import nearest, workloads
from benchmarks.harness.measure import Settings, best_times
from benchmarks.harness.report import Row, compare_times
from ptree_cf.datasets import Generated, netflix_like

N = 100
CHECKED_ITEMS = 50
FEW_ITEMS = 2000  # up to this many, the dense product is tried too


def _string_ids() -> Generated:
    users, items, values = workloads.load("1M")
    return Generated(
        np.char.add("id", users.astype(str)), np.char.add("id", items.astype(str)), values
    )


def _half_stars() -> Generated:
    users, items, values = workloads.load("1M")
    is_lowered = np.random.default_rng(0).random(len(values)) < 0.5
    return Generated(users, items, values - is_lowered / 2)


def _six_decimals() -> Generated:
    users, items, values = workloads.load("1M")
    noise = np.random.default_rng(0).random(len(values))
    return Generated(users, items, (values - noise).round(6))


def _dense_continuous() -> Generated:
    """Ratings shaped like those of the Jester jokes: -10 to 10, with two decimals."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((70_000, 100)) < 0.6)
    interactions = (rng.normal(size=(70_000, 3)) @ rng.normal(size=(3, 100)))[users, items]
    values = 2 * interactions + rng.normal(0, 3, len(users))
    return Generated(users, items, values.clip(-10, 10).round(2))


def _more_items_than_users() -> Generated:
    users, items, values = workloads.load("1M")
    return Generated(users % 600, items, values)


SHAPES: dict[str, Callable[[], Generated]] = {
    "tiny": partial(netflix_like, 100, 50),
    "string-ids": _string_ids,
    "half-stars": _half_stars,
    "six-decimals": _six_decimals,
    "dense-continuous": _dense_continuous,
    "more-items": _more_items_than_users,
}
WORKLOADS = (*SHAPES, *workloads.REAL)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload in SHAPES:
        triples, label = SHAPES[workload](), workloads.label(workload)
    elif path := workloads.find_real(workload):
        triples, label = workloads.split_real(path)[0], workload
    else:
        return
    frame = pd.DataFrame(dict(zip(("user", "item", "rating"), triples, strict=True)))
    frame = frame.drop_duplicates(["user", "item"])
    model = cf.ItemKNN(similarity="cosine", correction=None, threads=settings.threads)
    peers = {"similaripy": _by_similaripy, "sparse-dot-topn": _by_sparse_dot_topn}
    if frame["item"].nunique() <= FEW_ITEMS:
        peers["NumPy"] = _by_numpy
    (ours, table), *results = best_times(
        settings.repeats,
        lambda: model.fit(cf.Ratings.from_frame(frame)).similar_items(n=N),
        *(partial(peer, frame, settings.threads) for peer in peers.values()),
    )
    _check(frame, table, {name: found for name, (_, found) in zip(peers, results, strict=True)})
    theirs, peer = min((seconds, name) for name, (seconds, _) in zip(peers, results, strict=True))
    yield compare_times(f"frame to {N} nearest", label, ours, peer, theirs)


def _by_item(frame: pd.DataFrame, dtype: type = np.float32) -> sparse.coo_array:
    indices = tuple(pd.factorize(frame[name])[0].astype(np.int32) for name in ("item", "user"))
    return sparse.coo_array((frame["rating"].to_numpy(dtype), indices))


def _by_similaripy(frame: pd.DataFrame, threads: int) -> sparse.sparray:
    return similaripy.cosine(_by_item(frame).tocsr(), k=N + 1, num_threads=threads, verbose=False)


def _by_sparse_dot_topn(frame: pd.DataFrame, threads: int) -> sparse.csr_matrix:
    scaled = sparse.coo_matrix(_by_item(frame))
    norms = np.sqrt(np.bincount(scaled.row, scaled.data**2)).clip(1e-9).astype(np.float32)
    scaled.data = scaled.data / norms[scaled.row]
    return sp_matmul_topn(scaled.tocsr(), scaled.T.tocsr(), N + 1, n_threads=threads)


def _by_numpy(frame: pd.DataFrame, _: int) -> sparse.csr_array:
    """The same cosine as ours, in single precision. BLAS has the threads."""
    entries = _by_item(frame)
    ratings, present = np.zeros((2, *entries.shape), np.float32)
    ratings[entries.coords], present[entries.coords] = entries.data, 1
    squares = np.square(ratings) @ present.T
    cosines = ratings @ ratings.T / np.sqrt(squares * squares.T).clip(1e-9)
    n = min(N + 1, len(cosines))
    columns = np.argpartition(cosines, -n)[:, -n:]
    values = np.take_along_axis(cosines, columns, axis=1)
    starts = np.arange(0, values.size + 1, n)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), cosines.shape)


def _check(frame: pd.DataFrame, table: pl.DataFrame, answers: dict[str, sparse.sparray]) -> None:
    """Check each side against its own kind of cosine, by SciPy in double precision."""
    ratings = _by_item(frame, np.float64).tocsr()
    present = sparse.csr_array((np.ones(ratings.nnz), ratings.indices, ratings.indptr))
    squares = ratings.power(2)
    items = nearest.items_to_check(np.diff(ratings.indptr), CHECKED_ITEMS)

    def products(left: sparse.csr_array, right: sparse.csr_array) -> NDArray:
        return (right @ left[items].toarray().T).T

    xy, totals = products(ratings, ratings), squares.sum(axis=1)
    ours = xy / np.sqrt(products(squares, present) * products(present, squares)).clip(1e-9)
    theirs = xy / np.sqrt(np.outer(totals[items], totals)).clip(1e-9)
    ids = pd.Index(frame["item"].unique())
    numbers = {name: ids.get_indexer(table[name].to_numpy()) for name in ("item", "neighbor")}
    nearest.require_ours(table.with_columns(**numbers), items, ours, products(present, present), N)
    for name, found in answers.items():
        nearest.require_peers(name, found, items, ours if name == "NumPy" else theirs, N + 1)
