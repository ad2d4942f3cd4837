"""Queries on each kind of column beside Polars, and k-NN on float bands beside a k-d tree.

Polars holds the text dictionary-encoded, as we do, and gets the quicker of its two engines.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl
from sklearn.neighbors import KNeighborsClassifier

import ptree
from benchmarks.harness import scenes, workloads
from benchmarks.harness.measure import (
    Settings,
    best_times,
    best_times_per_call,
    require,
    require_close,
)
from benchmarks.harness.report import Row, compare_times
from ptree.mining import ClosedKNNClassifier

SIZES = {"1,000-rows": 1_000, "5M-rows": 5_000_000}
WORKLOADS = (*SIZES, "landsat8-zion")
ISIN_VALUES = list(range(0, 60_000, 60))

# Each query as a function of a Table, and as a Polars expression.
QUERIES = {
    "count, 16-bit range": (
        lambda t: t["wide"].between(99, 9999).count(),
        pl.col("wide").is_between(99, 9999).sum(),
    ),
    "count, float above": (lambda t: (t["real"] > 0.3).count(), (pl.col("real") > 0.3).sum()),
    "count, text equal": (lambda t: (t["kind"] == "k3").count(), (pl.col("kind") == "k3").sum()),
    "count, isin 1,000": (
        lambda t: t["wide"].isin(ISIN_VALUES).count(),
        pl.col("wide").is_in(ISIN_VALUES).sum(),
    ),
    "count, two columns": (
        lambda t: (t["wide"] > t["other"]).count(),
        (pl.col("wide") > pl.col("other")).sum(),
    ),
    "sum, decimals": (lambda t: t["price"].sum(), pl.col("price").sum()),
    "sum, floats": (lambda t: t["real"].sum(), pl.col("real").sum()),
    "variance, 16 bits": (lambda t: t["wide"].var(), pl.col("wide").var(0)),
    "maximum, floats": (lambda t: t["real"].max(), pl.col("real").max()),
    "median, floats": (lambda t: t["real"].median(), pl.col("real").median()),
    "value counts, 10": (
        lambda t: t["kind"].value_counts()["count"].max(),
        pl.col("kind").unique_counts().max(),
    ),
    "value counts, 60,000": (
        lambda t: t["wide"].value_counts()["count"].max(),
        pl.col("wide").unique_counts().max(),
    ),
}
GROUPS = {"10 groups": "kind", "60,000 groups": "wide"}
# Each is `price` with another column. Ours is computed only when its slices are first read.
STORED = {
    "store a product of decimals": ("price * other", operator.mul, "other"),
    "store a product with floats": ("price * real", operator.mul, "real"),
    "store a quotient": ("price / other", operator.truediv, "other"),
}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload not in SIZES:
        yield from _float_bands(workload, settings)
        return
    size, repeats = SIZES[workload], settings.repeats
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "kind": pl.Series([f"k{kind}" for kind in range(10)]).gather(rng.integers(0, 10, size)),
            "wide": rng.integers(0, 60_000, size, np.uint16),
            "other": rng.integers(1, 60_000, size, np.uint16),
            "price": rng.integers(0, 100_000, size) / 100,
            "real": rng.normal(size=size),
        }
    )
    table, label = ptree.Table(frame), workloads.label(workload)
    rows = frame.cast({"kind": pl.Enum(frame["kind"].unique().sort())}).lazy()

    def race(ask: Callable, query: pl.LazyFrame) -> tuple[float, object, float, pl.DataFrame]:
        engines = (partial(query.collect, engine=each) for each in ("in-memory", "streaming"))
        ours, *theirs = best_times_per_call(repeats, ask, *engines)
        return *ours, *min(theirs, key=operator.itemgetter(0))

    for name, (ask, expression) in QUERIES.items():
        ours, found, theirs, expected = race(partial(ask, table), rows.select(expression))
        require_close(found, expected.item(), 1e-9 * (1 + abs(found)), name)
        checked = "only the largest count" if name.startswith("value counts") else ""
        yield compare_times(name, label, ours, "Polars", theirs, checked=checked)
    for name, key in GROUPS.items():
        for how in "mean", "median":
            query = rows.group_by(key).agg(getattr(pl.col("price"), how)())
            ours, found, theirs, expected = race(partial(_grouped, table, key, how), query)
            require_close(found["price"], expected.sort(key)["price"], 1e-6, name)
            yield compare_times(f"{how}, {name}", label, ours, "Polars", theirs)
    for name, (text, operation, other) in STORED.items():
        query = rows.with_columns(new=operation(pl.col("price"), pl.col(other)))
        ours, found, theirs, expected = race(partial(_stored, table, text), query)
        require_close(found.to_numpy(), expected["new"], 1e-6, name)
        yield compare_times(name, label, ours, "Polars", theirs)


def _grouped(table: ptree.Table, key: str, how: str) -> pl.DataFrame:
    return getattr(table.group_by(key), how)("price")


def _stored(table: ptree.Table, text: str) -> ptree.Column:
    column = table.with_columns(new=text)["new"]
    require(column.slices, "nothing was stored")
    return column


def _float_bands(workload: str, settings: Settings) -> Iterator[Row]:
    """Classify the bands as reflectances: floats that cannot be stored as fixed-point decimals."""
    if (scene := scenes.find(workload)) is None:
        return
    pixels = np.stack([scenes.read(path).ravel() for path in scene[0]], axis=1) / np.float32(65535)
    known = np.random.default_rng(0).permutation(pixels)[:30_000]
    classes = (known[:, -1] > 1.5 * known[:, -2]).astype(int)
    model = ClosedKNNClassifier(threads=settings.threads)
    peer = KNeighborsClassifier(algorithm="kd_tree", n_jobs=settings.threads)
    (ours, found), (theirs, expected) = best_times(
        settings.repeats,
        lambda: model.fit(known, classes).predict(pixels),
        lambda: peer.fit(known, classes).predict(pixels),
    )
    require(np.mean(found == expected) > 0.999, "more pixels differ than ties explain")
    checked = "only that the two maps agree on 99.9% of the pixels"
    yield compare_times(
        "classify float bands", workload, ours, "scikit-learn", theirs, checked=checked
    )
