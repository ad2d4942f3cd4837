"""Adding up a forest by row or by column, on several threads.

Every sum is of integers, so the result does not depend on the threads or on the order of adding.
Real weights are first rounded to fixed point.
"""

import math

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.threads import run_all, thread_count
from ptree.sparse import _scans
from ptree.tree._forest import ARRAY_SLACK, Forest

TASK_ENTRIES = 1 << 20  # enough to repay handing a task to a thread
MAX_TASKS = 16  # for passes in which each task has a large fixed cost

# A Balancer decodes a block of columns at a time. A block needs a few entries for each row, to
# repay pulling the rows' weights and totals through the cache, and yet should itself stay in cache.
_BLOCK_ENTRIES_PER_ROW = 4
_MIN_BLOCK_ENTRIES, _MAX_BLOCK_ENTRIES = 1 << 16, 1 << 21
_ENTRIES_PER_NODE = 12  # in a block's buffers, a node takes as many bytes as this many entries
_MIN_ENTRIES_PER_TOTAL = 4  # with fewer, a task's own copy of the row totals costs too much


def fixed_point(weights: Array | None, count: int) -> tuple[Array | None, float]:
    """Round `count` weights to integers whose sum cannot overflow. Returns them and their unit."""
    if weights is None:
        return None, 1
    if weights.shape != (count,) or not np.isfinite(weights).all():
        raise ValueError(f"expected {count} finite weights")
    if weights.dtype == np.int64 and int(np.abs(weights).max(initial=0)) * count < 2**63:
        return np.ascontiguousarray(weights), 1
    unit = _unit_for(weights)
    return np.rint(weights / unit).astype(np.int64), unit


def _unit_for(weights: Array) -> float:
    """The power of two in which the sum of any of these weights is within 2^62."""
    _, exponent = math.frexp(np.abs(weights).max(initial=1e-100))
    return 2.0 ** (exponent + len(weights).bit_length() - 62)


def key_tasks(forest: Forest, n_entries: int, threads: int | None) -> list[slice]:
    """Ranges of node keys, for tasks that write by row. Each must seek in every column."""
    count = min(MAX_TASKS, 1 + 4 * n_entries // TASK_ENTRIES)
    if count > (workers := thread_count(threads)):
        count -= count % workers
    return chunks(forest.keys, max(1, math.ceil(forest.keys / count)))


def by_row(
    forest: Forest,
    columns: Array,
    n_entries: int,
    weights: Array,
    threads: int | None,
    with_codes: bool = False,
) -> Array:
    """For each row, the sum of the weights of those `columns` that have a value in it.

    With `with_codes`, the codes of those values are added too.
    """
    totals = np.zeros(forest.size, np.int64)

    def add(keys: slice) -> None:
        _scans.sum_by_row(forest, columns, keys, weights, with_codes, totals)

    run_all(add, key_tasks(forest, n_entries, threads), threads)
    return totals


def by_column(forest: Forest, counts: Array, row_weights: Array, threads: int | None) -> Array:
    """For each column, the sum of the weights of the rows in which it has a value."""
    columns = np.arange(len(counts), dtype=np.int32)
    totals = np.zeros(len(counts), np.int64)

    def add(part: slice) -> None:
        _scans.sum_by_column(forest, columns[part], row_weights, totals[part])

    task_entries = max(TASK_ENTRIES / 4, counts.sum() / MAX_TASKS)
    run_all(add, balanced_chunks(counts, task_entries), threads)
    return totals


def codes_by_column(forest: Forest, n_columns: int) -> Array:
    totals = np.zeros(n_columns, np.uint64)
    _scans.sum_codes_by_column(forest, totals)
    return totals.view(np.int64)


class Balancer:
    """Finds weights for the columns from those of the rows, and sums them by row, in one pass.

    A column's weight is (its target - the sum of its rows' weights) / its divisor. This is a round
    of an alternating fit of row and column effects. It gives the same bits as
    `ColumnSet.column_sums` followed by `ColumnSet.row_sums`, but decodes each tree only once.
    """

    def __init__(
        self, forest: Forest, counts: Array, targets: Array, divisors: Array, threads: int | None
    ) -> None:
        self._forest, self._threads = forest, threads
        self._columns = np.arange(len(counts), dtype=np.int32)
        self._targets = np.ascontiguousarray(targets, np.float64)
        self._divisors = np.ascontiguousarray(divisors, np.float64)
        n_entries = int(counts.sum())
        n_tasks = min(thread_count(threads), MAX_TASKS, 1 + n_entries // TASK_ENTRIES)
        wanted = _BLOCK_ENTRIES_PER_ROW * forest.size
        sizes = counts + _ENTRIES_PER_NODE * np.minimum(counts, forest.keys)
        blocks = balanced_chunks(sizes, min(max(wanted, _MIN_BLOCK_ENTRIES), _MAX_BLOCK_ENTRIES))
        self._tasks = [blocks[first::n_tasks] for first in range(min(n_tasks, len(blocks)))]
        self._buffer_size = ARRAY_SLACK + max((counts[each].sum() for each in blocks), default=0)
        self.is_worthwhile = n_entries >= _MIN_ENTRIES_PER_TOTAL * n_tasks * max(forest.size, 1)

    def run(self, row_weights: Array, like: Array) -> tuple[Array, Array | None]:
        """The columns' new weights, and each row's sum of them.

        The weights must be rounded to fixed point before the largest of them is known, so their
        unit is guessed from `like`. If `fixed_point` would have chosen another, the sums are None.
        """
        fixed, row_unit = fixed_point(row_weights, self._forest.size)
        assert fixed is not None
        weights, unit = np.empty(len(self._columns)), _unit_for(like)
        # The tasks do not allocate these, because malloc keeps what a thread frees for that thread.
        totals = np.zeros((len(self._tasks), self._forest.size), np.uint64)
        buffers = np.empty((len(self._tasks), self._buffer_size), np.uint16)

        def add(task: int) -> None:
            for block in self._tasks[task]:
                _scans.balance_columns(
                    self._forest,
                    self._columns[block],
                    fixed,
                    row_unit,
                    self._targets[block],
                    self._divisors[block],
                    unit,
                    weights[block],
                    totals[task],
                    buffers[task],
                )

        run_all(add, range(len(self._tasks)), self._threads)
        if not np.isfinite(weights).all() or _unit_for(weights) != unit:
            return weights, None
        for other in totals[1:]:
            totals[0] += other
        return weights, totals[0].view(np.int64) * unit
