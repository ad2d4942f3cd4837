"""A copy of a forest's entries in CSR form, for work that goes row by row."""

from typing import NamedTuple, Self

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all
from ptree.sparse import _scans
from ptree.sparse.sums import MAX_TASKS, TASK_ENTRIES, key_tasks
from ptree.tree._forest import ARRAY_SLACK, Forest, ValueTransform


class RowIndex(NamedTuple):
    """A CSR matrix whose indices and data share one array.

    Row r has the entries `packed[indptr[r]:indptr[r + 1]]`. Each is `value << label_bits | label`,
    where the label stands for the entry's column. A row's labels are sorted ascending.
    """

    indptr: Array
    packed: Array
    label_bits: int

    @classmethod
    def build(
        cls,
        forest: Forest,
        columns: Array,
        row_counts: Array,
        values: ValueTransform,
        labels: Array,
        narrow: bool,
        threads: int | None,
    ) -> Self:
        """Index `columns`, which have `row_counts` entries in each row.

        `labels[i]` stands for `columns[i]`. The labels must ascend, and the last one sets how many
        bits they take. An entry has 32 bits if `narrow`, and otherwise 64.
        """
        label_bits = int(labels[-1]).bit_length()
        indptr = indptr_of(row_counts)
        ends, n_entries = indptr.copy(), int(indptr[-1])
        packed = np.empty(n_entries + ARRAY_SLACK, np.int32 if narrow else np.int64)
        packed[n_entries:] = 0

        def fill(keys: slice) -> None:
            _scans.index_by_row(forest, columns, keys, values, labels, label_bits, ends, packed)

        run_all(fill, key_tasks(forest, n_entries, threads), threads)
        return cls(indptr, packed, label_bits)

    def sum_by_row(self, label_weights: Array, threads: int | None) -> Array:
        """For each row, the sum of the integer weights of its entries' labels."""
        totals = np.empty(len(self.indptr) - 1, np.int64)

        def add(rows: slice) -> None:
            _scans.gather_by_row(*self, rows, label_weights, totals)

        run_all(add, self._tasks(), threads)
        return totals

    def sum_by_label(self, row_weights: Array, n_labels: int, threads: int | None) -> Array:
        """For each label, the sum of the integer weights of the rows that have it."""

        def add(rows: slice) -> Array:
            totals = np.zeros(n_labels, np.int64)
            _scans.scatter_by_row(*self, rows, row_weights, totals)
            return totals

        totals: Array = np.sum(run_all(add, self._tasks(), threads), axis=0)
        return totals

    def _tasks(self) -> list[slice]:
        n_rows = len(self.indptr) - 1
        n_tasks = min(MAX_TASKS, 1 + self.indptr[-1] // TASK_ENTRIES)
        return chunks(n_rows, 1 + n_rows // n_tasks) or [slice(0, 0)]
