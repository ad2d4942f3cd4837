"""Count, sum and median of a band under a range filter on three others, on 7,000 by 7,000 pixels.

Each side has its data in memory, and each time includes the filter. A range runs between two
quantiles of its band. The peer is the fastest of Polars, NumPy and DuckDB for that query.
"""

import operator
from collections.abc import Iterator
from functools import reduce

import duckdb
import numpy as np
import polars as pl

import ptree
from benchmarks.harness import scenes
from benchmarks.harness.measure import Settings, best_time, require
from benchmarks.harness.report import Row, compare_times

WORKLOADS = tuple(scenes.FILES)
TARGET = 2
SIDE = 7000
FILTERS = {"middle half": (0.25, 0.75), "middle tenth": (0.45, 0.55)}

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
    few, many = settings.repeats, 3 * settings.repeats

    for name, shares in FILTERS.items():
        ranges = {band: np.quantile(small[band], shares).astype(int).tolist() for band in "abc"}
        share = _by_trees(scene, ranges, "count") / SIDE**2
        for aggregate in "count", "sum", "median":
            ours, answer = best_time(many, _by_trees, scene, ranges, aggregate)
            times = {}
            times["Polars"], _ = best_time(many, _by_polars, frame, ranges, aggregate)
            times["NumPy"], by_numpy = best_time(few, _by_numpy, arrays, ranges, aggregate)
            times["DuckDB"], by_duckdb = best_time(few, _by_duckdb, database, ranges, aggregate)
            require(answer == by_numpy == by_duckdb, f"the {aggregate} differs")
            fastest = min(times, key=times.__getitem__)
            work = f"{aggregate}, {name} ({share:.1%} match)"
            yield compare_times(work, label, ours, fastest, times[fastest], TARGET)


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
