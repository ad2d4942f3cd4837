"""The inverse of a positive definite matrix, in place.

One LAPACK call would take minutes with no progress and no Ctrl-C, and its last bits would follow
its threads. Sweeping a block of pivots at a time does the same n³ work in matrix products.
"""

from functools import partial

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run_all

_BLOCK, _TILE_WIDTH = 384, 2048
_NEGLIGIBLE = 1e-18  # the product of two smaller float32 numbers is subnormal, and slow


def invert(matrix: Array, threads: int | None) -> None:
    """Only the lower triangle is read. Raises LinAlgError if it is not positive definite."""
    from threadpoolctl import threadpool_limits

    blocks = chunks(len(matrix), _BLOCK)
    progress = Progress("inverting", len(blocks))
    with threadpool_limits(1, "blas"):
        for pivots in blocks:
            _sweep(matrix, pivots, blocks, threads)
            progress.advance(1)
    for rows in blocks:
        matrix[rows, : rows.start] *= -1
        matrix[rows, rows] = -_symmetric(matrix[rows, rows])
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T


def _sweep(matrix: Array, pivots: slice, blocks: list[slice], threads: int | None) -> None:
    """Once every block has been swept, the lower triangle is that of minus the inverse."""
    above, below = slice(pivots.start), slice(pivots.stop, None)
    square = _symmetric(matrix[pivots, pivots])
    root = np.linalg.inv(np.linalg.cholesky(square.astype(np.float64)))
    column = np.vstack([matrix[pivots, above].T, square, matrix[below, pivots]])
    halfway = column @ root.T.astype(matrix.dtype)
    halfway[np.abs(halfway) < _NEGLIGIBLE] = 0
    others = [rows for rows in reversed(blocks) if rows != pivots]
    run_all(partial(_subtract_products, matrix, halfway), others, threads)
    solved = halfway @ root.astype(matrix.dtype)
    matrix[pivots, above], matrix[below, pivots] = solved[above].T, solved[below]
    matrix[pivots, pivots] = -root.T @ root


def _subtract_products(matrix: Array, factor: Array, rows: slice) -> None:
    for columns in chunks(rows.stop, _TILE_WIDTH):
        matrix[rows, columns] -= factor[rows] @ factor[columns].T


def _symmetric(square: Array) -> Array:
    whole: Array = np.tril(square) + np.tril(square, -1).T
    return whole
