"""Item-by-item values under a memory budget. The budget changes time and never an answer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import checked_array
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run
from ptree_cf.data.deduplicate import sort_coo

_WORD = np.dtype(np.int32)
_WORKING_BYTES = 64 << 20  # of rows that are computed, used and dropped
_PRODUCTS_A_WORD = 4  # that take as long as storing and checking it
_TASK_QUERIES = 4096


class PairRows(NamedTuple):
    """The row of rank r starts at `cells[starts[r]]`. A triangle's has only the ranks up to r."""

    cells: Array
    starts: Array
    is_triangle: bool = False


class PairCache(ABC):
    """A cell for each pair of columns, by popularity rank. Those in row r take `words[r]` words.

    If they all fit `memory`, one pass computes them now. If not, an item's row is computed when it
    is asked for, and those of the most popular items are kept.
    """

    stage: ClassVar[str]

    def __init__(
        self,
        columns: ColumnSet,
        words: Array,
        is_symmetric: bool,
        memory: int,
        threads: int | None,
        state: dict[str, Any] | None,
    ) -> None:
        self._columns, self._threads, count = columns, threads, len(columns)
        self._ranks, self._row_words = np.arange(count, dtype=np.int32), words * count
        starts = indptr_of(words * (self._ranks + 1) if is_symmetric else self._row_words)
        room, cells = memory // _WORD.itemsize, None if state is None else state.get("cells")
        self._is_whole = int(starts[-1]) <= room if state is None else cells is not None
        self._known = np.full(count, self._is_whole)
        if cells is not None:
            self._kept = PairRows(
                checked_array(cells, _WORD, (starts[-1],)), starts[:-1], is_symmetric
            )
        elif self._is_whole:
            self._kept = PairRows(np.zeros(starts[-1], _WORD), starts[:-1], is_symmetric)
            self._fill_all(self._kept)
        else:
            starts = indptr_of(self._row_words)
            rows = starts.searchsorted(min(room, starts[-1]), "right") - 1
            rows = rows and min(rows, self._costly())
            self._kept = PairRows(np.zeros(starts[rows], _WORD), starts[:rows])

    def state(self) -> dict[str, Any]:
        """The table, if it is whole and would take longer to compute again than to read."""
        products = self._columns.expected_overlap(self._threads).sum() ** 2 / 2
        is_worth_it = self._is_whole and products >= _PRODUCTS_A_WORD * len(self._kept.cells)
        return {"cells": self._kept.cells} if is_worth_it else {}

    @abstractmethod
    def _fill(self, ranks: Array | None, table: PairRows, stage: str | None) -> None:
        """Write the rows of `ranks`, which start as zeros; or with None, a whole triangle."""

    def _fill_all(self, table: PairRows) -> None:
        self._fill(None if table.is_triangle else self._ranks, table, self.stage)

    def look_up(
        self, work: Callable[[PairRows, Array, Array], Array], items: Array, users: Array
    ) -> Array:
        """The rows that `work(table, ranks, users)` gives for these queries, in their order.

        It gets the queries in parts, by rising rank, so that each item's row is fetched once.
        """
        ranks, places = self._columns.popularity_index[items], np.arange(len(items))
        if len(items) < 2:
            return work(next((table for _, table in self.tables(ranks)), self._kept), ranks, users)
        ranks, users, places = sort_coo(ranks, users, places)
        progress, results = Progress("predicting", len(ranks)), None

        def work_on(table: PairRows, part: slice) -> tuple[slice, Array]:
            return part, work(table, ranks[part], users[part])

        for whole, table in self.tables(ranks):
            tasks = chunks(whole.stop, _TASK_QUERIES, whole.start)
            for part, rows in run(partial(work_on, table), tasks, self._threads):
                if results is None:
                    results = np.empty((len(ranks), rows.shape[1]), rows.dtype)
                results[places[part]] = rows
                progress.advance(len(rows))
        assert results is not None
        return results

    def tables(self, ranks: Array) -> Iterator[tuple[slice, PairRows]]:
        """Cut rising `ranks`, which may repeat, into parts, each with a table that has its rows."""
        kept = int(ranks.searchsorted(len(self._kept.starts)))
        if kept:
            if not self._is_whole and not self._known[ranks[:kept]].all():
                missing = np.unique(ranks[:kept][~self._known[ranks[:kept]]])
                self._fill(missing, self._kept, self.stage)  # threads that race write the same
                self._known[missing] = True
            yield slice(0, kept), self._kept
        if kept == len(ranks):
            return
        others = np.unique(ranks[kept:])
        words = self._row_words[others]
        blocks = balanced_chunks(words, _WORKING_BYTES // _WORD.itemsize)
        cells = np.empty(max(words[block].sum() for block in blocks), _WORD)
        table = PairRows(cells, np.zeros(len(self._ranks), np.int64))
        for block in blocks:
            rows, starts = others[block], indptr_of(words[block])
            table.starts[rows] = starts[:-1]
            cells[: starts[-1]].view(np.uint8).fill(0)  # as bytes, which is a memset
            self._fill(rows, table, None)
            yield slice(*ranks.searchsorted([rows[0], rows[-1] + 1]).tolist()), table

    def _costly(self) -> int:
        """How many rows take longer to compute than to write out. The rest are nearly empty."""
        reach = self._columns.expected_overlap(self._threads)
        return int(np.count_nonzero(reach * reach.sum() >= len(reach) / 2))
