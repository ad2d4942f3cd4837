"""Walking columns down a tile, on several threads and with the tile in cache."""

from functools import cached_property

import numpy as np

from ptree._util.arrays import Array, aligned_zeros
from ptree.pairwise._tiles import DenseTile, Tile
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run, thread_count
from ptree.reducer import Reducer

_WINDOW_BYTES = 9 << 20  # of a tile, that a last-level cache can be trusted to hold
_BAND_BYTES = 64 << 20  # of unfinished sums
_TASKS_A_THREAD = 8
_SHORTEST_TASK, _LONGEST_TASK = 2e6, 8e7  # CPU cycles; a reducer may take as many again


class Scheduler:
    """Schedules the walks for one reducer. `counts` is by rank.

    A dense tile is often far larger than the cache. So full columns go down it together, in
    bands, one window of rows at a time. The rest have too few rows to repay that, and go alone.
    """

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

    def walk(self, tile: Tile, ranks: Array, costs: Array) -> None:
        """Walk the columns at `ranks`, which rise."""
        done = self._walk_in_bands(tile, ranks, costs) if isinstance(tile, DenseTile) else 0
        alone = np.arange(done, len(ranks))[:: -1 if self._reducer.emptiest_first else 1]
        self._run(tile, ranks[alone], costs[alone], slice(0, self._keys), None)

    def _walk_in_bands(self, tile: DenseTile, ranks: Array, costs: Array) -> int:
        """Returns how many columns were full enough."""
        if tile.nbytes <= 2 * _WINDOW_BYTES:
            return 0
        windows = chunks(self._keys, max(1, self._keys * _WINDOW_BYTES // tile.nbytes))
        count = int(np.count_nonzero(self._counts[ranks] >= tile.worth_a_visit * len(windows)))
        for band in chunks(count, _BAND_BYTES // tile.sums_bytes):
            for keys in windows:
                self._run(tile, ranks[band], costs[band] / len(windows), keys, self._band_sums)
        return count

    @cached_property
    def _band_sums(self) -> Array:
        return aligned_zeros(_BAND_BYTES, np.uint8)

    def _run(self, tile: Tile, ranks: Array, costs: Array, keys: slice, sums: Array | None) -> None:
        def work(part: slice) -> float:
            mine = None if sums is None else sums[part.start * tile.sums_bytes :]
            tile.walk(ranks[part], keys, mine, self._triangle, self._reducer)
            return float(costs[part].sum())

        share = costs.sum() / (_TASKS_A_THREAD * self._threads)
        tasks = balanced_chunks(costs, np.clip(share, _SHORTEST_TASK, _LONGEST_TASK))
        for done in run(work, tasks, self._threads):
            self._progress.advance(done)
