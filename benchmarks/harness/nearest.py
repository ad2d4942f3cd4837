"""Checking anybody's nearest neighbours against exact similarities, for a sample of the items."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from benchmarks.harness.measure import require, require_close

OUR_TOLERANCE = 1e-6
PEER_TOLERANCE = 1e-3  # The peers add up thousands of terms in single precision.


def items_to_check(counts: NDArray, most: int = 200) -> NDArray:
    """Items from the most to the least popular, and more of the former, which are unlike."""
    ranks = np.unique(np.geomspace(1, np.count_nonzero(counts), most).astype(int)) - 1
    return np.argsort(-counts, kind="stable")[ranks]


class SharedUsers:
    """How many users of a log each of a sample of ``items`` shares with every item, by SciPy."""

    def __init__(self, by_user: sparse.csr_matrix) -> None:
        counts = np.bincount(by_user.indices).astype(np.float64)
        self.items = items_to_check(counts)
        self.counts = (by_user[:, self.items].T @ by_user).toarray()
        self._norms = np.sqrt(np.outer(counts[self.items], counts))

    def cosines(self, shrinkage: float = 0) -> NDArray:
        return self.counts / (self._norms + shrinkage)


def require_ours(
    table: pl.DataFrame, items: NDArray, exact: NDArray, supports: NDArray, n: int
) -> None:
    """Check a frame from ``similar_items``. Both matrices have a row for each of ``items``."""
    table = table.filter(pl.col("item").is_in(items.tolist()))
    pairs, shape = (table["item"].to_numpy(), table["neighbor"].to_numpy()), [exact.shape[1]] * 2
    found, found_supports = (
        sparse.csr_matrix((table[name].to_numpy(), pairs), shape)[items].toarray()
        for name in ("similarity", "support")
    )
    others = exact.copy()
    others[np.arange(len(items)), items] = 0
    _require_nearest("ItemKNN", found, others, n, OUR_TOLERANCE)
    require_close(found_supports[found > 0], supports[found > 0], 0, "ItemKNN's supports")


def require_peers(
    name: str, found: sparse.spmatrix, items: NDArray, exact: NDArray, n: int
) -> None:
    """Check a peer's matrix, in which each item is one of its own ``n`` nearest."""
    _require_nearest(name, sparse.csr_matrix(found)[items].toarray(), exact, n, PEER_TOLERANCE)


def _require_nearest(who: str, found: NDArray, exact: NDArray, n: int, tolerance: float) -> None:
    listed = found > 0
    require(listed.sum(axis=1).max() <= n, f"{who} listed too many neighbours")
    require_close(found[listed], exact[listed], tolerance, f"{who}'s similarities")
    require_close(_largest(found, n), _largest(exact, n), tolerance, f"{who}'s nearest")


def _largest(rows: NDArray, n: int) -> NDArray:
    """Each row's ``n`` largest positive values, which are the same however ties were broken."""
    return np.sort(rows.clip(min=0), axis=1)[:, -n:]
