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
from benchmarks.harness.measure import Settings, require, time_peer
from benchmarks.harness.report import Row, race

WORKLOADS = tuple(scenes.FILES)
TARGET, SIDE = 2, 7000
FILTERS = {"middle half": (0.25, 0.75), "middle tenth": (0.45, 0.55)}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (found := scenes.find(workload)) is None:
        return
    small = dict(zip("abcd", map(scenes.read, found[0]), strict=False))
    images = {name: scenes.tiled(image, SIDE, SIDE) for name, image in small.items()}
    scene, arrays = (
        ptree.raster.Raster.from_array(images),
        {k: v.ravel() for k, v in images.items()},
    )
    frame, database = pl.DataFrame(arrays), duckdb.connect(config={"threads": settings.threads})
    database.register("arrays", arrays)
    database.execute("create table pixels as select * from arrays")
    label = f"{workload}, tiled ({8 * arrays['a'].itemsize} bits)"

    for name, shares in FILTERS.items():
        ranges = {band: np.quantile(small[band], shares).astype(int).tolist() for band in "abc"}

        def rows(column, between, ranges=ranges):
            return reduce(
                operator.and_, (between(column(band), *ends) for band, ends in ranges.items())
            )

        def by_trees(what):
            tree = rows(scene.__getitem__, ptree.Column.between)
            return tree.count() if what == "count" else getattr(scene["d"], what)(where=tree)

        def by_polars(what):
            mask = rows(pl.col, pl.Expr.is_between)
            query = (
                frame.lazy().select(mask.sum())
                if what == "count"
                else frame.lazy().filter(mask).select(getattr(pl.col("d"), what)())
            )
            return query.collect(engine="streaming").item()

        def by_numpy(what):
            mask = rows(
                arrays.__getitem__, lambda values, low, high: (values >= low) & (values <= high)
            )
            return (
                np.count_nonzero(mask) if what == "count" else getattr(np, what)(arrays["d"][mask])
            )

        def by_duckdb(what, ranges=ranges):
            where = " and ".join(
                f"{band} between {low} and {high}" for band, (low, high) in ranges.items()
            )
            return database.sql(f"select {what}(d) from pixels where {where}").fetchall()[0][0]

        for what in "count", "sum", "median":
            ours, answer = time_peer(3 * settings.repeats, by_trees, what)
            peers = {"Polars": by_polars, "NumPy": by_numpy, "DuckDB": by_duckdb}
            results = {
                peer: time_peer(
                    3 * settings.repeats if peer == "Polars" else settings.repeats, work, what
                )
                for peer, work in peers.items()
            }
            require(answer == results["NumPy"][1] == results["DuckDB"][1], f"the {what} differs")
            fastest = min(results, key=lambda peer: results[peer][0])
            share = by_trees("count") / SIDE**2
            yield race(
                f"{what}, {name} ({share:.1%} match)",
                label,
                ours,
                fastest,
                results[fastest][0],
                TARGET,
            )
