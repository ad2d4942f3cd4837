"""The libraries that find each item's nearest neighbours in a log, each called in its best way.

Each starts from a CSR matrix of ones, in the layout and the type that it works in, and the time
includes any scaling and transposing that it needs. Each counts an item among its own neighbours.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import similaripy
from implicit.nearest_neighbours import all_pairs_knn
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from benchmarks.harness.reference import COOCCURRENCE_SHRINKAGE


class NeighborPeer(NamedTuple):
    """``nearest(arrange(by_user), n, threads)`` has a row for each item.

    Its values are ``shared users / (sqrt(users of i * users of j) + shrinkage)``.
    """

    arrange: Callable[[sparse.csr_matrix], sparse.csr_matrix]
    nearest: Callable[[sparse.csr_matrix, int, int], sparse.spmatrix]
    shrinkage: float = 0


def _by_item(by_user: sparse.csr_matrix) -> sparse.csr_matrix:
    return by_user.T.tocsr().astype(np.float32)


def _similaripy(by_item: sparse.csr_matrix, n: int, threads: int) -> sparse.spmatrix:
    return similaripy.cosine(
        by_item, k=n, shrink=COOCCURRENCE_SHRINKAGE, num_threads=threads, verbose=False
    )


def _implicit(by_user: sparse.csr_matrix, n: int, threads: int) -> sparse.spmatrix:
    """What ``CosineRecommender.fit`` does, without its conversions between formats."""
    scaled = _with_values(by_user, np.bincount(by_user.indices)[by_user.indices] ** -0.5)
    return all_pairs_knn(scaled, n, num_threads=threads, show_progress=False)


def _sparse_dot_topn(by_item: sparse.csr_matrix, n: int, threads: int) -> sparse.spmatrix:
    counts = np.diff(by_item.indptr)
    scaled = _with_values(by_item, np.repeat(counts.astype(np.float32) ** -0.5, counts))
    return sp_matmul_topn(scaled, scaled.T.tocsr(), n, n_threads=threads)


def _with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)


PEERS = {
    "similaripy": NeighborPeer(_by_item, _similaripy, COOCCURRENCE_SHRINKAGE),
    "implicit": NeighborPeer(lambda by_user: by_user.astype(np.float64), _implicit),
    "sparse-dot-topn": NeighborPeer(_by_item, _sparse_dot_topn),
}
