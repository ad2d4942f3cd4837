"""Inverts a symmetric positive definite matrix in place, by the blocked sweep operator.

A single LAPACK call could take minutes with no progress report and no chance for Ctrl-C, and its
last bits would depend on the number of threads. The sweep operator, a symmetric form of
Gauss-Jordan elimination, does the same n³ work as matrix products, one block of pivots at a time.
"""

from functools import partial

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.blas import one_blas_thread
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run_all

_BLOCK_SIZE = 384  # the pivots in one sweep, and the rows in one task
_TILE_WIDTH = 2048  # the columns in one matrix product
_NEGLIGIBLE = 1e-18  # the product of two smaller float32 numbers is subnormal, and slow


def invert(matrix: Array, threads: int | None) -> None:
    """Replace `matrix` with its inverse. Only its lower triangle is read.

    Raises:
        numpy.linalg.LinAlgError: If the matrix is not positive definite.
    """
    blocks = chunks(len(matrix), _BLOCK_SIZE)
    progress = Progress("inverting", len(blocks))
    with one_blas_thread():
        for pivots in blocks:
            _sweep(matrix, pivots, blocks, threads)
            progress.advance(1)
    # The lower triangle holds minus the inverse. Negate it, and mirror it into the upper one.
    for rows in blocks:
        matrix[rows, : rows.start] *= -1
        matrix[rows, rows] = -_symmetric(matrix[rows, rows])
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T


def _sweep(matrix: Array, pivots: slice, blocks: list[slice], threads: int | None) -> None:
    """Sweep the lower triangle on one block of pivots.

    With P for the pivots' diagonal block and C for their columns, the rest of the matrix loses
    C P⁻¹ Cᵀ, then C becomes C P⁻¹ and P becomes -P⁻¹.
    """
    above, below = slice(pivots.start), slice(pivots.stop, None)
    block = _symmetric(matrix[pivots, pivots])
    inverse_root = np.linalg.inv(np.linalg.cholesky(block.astype(np.float64)))
    column = np.vstack([matrix[pivots, above].T, block, matrix[below, pivots]])
    half_solved = column @ inverse_root.T.astype(matrix.dtype)
    half_solved[np.abs(half_solved) < _NEGLIGIBLE] = 0
    # Lower rows are longer, so they start first and the threads finish together.
    others = [rows for rows in reversed(blocks) if rows != pivots]
    run_all(partial(_subtract_products, matrix, half_solved), others, threads)
    solved = half_solved @ inverse_root.astype(matrix.dtype)
    matrix[pivots, above], matrix[below, pivots] = solved[above].T, solved[below]
    matrix[pivots, pivots] = -inverse_root.T @ inverse_root


def _subtract_products(matrix: Array, factor: Array, rows: slice) -> None:
    for columns in chunks(rows.stop, _TILE_WIDTH):
        matrix[rows, columns] -= factor[rows] @ factor[columns].T


def _symmetric(block: Array) -> Array:
    whole: Array = np.tril(block) + np.tril(block, -1).T
    return whole
