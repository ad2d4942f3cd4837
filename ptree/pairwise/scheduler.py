"""Scanning columns against a tile, on several threads and with the tile in cache.

Columns are numbered by popularity index throughout.
"""

from functools import cached_property

import numpy as np

from ptree._util.arrays import Array, aligned_zeros
from ptree.pairwise._dense_tiles import DenseTile
from ptree.pairwise._tiles import Tile
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run, thread_count
from ptree.reducer import Reducer

_WINDOW_BYTES = 9 << 20  # as much of a tile as a last-level cache can be trusted to hold
_BAND_BYTES = 64 << 20  # for the running sums of one band of columns
_TASKS_PER_THREAD = 8
_SHORTEST_TASK, _LONGEST_TASK = 2e6, 8e7  # CPU cycles; a reducer may take as many again


class Scheduler:
    """Cuts the scans of one `PairSums.reduce` into tasks, and runs them.

    A dense tile is often far larger than the cache. It is therefore cut into *windows* of rows, and
    a *band* of full columns is scanned against one window before the next. Emptier columns have too
    few rows to repay that, and each is scanned from start to end.
    """

    def __init__(
        self,
        counts: Array,
        n_keys: int,
        reducer: Reducer,
        triangle: bool,
        threads: int | None,
        progress: Progress,
    ) -> None:
        self._counts, self._n_keys = counts, n_keys
        self._reducer, self._triangle, self._progress = reducer, triangle, progress
        self._threads = thread_count(threads)

    def scan(self, tile: Tile, columns: Array, costs: Array) -> None:
        """Scan `columns`, which are sorted ascending and have these estimated `costs`."""
        done = self._scan_in_bands(tile, columns, costs) if isinstance(tile, DenseTile) else 0
        rest = np.arange(done, len(columns))
        if self._reducer.emptiest_first:
            rest = rest[::-1]
        self._run(tile, columns[rest], costs[rest], slice(0, self._n_keys), None)

    def _scan_in_bands(self, tile: DenseTile, columns: Array, costs: Array) -> int:
        """Scan the leading columns that are full enough for bands, and return their number."""
        if tile.nbytes <= 2 * _WINDOW_BYTES:
            return 0
        windows = chunks(self._n_keys, max(1, self._n_keys * _WINDOW_BYTES // tile.nbytes))
        count = int(np.count_nonzero(self._counts[columns] >= tile.min_window_rows * len(windows)))
        for band in chunks(count, _BAND_BYTES // tile.sums_bytes):
            for keys in windows:
                self._run(tile, columns[band], costs[band] / len(windows), keys, self._band_sums)
        return count

    @cached_property
    def _band_sums(self) -> Array:
        return aligned_zeros(_BAND_BYTES, np.uint8)

    def _run(
        self, tile: Tile, columns: Array, costs: Array, keys: slice, sums: Array | None
    ) -> None:
        def work(part: slice) -> float:
            own_sums = None if sums is None else sums[part.start * tile.sums_bytes :]
            tile.scan_columns(columns[part], keys, own_sums, self._triangle, self._reducer)
            return float(costs[part].sum())

        share = costs.sum() / (_TASKS_PER_THREAD * self._threads)
        tasks = balanced_chunks(costs, np.clip(share, _SHORTEST_TASK, _LONGEST_TASK))
        for done in run(work, tasks, self._threads):
            self._progress.advance(done)
