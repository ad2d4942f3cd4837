"""Count, sum and median of a band under a range filter on three others, on 7,000 by 7,000 pixels.

Each side has its data in memory, and each time includes the filter. A range runs between two
quantiles of its band. The peer is the fastest of Polars, NumPy and DuckDB for that query.

Counts and sums wait for memory more than they compute. So our time comes with the bytes that the
query must read, and with the speed at which the same threads read one large array.
"""

import operator
from collections.abc import Iterator
from functools import partial, reduce

import duckdb
import numpy as np
import polars as pl

import ptree
from benchmarks.harness import scenes
from benchmarks.harness.measure import Settings, best_time, best_times, require
from benchmarks.harness.report import Row, compare_times
from ptree.parallel.threads import run_all

WORKLOADS = tuple(scenes.FILES)
TARGET = 2
SIDE = 7000
FILTERS = {"middle half": (0.25, 0.75), "middle tenth": (0.45, 0.55)}
LEAF_BYTES = 64  # a cache line, which holds one bit of 512 rows

# Bands a, b and c are filtered, each to a range [low, high], and band d is aggregated.
Ranges = dict[str, list[int]]


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (found := scenes.find(workload)) is None:
        return
    small = dict(zip("abcd", map(scenes.read, found[0]), strict=False))
    images = {name: scenes.tiled(image, SIDE, SIDE) for name, image in small.items()}
    scene = ptree.raster.Raster.from_array(images)
    arrays = {name: image.ravel() for name, image in images.items()}
    frame = pl.DataFrame(arrays)
    database = duckdb.connect(config={"threads": settings.threads})
    database.register("arrays", arrays)
    database.execute("create table pixels as select * from arrays")
    label = f"{workload}, tiled ({8 * arrays['a'].itemsize} bits)"
    memory_speed = _memory_speed(settings)

    for name, shares in FILTERS.items():
        ranges = {band: np.quantile(small[band], shares).astype(int).tolist() for band in "abc"}
        share = _by_trees(scene, ranges, "count") / SIDE**2
        needed = _bytes_needed(scene, ranges)
        for aggregate in "count", "sum", "median":
            sides = {
                "ours": partial(_by_trees, scene, ranges, aggregate),
                "Polars": partial(_by_polars, frame, ranges, aggregate),
                "NumPy": partial(_by_numpy, arrays, ranges, aggregate),
                "DuckDB": partial(_by_duckdb, database, ranges, aggregate),
            }
            times, answers = zip(*best_times(2 * settings.repeats, *sides.values()), strict=True)
            require(len(set(answers)) == 1, f"the {aggregate} differs")
            theirs, fastest = min(zip(times[1:], list(sides)[1:], strict=True))
            work = f"{aggregate}, {name} ({share:.1%} match)"
            row = compare_times(work, label, times[0], fastest, theirs, TARGET)
            if size := needed.get(aggregate):
                speeds = (
                    f"{size / times[0] / 1e9:.0f} of the memory's {memory_speed / 1e9:.0f} GB/s"
                )
                row = row._replace(ours=f"{row.ours} for {size / 1e6:.0f} MB, {speeds}")
            yield row


def _memory_speed(settings: Settings) -> float:
    """The bytes a second at which the threads read an array that is far larger than the caches."""
    words = np.ones(1 << 26, np.uint64)
    parts = np.array_split(words, settings.threads)
    return words.nbytes / best_time(3 * settings.repeats, run_all, np.max, parts)[0]


def _bytes_needed(scene: ptree.raster.Raster, ranges: Ranges) -> dict[str, int]:
    """The fewest bytes that a count and a sum can read, if they take the bands in this order.

    A leaf of a slice must be read if it has both zeros and ones, and a row that the higher bits
    have left undecided. The kernels read more, since they decide only every few slices.
    """
    kept, size = _leaves(scene.valid), 0
    for band, (low, high) in ranges.items():
        at_low, at_high = kept, kept
        for bit, tree in reversed(list(enumerate(scene[band].slices))):
            ones = _leaves(tree)
            size += _mixed_bytes(ones, at_low | at_high)
            if low >> bit & 1:
                kept = kept & ~(at_low & ~ones)
            if not high >> bit & 1:
                kept = kept & ~(at_high & ones)
            at_low = at_low & (ones if low >> bit & 1 else ~ones)
            at_high = at_high & (ones if high >> bit & 1 else ~ones)
    require(np.bitwise_count(kept).sum() == _by_trees(scene, ranges, "count"), "other rows match")
    summed = sum(_mixed_bytes(_leaves(tree), kept) for tree in scene["d"].slices)
    return {"count": size, "sum": size + summed}


def _leaves(tree: ptree.PTree) -> np.ndarray:
    """A tree's bits, with a row of words for each leaf."""
    bits = np.packbits(tree.to_bools())
    return np.pad(bits, (0, -len(bits) % LEAF_BYTES)).view(np.uint64).reshape(-1, LEAF_BYTES // 8)


def _mixed_bytes(ones: np.ndarray, rows: np.ndarray) -> int:
    is_needed = ones.any(axis=1) & (~ones).any(axis=1) & rows.any(axis=1)
    return LEAF_BYTES * int(is_needed.sum())


def _by_trees(scene: ptree.raster.Raster, ranges: Ranges, aggregate: str) -> float:
    rows = reduce(operator.and_, (scene[band].between(*ends) for band, ends in ranges.items()))
    return rows.count() if aggregate == "count" else getattr(scene["d"], aggregate)(where=rows)


def _by_polars(frame: pl.DataFrame, ranges: Ranges, aggregate: str) -> float:
    mask = reduce(operator.and_, (pl.col(band).is_between(*ends) for band, ends in ranges.items()))
    if aggregate == "count":
        query = frame.lazy().select(mask.sum())
    else:
        query = frame.lazy().filter(mask).select(getattr(pl.col("d"), aggregate)())
    return query.collect(engine="streaming").item()


def _by_numpy(arrays: dict[str, np.ndarray], ranges: Ranges, aggregate: str) -> float:
    masks = ((arrays[band] >= low) & (arrays[band] <= high) for band, (low, high) in ranges.items())
    mask = reduce(operator.and_, masks)
    if aggregate == "count":
        return np.count_nonzero(mask)
    return getattr(np, aggregate)(arrays["d"][mask])


def _by_duckdb(database: duckdb.DuckDBPyConnection, ranges: Ranges, aggregate: str) -> float:
    where = " and ".join(f"{band} between {low} and {high}" for band, (low, high) in ranges.items())
    return database.sql(f"select {aggregate}(d) from pixels where {where}").fetchall()[0][0]
