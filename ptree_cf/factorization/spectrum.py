"""The leading singular vectors of the matrix of who has what.

The matrix X has a 1 for each pair of a user and an item. It is normalised to Du^-½ X Di^-½, where
Du and Di have the users' and the items' counts, so that no singular value is above 1 and popular
items do not take up all the vectors. Subspace iteration then finds the leading ones.
"""

from typing import NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array, aligned_empty
from ptree.parallel.blas import one_blas_thread
from ptree.parallel.chunking import CHUNK, balanced_chunks, chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run, run_all
from ptree_cf.data.who_has_what import items_by_user
from ptree_cf.factorization._dot import WIDTH_MULTIPLE
from ptree_cf.factorization._spectrum import sum_rows

_BLOCK_ROWS = 4096  # Fixed blocks make the sums the same on any number of threads.
_MIN_EIGENVALUE = 1e-6  # As a share of the largest. Below it, float32 holds only rounding error.


class Spectrum(NamedTuple):
    """Singular values from the largest, with the items' singular vectors as columns.

    `items` has a row for each popularity index. Its width is a multiple of `WIDTH_MULTIPLE`, and
    its columns past the matrix's rank are zeros.
    """

    values: Array
    items: Array


class _Ones(NamedTuple):
    """A CSR matrix whose entries are all 1."""

    indptr: Array
    indices: Array

    def times(self, dense: Array, scales: Array, out: Array, threads: int | None) -> Array:
        """Write this matrix's product with `dense` to `out`, with each row times its scale."""
        scales = scales.astype(np.float32)
        tasks = balanced_chunks(np.diff(self.indptr) + 1, CHUNK // 4)
        run_all(lambda rows: sum_rows(*self, scales, dense, rows, out), tasks, threads)
        return out


class NormalizedMatrix:
    """Du^-½ X Di^-½. `damping` is added to each count, so that a few rare items take no vector."""

    def __init__(self, columns: ColumnSet, threads: int | None, damping: float = 0) -> None:
        self._threads = threads
        self._by_user = _Ones(*items_by_user(columns, threads))
        self._by_item = _Ones(*columns.rows_by_popularity(threads))
        counts = np.diff(self._by_item.indptr)
        self.user_scales = np.maximum(np.diff(self._by_user.indptr) + damping, 1) ** -0.5
        self.item_scales = np.maximum(counts + damping, 1) ** -0.5

    def spectrum(self, rank: int, seed: int, iterations: int) -> Spectrum:
        """Find `rank` singular vectors, from a random start."""
        n_users, n_items = len(self.user_scales), len(self.item_scales)
        width = -(-min(rank, n_users, n_items) // WIDTH_MULTIPLE) * WIDTH_MULTIPLE
        items = _random_signs(n_items, width, seed)
        users, threads = _matrix(n_users, width), self._threads
        scales = self.item_scales.astype(np.float32)[:, None]
        progress = Progress("singular vectors", iterations)
        for _ in range(iterations):
            items *= scales
            self._by_user.times(items, self.user_scales**2, users, threads)
            self._by_item.times(users, self.item_scales, items, threads)
            lengths = _orthonormalize(items, threads)
            progress.advance(1)
        return Spectrum(np.sqrt(lengths), items)

    def project_users(self, items: Array) -> Array:
        """Return Du^-½ X times a matrix with a row for each item, such as `Spectrum.items`."""
        out = _matrix(len(self.user_scales), items.shape[1])
        return self._by_user.times(items, self.user_scales, out, self._threads)

    def project_items(self, users: Array) -> Array:
        """Return Di^-½ Xᵀ times a matrix with a row for each user."""
        out = _matrix(len(self.item_scales), users.shape[1])
        return self._by_item.times(users, self.item_scales, out, self._threads)


def _matrix(rows: int, width: int) -> Array:
    return aligned_empty(rows * width, np.float32).reshape(rows, width)


def _random_signs(rows: int, width: int, seed: int) -> Array:
    """Return a random start. Signs serve as well as normal numbers, and are far quicker to draw."""
    bits = np.unpackbits(np.frombuffer(np.random.RandomState(seed).bytes(rows * width // 8), "u1"))
    signs: Array = np.subtract(bits.reshape(rows, width), np.float32(0.5), out=_matrix(rows, width))
    return signs


def _orthonormalize(vectors: Array, threads: int | None) -> Array:
    """Replace the columns by their principal directions, and return the length along each."""
    blocks = [vectors[rows] for rows in chunks(len(vectors), _BLOCK_ROWS)]
    with one_blas_thread():
        parts = run(lambda block: block.T @ block, iter(blocks), threads)
        eigenvalues, directions = np.linalg.eigh(sum(parts, np.zeros(1)))
        eigenvalues, directions = eigenvalues[::-1], directions[:, ::-1]
        is_real = eigenvalues > _MIN_EIGENVALUE * eigenvalues[0]
        lengths: Array = np.sqrt(np.where(is_real, eigenvalues, 0))
        rotation = (directions / np.where(is_real, lengths, np.inf)).astype(np.float32)
        run_all(lambda block: np.copyto(block, block @ rotation), blocks, threads)
    return lengths
