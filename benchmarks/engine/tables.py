"""Each kind of question on each kind of column, beside Polars; float bands, beside a k-d tree."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.neighbors import KNeighborsClassifier

import ptree
from benchmarks.harness import scenes, workloads
from benchmarks.harness.measure import Settings, require, require_close, time_peer, time_short
from benchmarks.harness.report import Row, race
from ptree.mining import ClosedKNNClassifier

SIZES = {"1,000-rows": 1_000, "5M-rows": 5_000_000}
WORKLOADS = (*SIZES, "landsat8-zion")
SOME = list(range(0, 60_000, 60))
c = pl.col

# What we compute from a Table, and the same for Polars.
QUESTIONS = {
    "count, 16-bit range": (
        lambda t: t["wide"].between(99, 9999).count(),
        c("wide").is_between(99, 9999).sum(),
    ),
    "count, float above": (lambda t: (t["real"] > 0.3).count(), (c("real") > 0.3).sum()),
    "count, text equal": (lambda t: (t["kind"] == "k3").count(), (c("kind") == "k3").sum()),
    "count, isin 1,000": (lambda t: t["wide"].isin(SOME).count(), c("wide").is_in(SOME).sum()),
    "count, two columns": (
        lambda t: (t["wide"] > t["other"]).count(),
        (c("wide") > c("other")).sum(),
    ),
    "sum, decimals": (lambda t: t["price"].sum(), c("price").sum()),
    "sum, floats": (lambda t: t["real"].sum(), c("real").sum()),
    "variance, 16 bits": (lambda t: t["wide"].var(), c("wide").var(0)),
    "maximum, floats": (lambda t: t["real"].max(), c("real").max()),
    "median, floats": (lambda t: t["real"].median(), c("real").median()),
    "value counts, 10": (
        lambda t: t["kind"].value_counts()["count"].max(),
        c("kind").unique_counts().max(),
    ),
    "value counts, 60,000": (
        lambda t: t["wide"].value_counts()["count"].max(),
        c("wide").unique_counts().max(),
    ),
}
GROUPS = {"10 groups": "kind", "60,000 groups": "wide"}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload not in SIZES:
        yield from _float_bands(workload, settings)
        return
    size, rng, repeats = SIZES[workload], np.random.default_rng(0), settings.repeats
    frame = pl.DataFrame(
        {
            "kind": pl.Series([f"k{at}" for at in range(10)]).gather(rng.integers(0, 10, size)),
            "wide": rng.integers(0, 60_000, size, np.uint16),
            "other": rng.integers(0, 60_000, size, np.uint16),
            "price": rng.integers(0, 100_000, size) / 100,
            "real": rng.normal(size=size),
        }
    )
    table, label = ptree.Table(frame), workloads.label(workload)
    for name, (ask, expression) in QUESTIONS.items():
        ours, found = time_short(repeats, ask, table)
        theirs, expected = time_short(repeats, frame.select, expression)
        require_close(found, expected.item(), 1e-9 * (1 + abs(found)), name)
        yield race(name, label, ours, "Polars", theirs, 1)
    for name, key in GROUPS.items():
        for how in "mean", "median":
            ours, found = time_short(repeats, getattr(table.group_by(key), how), "price")
            theirs, expected = time_short(
                settings.repeats, frame.group_by(key).agg, getattr(c("price"), how)()
            )
            require_close(found["price"], expected.sort(key)["price"], 1e-6, name)
            yield race(f"{how}, {name}", label, ours, "Polars", theirs, 1)


def _float_bands(workload: str, settings: Settings) -> Iterator[Row]:
    """The bands as reflectances, whose values lie on no decimal grid."""
    if (found := scenes.find(workload)) is None:
        return
    pixels = np.stack([scenes.read(path).ravel() for path in found[0]], axis=1) / np.float32(65535)
    known = np.random.default_rng(0).permutation(pixels)[:30_000]
    classes = (known[:, -1] > 1.5 * known[:, -2]).astype(int)
    (ours, mine), (theirs, others) = (
        time_peer(1, lambda m=model: m.fit(known, classes).predict(pixels))
        for model in (
            ClosedKNNClassifier(threads=settings.threads),
            KNeighborsClassifier(algorithm="kd_tree", n_jobs=settings.threads),
        )
    )
    require(np.mean(mine == others) > 0.999, "more pixels differ than ties explain")
    yield race("classify float bands", workload, ours, "scikit-learn", theirs, 1)
