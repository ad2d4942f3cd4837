"""Count of the pixels above an NDVI threshold, on 7,000 by 7,000 pixels.

Each side has its bands in memory, and each time includes all the arithmetic. Polars is timed on the
same ratio, in float32. It is also timed on the narrowest integers multiplied across by hand, which
is the rewriting that we do ourselves. DuckDB checks the count.
"""

from collections.abc import Iterator
from functools import partial

import duckdb
import polars as pl

import ptree
from benchmarks.harness import scenes
from benchmarks.harness.measure import Settings, best_times, require
from benchmarks.harness.report import Row, compare_times

# The positions of the red and the near-infrared band among each scene's files.
BANDS = {"landsat5-tm": {"red": 2, "nir": 3}, "landsat8-zion": {"red": 2, "nir": 3}}
WORKLOADS = tuple(BANDS)
TARGET = 2
SIDE = 7000
CONDITION = "(nir - red) / (nir + red) > 0.4"


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (found := scenes.find(workload)) is None:
        return
    images = {
        name: scenes.tiled(scenes.read(found[0][position]), SIDE, SIDE)
        for name, position in BANDS[workload].items()
    }
    scene = ptree.raster.Raster.from_array(images)
    arrays = {name: image.ravel() for name, image in images.items()}
    frame, bits = pl.DataFrame(arrays), 8 * arrays["red"].itemsize
    repeats = 3 * settings.repeats

    (ours, count), (by_ratio, _), (by_hand, exact_count) = best_times(
        repeats,
        lambda: scene.where(CONDITION).count(),
        *(partial(_by_polars, frame, mask) for mask in _polars_masks(bits)),
    )
    database = duckdb.connect(config={"threads": settings.threads})
    database.register("pixels", arrays)
    widened = "select nir::integer as nir, red::integer as red from pixels"
    query = f"select count(*) from ({widened}) where nir + red != 0 and {CONDITION}"
    require(count == exact_count == database.sql(query).fetchall()[0][0], "the count differs")
    work = f"count, NDVI > 0.4 ({count / SIDE**2:.1%} match)"
    label = f"{workload}, tiled ({bits} bits)"
    checked = "only our count, since the peer rounds its ratios to float32"
    yield compare_times(work, label, ours, "Polars", by_ratio, TARGET, checked=checked)
    yield compare_times(work, label, ours, "Polars, as 3 nir > 7 red,", by_hand)


def _polars_masks(bits: int) -> Iterator[pl.Expr]:
    nir, red = (pl.col(band).cast(pl.Float32) for band in ("nir", "red"))
    yield (nir - red) / (nir + red) > 0.4
    nir, red = (pl.col(band).cast(pl.Int16 if bits == 8 else pl.Int32) for band in ("nir", "red"))
    yield 3 * nir > 7 * red


def _by_polars(frame: pl.DataFrame, mask: pl.Expr) -> int:
    return frame.lazy().select(mask.sum()).collect(engine="streaming").item()
