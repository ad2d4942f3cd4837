"""Lays out who has which item, so that any part of the Gram matrix is quick to compute."""

import math

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run, run_all
from ptree.tree._forest import ValueTransform
from ptree_cf.data.who_has_what import items_by_user
from ptree_cf.similarity.ridge._gram import BAND_ITEMS, Gram

TASK_COST = 30_000_000  # in terms of the Gram matrix, which take about a nanosecond each

_MAX_CACHED_ITEMS = 18_432  # Their triangle takes 680 MB.
_TERMS_PER_CACHED_PAIR = 8  # This keeps the cache small where co-supports are cheap to compute.
_MAX_BANDS = 4
_BAND_COST = 40  # Adding a user's row of bits takes as long as adding this many of their items.


def build_gram(
    columns: ColumnSet, user_weights: Array, threads: int | None, cache_bytes: int = 2**62
) -> Gram:
    """Prepare G = Xᵀ diag(user_weights) X, where X says which of the columns have which rows."""
    order, activity = columns.by_popularity, columns.row_counts(threads)
    diagonal = columns.column_sums(user_weights, threads)[order]
    row_costs = columns.column_sums(activity.astype(float), threads)[order].round().astype(np.int64)
    n_pairs = min(int(row_costs.sum()) // _TERMS_PER_CACHED_PAIR, cache_bytes // 4)
    n_cached = min(len(columns), _MAX_CACHED_ITEMS, math.isqrt(2 * n_pairs))
    gram = Gram(
        columns.rows_by_popularity(threads),
        items_by_user(columns, threads),
        user_weights.astype(np.float32),
        diagonal.astype(np.float32),
        row_costs,
        n_cached,
        _count_bands(row_costs[:n_cached], int(activity.sum())),
    )
    run_all(gram.fill_bands, balanced_chunks(activity, TASK_COST), threads)
    tasks = balanced_chunks(row_costs[:n_cached] + np.arange(n_cached), TASK_COST)
    progress = Progress("co-supports", len(tasks))
    for _ in run(gram.fill_triangle, tasks, threads):
        progress.advance(1)
    return gram


def gram_in_order(columns: ColumnSet, user_weights: Array) -> Gram:
    """Prepare G for `add_to_blocks`, with the columns in their own order and nothing cached."""
    no_values = ValueTransform(0, np.zeros(len(columns), np.int64), None, 0)
    order = np.arange(len(columns), dtype=np.int32)
    indptr, items, _ = columns.index_by_row(order, no_values, order, True, 1)
    row_costs = columns.column_sums(np.diff(indptr), 1)
    gram = Gram(
        (columns.indptr, columns.codes()[0].view(np.int32)),
        (indptr, items),
        user_weights.astype(np.float32),
        np.zeros(len(order), np.float32),
        row_costs,
        0,
        _count_bands(row_costs, int(indptr[-1])),
    )
    gram.fill_bands(slice(0, columns.size))
    return gram


def gram_of_diagonal(diagonal: Array) -> Gram:
    """Return a G that has only its diagonal, for regressions that are given their blocks."""
    nothing = np.zeros(len(diagonal) + 1, np.int64), np.zeros(1, np.int32)
    return Gram(
        nothing, nothing, np.zeros(0, np.float32), diagonal.astype(np.float32), nothing[0], 0, 0
    )


def _count_bands(row_costs: Array, n_entries: int) -> int:
    """The number of leading bands of items that are quicker to add up as rows of bits."""
    bands = chunks(len(row_costs) // BAND_ITEMS * BAND_ITEMS, BAND_ITEMS)[:_MAX_BANDS]
    return sum(bool(row_costs[band].sum() > _BAND_COST * n_entries) for band in bands)
