"""Building shards from Parquet files, in two rounds of tasks.

First, a task for each input file *deals* its rows: it sorts them by shard into a scratch file. Then
a task for each shard reads its rows from every scratch file, and builds and saves its trees.
"""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import check_whole
from ptree.parallel import dask
from ptree.readers.column_roles import ColumnChoice
from ptree.readers.lazy import pl
from ptree.readers.source import Part, Sources, error_context, name_of
from ptree.storage import container
from ptree.storage.atomic_write import PathLike
from ptree.storage.remote import (
    Location,
    StorageOptions,
    locate,
    names_in,
    output_folder,
    publishing,
    read_range,
    remove,
)
from ptree_cf.data.building import Duplicates
from ptree_cf.data.frames.selection import WeightMap, report_left_out
from ptree_cf.data.id_index import IdIndex
from ptree_cf.reading.ratings import read_rows
from ptree_cf.reading.rows import to_ratings
from ptree_cf.sharded.inputs import find_parquet_files, readable
from ptree_cf.sharded.ratings import ShardedRatings, shard_path

_BUILD_BYTES_PER_RATING = 80  # including the rating's row of the input
_MAX_SHARDS = 100_000
_SCRATCH_PREFIX = "dealt-"
_FIBONACCI_MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 divided by the golden ratio


class _Job(NamedTuple):
    """What every task needs to know. `column_options` are for `read_rows`."""

    folder: Location
    n_shards: int
    column_options: dict[str, Any]
    duplicates: Duplicates | None

    def scratch_file(self, file_index: int) -> Location:
        return self.folder / f"{_SCRATCH_PREFIX}{file_index}"


class _Dealt(NamedTuple):
    """What dealing one file found. A file whose rows were all left out has no schema."""

    sizes: Array  # the bytes of each shard's rows in the scratch file
    schema: dict[str, str]
    origins: Mapping[str, str]
    left_out: Mapping[str, int]


def shard_ratings(
    source: Sources,
    out: PathLike,
    *,
    client: Any = None,
    shards: int | None = None,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    rating: ColumnChoice = None,
    time: ColumnChoice = None,
    weight: ColumnChoice = None,
    weight_map: WeightMap | None = None,
    session: ColumnChoice = None,
    where: str | None = None,
    date_order: str | None = None,
    duplicates: Duplicates | None = None,
    storage_options: StorageOptions = None,
) -> ShardedRatings:
    """Split Parquet files of ratings into shards by user, without loading them all at once.

    Args:
        source: A Parquet file, or a folder or a list of them, as paths or URLs. Each file must
            fit in a worker's memory.
        out: The folder or URL to write, which must be new or empty. A failure leaves nothing in it.
        client: A Dask client, whose workers must all see both paths. Without one, the tasks run
            one after another in this process.
        shards: The number of shards, of which empty ones are left out. The default is one for
            each of the workers' threads, or more if their memory requires it.
        user: The user column, as in `read_ratings`.
        item: The item column, as in `read_ratings`.
        rating: The rating column, or False for an event log, as in `read_ratings`.
        time: The time column, or False to leave it out, as in `read_ratings`.
        weight: The column of an event log's weights, as in `read_ratings`.
        weight_map: The weight of each type of event in that column, as in `read_ratings`.
        session: The column that makes users of guests' visits, as in `read_ratings`.
        where: A condition that rows must meet, as in `read_ratings`.
        date_order: The order of day, month and year in times that are text, as in `read_ratings`.
        duplicates: What to keep if a user rated an item twice: `"first"`, `"last"` or `"mean"`.
        storage_options: For URLs, the options of their fsspec file system, for the workers too.

    Returns:
        The new shards, opened with the same `client`.

    Raises:
        FileExistsError: If `out` exists and is not an empty folder.
        ValueError: If `source` is not Parquet, has no rows, or has files of different columns.

    Examples:
        >>> frame = pl.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "a"], "rating": [5, 3, 4]})
        >>> frame.write_parquet("ratings.parquet")
        >>> cf.shard_ratings("ratings.parquet", "shards", shards=2)
        ShardedRatings(3 ratings, 2 users, 2 items, 2 shards)
    """
    columns = {"user": user, "item": item, "rating": rating, "time": time}
    events = {"weight": weight, "weight_map": weight_map, "session": session, "where": where}
    options = {"date_order": date_order, **columns, **events}
    write_shards(source, out, client, shards, storage_options, duplicates, **options)
    return ShardedRatings(out, client, storage_options=storage_options)


