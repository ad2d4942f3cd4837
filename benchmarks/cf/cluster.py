"""From Parquet files to everyone's lists on a local Dask cluster, beside one process.

There is a worker for each thread of the one process. Each side starts from its own saved files,
and opening them is timed. Starting the workers is not.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from distributed import Client, LocalCluster

import ptree_cf as cf
from benchmarks.harness import logs, workloads
from benchmarks.harness.measure import Settings, best_times, require, require_close, timed
from benchmarks.harness.report import Row, duration, verdict

WORKLOADS = ("gowalla", "10M", "100M")
FILES = 20
WORKER_BYTES = 3 * 10**9
N = 100
MOST_TIMES_FOR_NEAREST = 2.5
# SparseEASE's float32 sums depend on the order of the users, and a near tie can fall either way.
LEAST_SHARE_ALIKE = 0.999


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload in workloads.GENERATORS:
        columns, label = tuple(workloads.load(workload)), workloads.label(workload)
    elif (log := logs.training_log(workload)) is not None:
        columns, label = (log.users, log.items), logs.label(workload)
    else:
        return
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        workloads.scratch_file("parquet") as source,
        LocalCluster(n_workers=settings.threads, memory_limit=WORKER_BYTES, **options) as local,
        Client(local) as client,
    ):
        _write_parquet(columns, source)
        del columns
        client.run(_import_libraries)
        steps = _Steps(source, client, label, settings)
        yield steps.shard()
        yield steps.nearest(has_target=workload == "100M")
        yield from steps.fit_and_list(cf.ItemKNN(memory=0, threads=settings.threads))
        if workload != "100M":  # These would take minutes there.
            yield from steps.fit_and_list(cf.SparseEASE(threads=settings.threads))
        if workload == "10M":
            yield steps.deviations()


def _write_parquet(columns: tuple, folder: Path) -> None:
    frame = pl.DataFrame(dict(zip(("user", "item", "rating"), columns, strict=False)))
    folder.mkdir()
    for number, part in enumerate(frame.iter_slices(1 + len(frame) // FILES)):
        part.write_parquet(folder / f"{number:02}.parquet")


def _import_libraries() -> None:
    _ = cf.ShardedRatings


class _Steps:
    """Each step is checked against one process, which the other benchmarks check independently."""

    def __init__(self, source: Path, client: Client, label: str, settings: Settings) -> None:
        self.source, self.client, self.label, self.settings = source, client, label, settings
        self.shards, self.store = source.with_name("shards"), source.with_name("ratings")

    def open(self) -> cf.ShardedRatings:
        return cf.ShardedRatings(self.shards, self.client)

    def row(self, work: str, cluster: float, alone: float, checked: str, target: str = "") -> Row:
        peer, ratio = f"one process {duration(alone)}", f"{cluster / alone:.2f} times as long"
        return Row(work, self.label, duration(cluster), peer, ratio, target, checked)

    def shard(self) -> Row:
        (ours, sharded), (alone, _) = best_times(
            1,
            partial(cf.shard_ratings, self.source, self.shards, client=self.client),
            lambda: cf.read_ratings(self.source).save(self.store),
        )
        ratings = cf.load(self.store)
        require(np.array_equal(sharded.columns.counts, ratings.columns.counts), "other counts")
        work = f"{len(sharded.paths)} shards from {FILES} Parquet files"
        return self.row(work, ours, alone, "each item's count, against one process")

    def nearest(self, has_target: bool) -> Row:
        def in_one_process(**options: int) -> pl.DataFrame:
            model = cf.ItemKNN(threads=self.settings.threads, **options)
            return model.fit(cf.load(self.store)).similar_items(n=N)

        # Shards keep no table of all pairs, so one process may leave it out too if that is faster.
        (ours, found), *others = best_times(
            self.settings.repeats,
            lambda: self.open().similar_items(n=N),
            in_one_process,
            partial(in_one_process, memory=0),
        )
        require(all(found.equals(expected) for _, expected in others), "other neighbours")
        alone = min(seconds for seconds, _ in others)
        is_met = ours <= MOST_TIMES_FOR_NEAREST * alone
        target = verdict(f"at most {MOST_TIMES_FOR_NEAREST} times", is_met) if has_target else ""
        return self.row(f"{N} nearest", ours, alone, "every bit, against one process", target)

    def fit_and_list(self, unfitted: cf.Model) -> Iterator[Row]:
        name, is_exact = type(unfitted).__name__, isinstance(unfitted, cf.ItemKNN)

        def fit_in_one_process() -> cf.Model:
            model = unfitted.with_options().fit(cf.load(self.store))
            if is_exact:  # With no table, it finds both kinds of neighbours on first use.
                model.similar_items(n=N)
                model.to_stored()
            return model

        (ours, model), (alone, local) = best_times(
            1, lambda: self.open().fit(unfitted), fit_in_one_process
        )
        yield self.row(f"fit {name}", ours, alone, "by the lists below")

        out = self.source.with_name(name)
        (ours, _), (alone, _) = best_times(
            1,
            lambda: self.open().write_recommendations(model, out),
            lambda: local.recommend().write_parquet(out.with_suffix(".parquet")),
        )
        found = pl.read_parquet(out).sort("user", "rank")
        expected = pl.read_parquet(out.with_suffix(".parquet"))
        if is_exact:
            require(found.equals(expected), f"{name} made other lists")
            checked = "every bit, against one process"
        else:
            require(found["user"].equals(expected["user"]), f"{name} made lists of other lengths")
            alike = (found["item"] == expected["item"]).mean()
            require(alike >= LEAST_SHARE_ALIKE, f"only {alike:.3%} of {name}'s items are alike")
            require_close(found["score"], expected["score"], expected["score"].max() / 100, name)
            checked = f"{alike:.3%} of the places have one process's item"
        yield self.row(f"{name}'s top 10 for everyone, as Parquet", ours, alone, checked)

    def deviations(self) -> Row:
        out = self.source.with_name("deviations")
        seconds, _ = timed(lambda: self.open().write_deviations(out))
        ratings, written = cf.load(self.store), pl.scan_parquet(out)
        item = ratings.items[0].item()
        own = cf.SlopeOne(memory=0).fit(ratings).deviations(item)
        found = written.filter(item=item).collect().sort("other")
        require(found.equals(own), "the deviations differ")
        size = sum(file.stat().st_size for file in out.iterdir())
        work = f"{written.select(pl.len()).collect().item():,} deviations, {size / 1e9:.2f} GB"
        return Row(work, self.label, duration(seconds), checked="one item's, against one process")
