"""A value for each pair of items, cached within a memory budget.

The budget changes how long a query takes, and never its answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import checked_array
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run
from ptree_cf.data.sorting import sort_coo

_WORD = np.dtype(np.int32)
_WORKING_BYTES = 64 << 20  # for the rows that are computed, used and dropped
_PRODUCTS_PER_WORD = 4  # this many products of ratings take as long as storing and checking a word
_TASK_QUERIES = 4096


class PairRows(NamedTuple):
    """Some or all rows of an item-by-item table, with both axes in order of popularity.

    Attributes:
        words: The rows, as 32-bit words. An entry takes one word or several.
        offsets: For each popularity index, where its row starts in `words`.
        is_triangle: Whether only the lower triangle is stored, so that row r ends at column r.
    """

    words: Array
    offsets: Array
    is_triangle: bool = False


class PairCache(ABC):
    """The base of the item-by-item tables. A subclass sets `stage` and defines `fill`.

    If the whole table fits the budget and `repays_table`, the constructor computes it in one pass.
    Otherwise an item's row is computed when it is asked for, and the costliest rows are kept.

    Args:
        columns: The ratings, with a column for each item.
        entry_words: For each popularity index, the words that an entry in its row takes.
        is_symmetric: Whether the lower triangle determines the rest.
        memory: The budget in bytes.
        threads: The number of threads.
        state: What `state` returned for a saved model, or None for a new one.

    Attributes:
        stage: What progress reports call the computation.
        pop_indices: Every popularity index, in ascending order.
        kept: The rows that stay in memory.
    """

    stage: ClassVar[str]

    def __init__(
        self,
        columns: ColumnSet,
        entry_words: Array,
        is_symmetric: bool,
        memory: int,
        threads: int | None,
        state: dict[str, Any] | None,
    ) -> None:
        count = len(columns)
        self.columns, self.threads = columns, threads
        self.pop_indices = np.arange(count, dtype=np.int32)
        self._row_words = entry_words * count
        indptr = indptr_of(
            entry_words * (self.pop_indices + 1) if is_symmetric else self._row_words
        )
        max_words = memory // _WORD.itemsize
        stored = None if state is None else state.get("cells")
        self._is_complete = stored is not None or (
            state is None and int(indptr[-1]) <= max_words and self.repays_table(int(indptr[-1]))
        )
        self._is_filled = np.full(count, self._is_complete)
        if stored is not None:
            words = checked_array(stored, _WORD, (indptr[-1],))
            self.kept = PairRows(words, indptr[:-1], is_symmetric)
        elif self._is_complete:
            self.kept = PairRows(np.zeros(indptr[-1], _WORD), indptr[:-1], is_symmetric)
            self.fill_all(self.kept)
        else:
            indptr = indptr_of(self._row_words)
            n_rows = indptr.searchsorted(min(max_words, indptr[-1]), "right") - 1
            if n_rows:
                n_rows = min(n_rows, self._count_costly_rows())
            self.kept = PairRows(np.zeros(indptr[n_rows], _WORD), indptr[:n_rows])

    @abstractmethod
    def fill(self, pop_indices: Array | None, rows: PairRows, stage: str | None) -> None:
        """Compute the rows of `pop_indices` into `rows`, where they start as zeros.

        None stands for the whole lower triangle. Progress is reported under `stage`, if given.
        """

    def repays_table(self, words: int) -> bool:
        """Whether to compute a whole table of this size at once."""
        return True

    @property
    def products(self) -> float:
        """The number of products of two ratings that the lower triangle adds up."""
        return float(self.columns.shared_entries(self.threads).sum(dtype=np.float64)) / 2

    def fill_all(self, rows: PairRows) -> None:
        """Compute the whole table. A subclass may override this to do more in the same pass."""
        self.fill(None if rows.is_triangle else self.pop_indices, rows, self.stage)

    def has_row(self, pop_index: int) -> bool:
        """Whether an item's row is in memory and already computed."""
        return bool(self._is_filled[pop_index])

    def state(self) -> dict[str, Any]:
        """Return what to save: the table, if it is complete and quicker to read than to compute."""
        is_costly = self._is_complete and self.products >= _PRODUCTS_PER_WORD * len(self.kept.words)
        return {"cells": self.kept.words} if is_costly else {}

    def look_up(
        self, work: Callable[[PairRows, Array, Array], Array], items: Array, users: Array
    ) -> Array:
        """Answer a query for each pair of `items` and `users`, from the item's row of the table.

        `work(rows, pop_indices, users)` must return a row of results for each query that it is
        given. It is called on threads, with batches of queries that are sorted by popularity index
        so that each item's row is computed at most once. The results come back in the given order.
        """
        pop_indices = self.columns.popularity_index[items]
        if len(items) < 2:
            return work(self.with_row(pop_indices) if len(items) else self.kept, pop_indices, users)
        pop_indices, users, positions = sort_coo(pop_indices, users, np.arange(len(items)))
        progress = Progress("predicting", len(items))
        results = None

        def work_on(rows: PairRows, part: slice) -> tuple[slice, Array]:
            return part, work(rows, pop_indices[part], users[part])

        for batch, rows in self.batches(pop_indices):
            tasks = chunks(batch.stop, _TASK_QUERIES, batch.start)
            for part, answers in run(partial(work_on, rows), tasks, self.threads):
                if results is None:
                    results = np.empty((len(items), answers.shape[1]), answers.dtype)
                results[positions[part]] = answers
                progress.advance(len(answers))
        assert results is not None
        return results

    def with_row(self, one_pop_index: Array) -> PairRows:
        """Return a table that has one item's row, without the fixed costs of `batches`."""
        pop_index = one_pop_index.item()
        if pop_index < len(self.kept.offsets):
            self._fill_kept(one_pop_index)
            return self.kept
        rows = PairRows(np.zeros(self._row_words[pop_index], _WORD), self._zero_offsets)
        self.fill(one_pop_index, rows, None)
        return rows

    def batches(self, pop_indices: Array) -> Iterator[tuple[slice, PairRows]]:
        """Cut `pop_indices` into slices, and yield each with a table that has its rows.

        `pop_indices` must be sorted ascending, and may repeat. A table is valid only until the
        next one is yielded, because they share their memory.
        """
        n_kept = int(pop_indices.searchsorted(len(self.kept.offsets)))
        if n_kept:
            self._fill_kept(pop_indices[:n_kept])
            yield slice(0, n_kept), self.kept
        if n_kept == len(pop_indices):
            return
        others = np.unique(pop_indices[n_kept:])
        sizes = self._row_words[others]
        blocks = balanced_chunks(sizes, _WORKING_BYTES // _WORD.itemsize)
        words = np.empty(max(sizes[block].sum() for block in blocks), _WORD)
        rows = PairRows(words, np.zeros(len(self.pop_indices), np.int64))
        for block in blocks:
            wanted, indptr = others[block], indptr_of(sizes[block])
            rows.offsets[wanted] = indptr[:-1]
            words[: indptr[-1]].view(np.uint8).fill(0)  # on bytes, NumPy uses the faster memset
            self.fill(wanted, rows, None)
            start, stop = pop_indices.searchsorted([wanted[0], wanted[-1] + 1]).tolist()
            yield slice(start, stop), rows

    @cached_property
    def _zero_offsets(self) -> Array:
        return np.zeros(len(self.pop_indices), np.int64)

    def _fill_kept(self, wanted: Array) -> None:
        if not self._is_complete and not self._is_filled[wanted].all():
            missing = np.unique(wanted[~self._is_filled[wanted]])
            # No lock is needed: threads that race here write the same values.
            self.fill(missing, self.kept, self.stage)
            self._is_filled[missing] = True

    def _count_costly_rows(self) -> int:
        """Count the rows that take longer to compute than to write. The rest are nearly empty."""
        products = self.columns.shared_entries(self.threads)
        return int(np.count_nonzero(products >= len(products) / 2))
