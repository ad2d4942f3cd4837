"""Top-10 requests to `ptree-cf serve`, beside the same framework around implicit's ALS.

Each server is one worker on one CPU, and the client has another. They take turns, and are asked
about the same users in a random order. Neither keeps any answer.
"""

import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.harness import http_load, logs
from benchmarks.harness.measure import Settings, require
from benchmarks.harness.report import Row, compare_times, duration, rate_of, verdict
from benchmarks.logs import ours, peers
from benchmarks.logs.fresh import N

WORKLOADS = ("gowalla", "online-retail", "completejourney")
MODELS = ("Recommender",)
PEER = "Starlette and implicit ALS"
TARGET = 2
P99_TARGET = 0.010
ROUND_SECONDS = 2
LATENCY_SECONDS = 5
CHECKED_USERS = 200
CHECKED = "only that each server gives its own library's lists, and that no request fails"


class Server(NamedTuple):
    process: psutil.Process
    port: int

    def items(self, path: str) -> list[int]:
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", path)
        answer = json.load(connection.getresponse())
        connection.close()
        return [each["item"] for each in answer["items"]]

    def flat_out(self, paths: list[str]) -> tuple[float, float]:
        """The requests a second, and the server's CPU time for each."""
        start, cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        count = len(http_load.latencies(self.port, paths, ROUND_SECONDS))
        seconds, cpu = time.perf_counter() - start, sum(self.process.cpu_times()[:2]) - cpu
        return count / seconds, cpu / count


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if not settings.runs("Recommender") or (log := logs.training_log(workload)) is None:
        return
    seen = peers.weighted(log.counts())
    model = ours.make("Recommender", settings.threads).fit(ours.ratings_of(log))
    peer = peers.fit_als(seen, settings.threads)
    peer.num_threads = 1
    users = np.random.default_rng(0).permutation(seen.shape[0]).tolist()
    paths = [f"/recommend?user={user}&n={N}" for user in users]

    with tempfile.TemporaryDirectory() as folder, _on_one_cpu() as server_cpu:
        model.save(our_file := Path(folder, "model.ptree"))
        (their_file := Path(folder, "als.pickle")).write_bytes(pickle.dumps((peer, seen)))
        with (
            _started(server_cpu, "ptree_cf", "serve", our_file, "--port", "0") as our,
            _started(server_cpu, "benchmarks.logs.als_server", their_file) as their,
        ):
            for user, path in zip(users[:CHECKED_USERS], paths, strict=False):
                expected = model.recommend(user, N)["item"].to_list()
                require(our.items(path) == expected, "a served list is not the library's")
                expected = peer.recommend(user, seen[user], N)[0].tolist()
                require(set(their.items(path)) == set(expected), "a served list is not implicit's")
            rounds = np.array(
                [[each.flat_out(paths) for each in (our, their)] for _ in range(settings.repeats)]
            )
            rate, their_rate = rounds[..., 0].max(axis=0)
            cpu, their_cpu = rounds[..., 1].min(axis=0)
            waits = http_load.latencies(our.port, paths, LATENCY_SECONDS, rate / 2)

    compare = partial(compare_times, workload=workload, peer=PEER, checked=CHECKED)
    work = "serve: top-10 requests"
    yield compare(work, ours=1 / rate, theirs=1 / their_rate, target=TARGET, show=rate_of(1))
    yield compare("serve: CPU time of a request", ours=cpu, theirs=their_cpu)
    p99 = float(np.quantile(waits, 0.99))
    met = verdict(duration(P99_TARGET), p99 < P99_TARGET)
    yield Row(
        "serve: p99 at half its highest load", workload, duration(p99), target=met, checked=CHECKED
    )


@contextmanager
def _on_one_cpu() -> Iterator[int]:
    """Keep this process to one of its CPUs, and give another for the servers if there is one."""
    this = psutil.Process()
    cpus = this.cpu_affinity()
    this.cpu_affinity(cpus[:1])
    try:
        yield cpus[-1]
    finally:
        this.cpu_affinity(cpus)


@contextmanager
def _started(cpu: int, module: str, *arguments: object) -> Iterator[Server]:
    command = ["taskset", "--cpu-list", cpu, sys.executable, "-m", module, *arguments]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    environment.pop("PTREE_CF_TOKEN", None)
    with subprocess.Popen(
        list(map(str, command)), env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            lines = (re.search(r"Ready at .*:(\d+)", line) for line in process.stderr)
            ready = next(filter(None, lines), None)
            require(ready, f"{module} did not start")
            yield Server(psutil.Process(process.pid), int(ready[1]))
        finally:
            process.terminate()
