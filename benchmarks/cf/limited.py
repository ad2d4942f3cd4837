"""Fitting and 100,000 predictions in a process whose address space is limited to 2 GB.

Each model runs once with the limit, and once without.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, require, require_close
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, duration

WORKLOADS = ("long-tail",)
MODELS = ("ItemKNN", "UserKNN", "SlopeOne")
LIMIT_BYTES = 2 * 10**9
PAIRS = 100_000
FORMULAS = {"ItemKNN": Reference.item_knn, "SlopeOne": Reference.slope_one}
TOLERANCE = 0.01  # an offset half-way between two units may round either way


def run(workload: str, settings: Settings) -> Iterator[Row]:
    data = workloads.load(workload)
    reference = Reference(workloads.rows(data, slice(PAIRS, None)))
    checked = reference.rows_to_check(workloads.rows(data, slice(PAIRS)))
    for name in filter(settings.runs, MODELS):
        with workloads.scratch_file("answers.npy") as path:
            seconds, found = _in_child(workload, name, LIMIT_BYTES, settings.threads, path)
            unlimited, expected = _in_child(workload, name, 0, settings.threads, path)
        require(np.array_equal(found, expected), f"{name}: the limit changed an answer")
        if name in FORMULAS:
            exact = FORMULAS[name](reference, data.users[checked], data.items[checked])
            require_close(found[checked], exact, TOLERANCE, f"{name}'s predictions")
        yield Row(
            f"{name}: fit, predict {PAIRS:,} pairs, in 2 GB",
            workloads.label(workload),
            duration(seconds),
            f"own, with no limit {duration(unlimited)}",
            checked="" if name in FORMULAS else "only that the limit changes no answer",
        )


def _in_child(
    workload: str, name: str, limit: int, threads: int, path: Path
) -> tuple[float, np.ndarray]:
    """The seconds and the predictions of a new process. A ``limit`` of 0 means none."""

    def limit_memory() -> None:
        if limit:
            resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    command = [sys.executable, "-m", __name__, workload, name, str(threads), str(path)]
    return float(subprocess.check_output(command, preexec_fn=limit_memory)), np.load(path)


def _child(workload: str, name: str, threads: str, path: str) -> None:
    data = workloads.load(workload)
    ratings = cf.Ratings(*workloads.rows(data, slice(PAIRS, None)))
    start = time.perf_counter()
    model = getattr(cf, name)(threads=int(threads)).fit(ratings)
    predicted = model.predict(data.users[:PAIRS], data.items[:PAIRS])
    print(time.perf_counter() - start)
    np.save(path, predicted)


if __name__ == "__main__":
    _child(*sys.argv[1:])
