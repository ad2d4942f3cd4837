"""The peak memory of a fresh process that stores a log, fits `Recommender` and makes lists."""

from collections.abc import Iterator

from benchmarks.harness import logs
from benchmarks.harness.measure import Settings
from benchmarks.harness.report import Row, duration, verdict
from benchmarks.logs import fresh

MAX_GIGABYTES = {"gowalla": 1.5, "100M": 6, "1Mx1M": 12}
WORKLOADS = tuple(MAX_GIGABYTES)
MODELS = ("Recommender",)
LISTS = 10_000


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if not settings.runs("Recommender") or (log := logs.training_log(workload)) is None:
        return
    calls = fresh.first_calls("Recommender", log, settings.threads, LISTS)
    gigabytes, most = calls.peak_bytes / 1e9, MAX_GIGABYTES[workload]
    yield Row(
        f"Recommender: peak memory of a fit and {LISTS:,} lists",
        logs.label(workload),
        f"{gigabytes:.2f} GB (fit {duration(calls.fit_seconds)})",
        target=verdict(f"at most {most} GB", gigabytes <= most),
        checked="only that the lists are whole",
    )
