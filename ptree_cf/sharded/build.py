"""From Parquet files to shards. One round of tasks deals the rows, and one builds the trees."""

from __future__ import annotations

import math
import shutil
import warnings
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import check_whole
from ptree.parallel import dask
from ptree.readers.column_roles import Column
from ptree.readers.parquet import count_rows
from ptree.readers.source import error_context, files_in, is_parquet
from ptree.storage.atomic_write import PathLike, new_folder, replacing
from ptree_cf.data.deduplicate import Duplicates
from ptree_cf.data.id_index import IdIndex
from ptree_cf.data.ratings import Ratings
from ptree_cf.reading.ratings import read_table
from ptree_cf.sharded.ratings import ShardedRatings, shard_path

_BUILDING_BYTES = 80  # a rating, with its row of the input
_MOST_SHARDS = 100_000


class _Job(NamedTuple):
    folder: Path
    shards: int
    columns: dict[str, Any]
    duplicates: Duplicates | None

    def dealt(self, file: int) -> Path:
        return self.folder / "dealt" / f"{file}.arrow"


def shard_ratings(
    source: PathLike,
    out: PathLike,
    *,
    client: Any = None,
    shards: int | None = None,
    user: Column = None,
    item: Column = None,
    rating: Column = None,
    time: Column = None,
    duplicates: Duplicates | None = None,
) -> ShardedRatings:
    """Write a folder of Parquet files as the new folder `out`, with each user in one shard.

    Every worker of `client` must see both folders. By default, there are as few shards as the
    workers' memory and threads allow. The other options are those of `read_ratings`.
    """
    Path(source).stat()  # for its error, if there is no such path
    with files_in(source, ["*.parquet"]) as found:
        if not all(is_parquet(file) and Path(str(file)).is_file() for file in found):
            raise ValueError(f"{source} is not Parquet, or a folder of it")
        files = [Path(str(file)).resolve() for file in found]
    sizes = list(map(count_rows, files))
    files, rows = [file for file, size in zip(files, sizes, strict=True) if size], sum(sizes)
    if not rows:
        raise ValueError(f"{source} has no rows")
    slots, memory = dask.capacity(client)
    if shards is None:
        shards = max(slots, math.ceil(_BUILDING_BYTES * rows / memory))
    if check_whole(shards, "shards", 1) > _MOST_SHARDS:
        raise ValueError(f"shards must be at most {_MOST_SHARDS:,}, not {shards:,}")
    columns = {"user": user, "item": item, "rating": rating, "time": time}
    with new_folder(out) as folder, error_context(source):
        job = _Job(folder, shards, columns, duplicates)
        job.dealt(0).parent.mkdir()
        dealt = list(dask.distribute(client, _deal, job, list(enumerate(files)), "dealing"))
        for file, (_, schema) in zip(files, dealt, strict=True):
            if schema != dealt[0][1]:
                raise ValueError(f"{file.name} has {schema}, but {files[0].name} has {dealt[0][1]}")
        counts = np.array([counts for counts, _ in dealt])
        if unrated := rows - counts.sum():
            warnings.warn(f"{source}: left out {unrated:,} rows with an empty rating", stacklevel=2)
        starts, filled = np.array(list(map(indptr_of, counts))), np.flatnonzero(counts.any(axis=0))
        tasks = [(number, starts[:, at : at + 2]) for number, at in enumerate(filled, start=1)]
        list(dask.distribute(client, _build, job._replace(shards=len(tasks)), tasks, "building"))
        shutil.rmtree(job.dealt(0).parent)
    return ShardedRatings(out, client)


def _deal(job: _Job, task: tuple[int, Path]) -> tuple[Array, dict[str, str]]:
    """Write a file's rows in order of shard. Returns how many each has, and their types."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the caller counts them
        table = read_table(task[1], **job.columns)
    ids, places = IdIndex.encode(table["user"], "user")
    shard_of = (_hashes(ids) % np.uint64(job.shards)).astype(np.min_scalar_type(job.shards))[places]
    with replacing(job.dealt(task[0])) as temporary:
        table[shard_of.argsort(kind="stable")].write_ipc(temporary, record_batch_size=1 << 16)
    kinds = {
        name: "integers" if kind.is_integer() else str(kind) for name, kind in table.schema.items()
    }
    return np.bincount(shard_of, minlength=job.shards), kinds


def _hashes(ids: IdIndex) -> Array:
    """The same in every process, which Python's own are not."""
    keys = ids.values if ids.type is int else [zlib.crc32(text.encode()) for text in ids.values]
    return np.array(keys).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)


def _build(job: _Job, task: tuple[int, Array]) -> None:
    import polars as pl

    number, spans = task
    parts = (
        pl.scan_ipc(job.dealt(file), glob=False).slice(start, stop - start).collect()
        for file, (start, stop) in enumerate(spans.tolist())
        if start < stop
    )
    ratings = Ratings.from_frame(
        pl.concat(parts, how="vertical_relaxed"), duplicates=job.duplicates
    )
    ratings.save(shard_path(job.folder, number, job.shards))
