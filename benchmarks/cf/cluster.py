"""Sharded ratings on a local Dask cluster, beside one process, and how long the tasks take."""

from collections.abc import Iterator
from statistics import median

import polars as pl
from distributed import Client, LocalCluster, get_task_stream

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, require, timed
from benchmarks.harness.report import Row, duration

WORKLOADS = ("10M", "100M")
FILES = 20
WORKER_BYTES = 3 * 10**9
N = 100


def run(workload: str, settings: Settings) -> Iterator[Row]:
    data, label = workloads.load(workload), workloads.label(workload)
    frame = pl.DataFrame(dict(zip(("user", "item", "rating"), data, strict=True)))
    build, ratings = timed(cf.Ratings, *data)
    fit, expected = timed(lambda: cf.ItemKNN().fit(ratings).similar_items(n=N))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        workloads.scratch_file("parquet") as source,
        LocalCluster(n_workers=settings.threads, memory_limit=WORKER_BYTES, **options) as local,
        Client(local) as client,
    ):
        source.mkdir()
        for number, part in enumerate(frame.iter_slices(1 + len(frame) // FILES)):
            part.write_parquet(source / f"{number:02}.parquet")

        def step(name, work, single_process=None):
            with get_task_stream(client) as stream:
                seconds, result = timed(work)
            spans = [s["stop"] - s["start"] for task in stream.data for s in task["startstops"]]
            long = [span for span in spans if span > max(spans) / 4]
            tasks = f"{duration(seconds)}; {len(long)} long tasks of {duration(median(long))}"
            peer = "" if single_process is None else f"one process {duration(single_process)}"
            return Row(name, label, tasks, peer), result

        shards, out = source.with_name("shards"), source.with_name("deviations")
        row, store = step("shards", lambda: cf.shard_ratings(source, shards, client=client), build)
        yield row._replace(work=f"{len(store.paths)} shards from {FILES} Parquet files")
        row, found = step(f"{N} nearest", lambda: store.similar_items(n=N), fit)
        require(found.equals(expected), "the cluster found other neighbours")
        yield row
        row, _ = step("deviations", lambda: store.write_deviations(out))
        written = pl.scan_parquet(out)
        item = ratings.items[0].item()
        own = cf.SlopeOne(memory=0).fit(ratings).deviations(item)
        require(written.filter(item=item).collect().equals(own), "the deviations differ")
        size = sum(file.stat().st_size for file in out.iterdir())
        pairs = written.select(pl.len()).collect().item()
        yield row._replace(work=f"{pairs:,} deviations, {size / 1e9:.2f} GB")
