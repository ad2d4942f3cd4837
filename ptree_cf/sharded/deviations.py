"""Slope One's deviations, from shards. Each task writes the pairs within a subset of the items."""

import numpy as np

from ptree import PairSums
from ptree.pairwise.sharded import ShardedColumns, Subset
from ptree.parallel import dask
from ptree.parallel.chunking import balanced_chunks
from ptree.parallel.fork import check_polars_threads
from ptree.storage.remote import Location, publishing
from ptree_cf.data.id_index import IdIndex
from ptree_cf.sharded._differences import DifferenceLister

_BYTES_PER_RATING, _BYTES_PER_PAIR = 32, 200  # Each leaves half of a task's memory to the other.


def write_deviations(whole: ShardedColumns, ids: IdIndex, folder: Location) -> None:
    shared = whole, ids, folder, dask.capacity(whole.client).memory // _BYTES_PER_PAIR
    tasks = list(enumerate(whole.subsets(_BYTES_PER_RATING, 0)))
    list(dask.distribute(whole.client, _write_subset, shared, tasks, "deviations"))


def _write_subset(
    shared: tuple[ShardedColumns, IdIndex, Location, int], task: tuple[int, Subset]
) -> None:
    import polars as pl

    check_polars_threads()
    (whole, ids, folder, file_pairs), (number, subset) = shared, task
    columns = whole.gather(subset.columns)
    grid, order = columns.grid, columns.by_popularity
    items, groups = subset.columns[order], subset.groups[order]
    sums = PairSums(columns, column_offsets=np.full(len(columns), grid.origin))
    most_pairs = columns.shared_entries(1)[order].clip(max=len(columns))
    for part, block in enumerate(balanced_chunks(most_pairs, file_pairs)):
        lister = DifferenceLister(most_pairs[block].sum(), grid.step)
        sums.reduce(lister, np.arange(block.start, block.stop, dtype=np.int32), threads=1)
        pairs = lister.finish()
        if not subset.owns_groups:
            kept = np.flatnonzero(groups[pairs[0]] != groups[pairs[1]])
            pairs = pairs[0][kept], pairs[1][kept], pairs[2][kept], pairs[3][kept]
        first, second, supports, differences = pairs
        table = {
            "item": ids.series(items[first]),
            "other": ids.series(items[second]),
            "deviation": grid.intercept_and_slope[1] * differences / supports,
            "support": supports,
        }
        with publishing(folder / f"part-{number:05}-{part:05}.parquet") as temporary:
            pl.DataFrame(table).write_parquet(temporary)