def write_shards(
    source: Sources,
    out: PathLike,
    client: Any,
    shards: int | None,
    storage_options: StorageOptions,
    duplicates: Duplicates | None,
    **column_options: Any,
) -> Mapping[str, str]:
    """Do the work of `shard_ratings`, and return the column that was taken for each role."""
    listed: Any = source if isinstance(source, list | tuple) else [source]
    sources: list[Any] = [locate(each, storage_options) for each in listed]
    files, n_rows = find_parquet_files(sources)
    slots, memory = dask.capacity(client)
    if shards is None:
        shards = max(slots, math.ceil(_BUILD_BYTES_PER_RATING * n_rows / memory))
    if check_whole(shards, "shards", 1) > _MAX_SHARDS:
        raise ValueError(f"shards must be at most {_MAX_SHARDS:,}, not {shards:,}")
    target, prefixes = locate(out, storage_options), (_SCRATCH_PREFIX, "shard-")
    with output_folder(target, prefixes, shows_gaps=True) as folder, error_context(sources):
        job = _Job(folder, shards, column_options, duplicates)
        dealt = _deal_files(client, job, files)
        left_out = sum((Counter(each.left_out) for each in dealt), Counter[str]())
        report_left_out(left_out, n_rows, name_of(sources))
        _build_shards(client, job, np.array([each.sizes for each in dealt]))
        for name in names_in(folder):
            if name.startswith(_SCRATCH_PREFIX):
                remove(folder / name)
    return next(each.origins for each in dealt if each.schema)


def _deal_files(client: Any, job: _Job, files: list[Part]) -> list[_Dealt]:
    """Deal every file, and check that they have the same columns."""
    dealt = list(dask.distribute(client, _deal_file, job, list(enumerate(files)), "dealing"))
    schemas = [(file, each.schema) for file, each in zip(files, dealt, strict=True) if each.schema]
    if "id_types" not in job.column_options:
        kinds = [{schema[role] for _, schema in schemas} for role in ("user", "item")]
        if any(len(each) > 1 for each in kinds):  # if some files' ids are text, all are
            id_types = tuple(int if each == {"integers"} else str for each in kinds)
            job = job._replace(column_options={**job.column_options, "id_types": id_types})
            return _deal_files(client, job, files)
    for (earlier, expected), (file, schema) in pairwise(schemas):
        if schema != expected:
            raise ValueError(
                f"the files' types do not agree: {file} has {schema}, but {earlier} has {expected}"
            )
    return dealt


def _deal_file(job: _Job, task: tuple[int, Part]) -> _Dealt:
    """Write one file's rows as an Arrow table for each shard, one after another."""
    file_index, part = task
    with readable(part) as file:
        table, origins, left_out, _ = read_rows(file, **job.column_options)
    if table.is_empty():
        return _Dealt(np.zeros(job.n_shards, np.int64), {}, origins, left_out)
    user_ids, user_indices = IdIndex.encode(table["user"], "user")
    shard_of_user = _stable_hashes(user_ids) % np.uint64(job.n_shards)
    shard_of_row = shard_of_user.astype(np.min_scalar_type(job.n_shards))[user_indices]
    order, counts = shard_of_row.argsort(kind="stable"), np.bincount(shard_of_row)
    starts, sizes = indptr_of(counts), np.zeros(job.n_shards, np.int64)
    with publishing(job.scratch_file(file_index)) as temporary, open(temporary, "wb") as scratch:
        for shard in np.flatnonzero(counts):
            rows = table[order[starts[shard] : starts[shard + 1]]]
            # The oldest layout holds only these rows' text, and not all the file's.
            encoded = rows.write_ipc(None, compat_level=pl.CompatLevel.oldest())
            sizes[shard] = scratch.write(encoded.getbuffer())
    # The files' integers may differ in width.
    schema = {
        name: "integers" if dtype.is_integer() else str(dtype)
        for name, dtype in table.schema.items()
    }
    return _Dealt(sizes, schema, origins, left_out)


def _stable_hashes(ids: IdIndex) -> Array:
    """Hash ids in the same way in every process, which Python's `hash` does not do for text."""
    keys = ids.values if ids.type is int else [zlib.crc32(text.encode()) for text in ids.values]
    return np.array(keys).astype(np.uint64) * np.uint64(_FIBONACCI_MULTIPLIER) >> np.uint64(32)


def _build_shards(client: Any, job: _Job, sizes: Array) -> None:
    """Build the shards that have rows, and number them from 1 without gaps."""
    indptrs = np.array([indptr_of(file_sizes) for file_sizes in sizes])
    non_empty = np.flatnonzero(sizes.any(axis=0))
    tasks = [(number, indptrs[:, shard : shard + 2]) for number, shard in enumerate(non_empty, 1)]
    job = job._replace(n_shards=len(tasks))
    list(dask.distribute(client, _build_shard, job, tasks, "building"))


def _build_shard(job: _Job, task: tuple[int, Array]) -> None:
    """The task has the shard's number, and where its bytes start and stop in each scratch file."""
    number, spans = task
    parts = (
        pl.read_ipc(read_range(job.scratch_file(file_index), start, stop))
        for file_index, (start, stop) in enumerate(spans.tolist())
        if start < stop
    )
    ratings = to_ratings(pl.concat(parts, how="vertical_relaxed"), job.duplicates)
    container.write(shard_path(job.folder, number, job.n_shards), "ratings", *ratings.to_stored())
