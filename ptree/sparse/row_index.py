"""Many columns' entries, listed by row."""

from typing import NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all
from ptree.sparse import _scans

_TASK_ENTRIES, _MOST_TASKS = 1 << 20, 16


class RowIndex(NamedTuple):
    """Row r has `packed[indptr[r]:indptr[r + 1]]`, each `value << label_bits | column's label`."""

    indptr: Array
    packed: Array
    label_bits: int

    def sum_by_row(self, label_weights: Array, threads: int | None) -> Array:
        totals = np.empty(len(self.indptr) - 1, np.int64)
        run_all(
            lambda rows: _scans.gather_by_row(*self, rows, label_weights, totals),
            self._tasks(),
            threads,
        )
        return totals

    def sum_by_label(self, row_weights: Array, labels: int, threads: int | None) -> Array:
        def add(rows: slice) -> Array:
            totals = np.zeros(labels, np.int64)
            _scans.scatter_by_row(*self, rows, row_weights, totals)
            return totals

        totals: Array = np.sum(run_all(add, self._tasks(), threads), axis=0)
        return totals

    def _tasks(self) -> list[slice]:
        rows, count = len(self.indptr) - 1, min(_MOST_TASKS, 1 + self.indptr[-1] // _TASK_ENTRIES)
        return chunks(rows, 1 + rows // count) or [slice(0, 0)]
