"""Walking columns down a tile, on several threads and with the tile in cache."""

import numpy as np

from ptree._tiles import DenseTile, Tile
from ptree.arrays import Array, aligned_zeros
from ptree.reducer import Reducer
from ptree.tasks import Progress, balanced, chunks, run, thread_count

import os
_WINDOW_BYTES = int(os.environ.get("WB",9)) << 20  # of a tile, that a last-level cache can be trusted to hold
_BAND_BYTES = int(os.environ.get("BB",64)) << 20  # of unfinished sums
_TASKS_A_THREAD = int(os.environ.get("TT",8))
_SHORTEST_TASK, _LONGEST_TASK = 2e6, 2e8  # CPU cycles


class Walker:
    """A tile is often far larger than the cache. So full columns go down it together, in bands,
    one window of rows at a time. The rest have too few rows to repay that, and go down alone."""

    def __init__(
        self,
        counts: Array,
        keys: int,
        reducer: Reducer,
        triangle: bool,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self._counts, self._keys = counts, keys
        self._reducer, self._triangle, self._progress = reducer, triangle, progress
        self._threads = thread_count(threads)
        self._sums: Array | None = None

    def walk(self, tile: Tile, ranks: Array, costs: Array) -> None:
        banded = 0
        if isinstance(tile, DenseTile) and tile.nbytes > 2 * _WINDOW_BYTES:
            windows = chunks(self._keys, max(1, self._keys * _WINDOW_BYTES // tile.nbytes))
            banded = np.count_nonzero(self._counts[ranks] >= tile.worth_a_visit * len(windows))
        for band in chunks(banded, _BAND_BYTES // tile.sums_bytes):
            if self._sums is None:
                self._sums = aligned_zeros(_BAND_BYTES, np.uint8)
            for keys in windows:
                self._run(tile, ranks[band], costs[band] / len(windows), keys, self._sums)
        alone = np.arange(banded, len(ranks))[:: -1 if self._reducer.emptiest_first else 1]
        self._run(tile, ranks[alone], costs[alone], slice(0, self._keys), None)

    def _run(self, tile: Tile, ranks: Array, costs: Array, keys: slice, sums: Array | None) -> None:
        def work(part: slice) -> float:
            mine = None if sums is None else sums[part.start * tile.sums_bytes :]
            tile.walk(ranks[part], keys, mine, self._triangle, self._reducer)
            return float(costs[part].sum())

        share = costs.sum() / (_TASKS_A_THREAD * self._threads)
        tasks = balanced(costs, np.clip(share, _SHORTEST_TASK, _LONGEST_TASK))
        for done in run(work, tasks, self._threads):
            self._progress.advance(done)
