"""The Markdown table, printed a row at a time because a full run is long."""

import platform
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import ptree
from benchmarks.harness.measure import RUN_ONCE_SECONDS, Settings

LIBRARIES = (
    "ptree-cf",
    "numpy",
    "scipy",
    "polars",
    "similaripy",
    "scikit-surprise",
    "cornac",
    "myfm",
    "implicit",
    "sparse-dot-topn",
    "irspack",
    "duckdb",
    "scikit-learn",
    "pyfim",
    "pyroaring",
    "bitarray",
)


class Row(NamedTuple):
    """A line of the report: what was done, on which input, our result and the peer's.

    ``checked`` says what was checked, if that is less than both sides' answers against an
    independent computation.
    """

    work: str
    workload: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    checked: str = ""


def heading(settings: Settings) -> str:
    libraries = ", ".join(f"{name} {_version(name)}" for name in LIBRARIES)
    notes = [
        f"CPU: {_cpu()}; kernels: {ptree.isa()}; threads: {settings.threads}; "
        f"repeats: {settings.repeats}",
        f"Python {platform.python_version()}, {libraries}",
        "A ratio of times is the peer's over ours. The sides take turns, and each time is the best "
        f"of the repeats. If a side takes over {RUN_ONCE_SECONDS} s, every side runs once, except "
        "in neighbors and build.",
        "Both sides' answers are checked against an independent computation, unless the last "
        "column says otherwise.",
    ]
    columns = Row(*Row._fields)
    rule = Row(*["---"] * len(columns))
    return "\n".join([*(f"- {note}" for note in notes), "", line(columns), line(rule)])


def line(row: Row) -> str:
    return "| " + " | ".join(row) + " |"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{_figure(seconds / size)} {unit}"
    return f"{_figure(seconds * 1e6)} µs"


def times(ratio: float) -> str:
    return f"{_figure(ratio)}x"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def speed_target(ratio: float, target: float) -> str:
    return verdict(f"{target:.3g}x", ratio >= target)


def compare_times(
    work: str,
    workload: str,
    ours: float,
    peer: str,
    theirs: float,
    target: float | None = None,
    *,
    one_thread: float | None = None,
    checked: str = "",
    show: Callable[[float], str] = duration,
) -> Row:
    """A row that compares two times in seconds.

    If the peer's call has no threads, pass our time on ``one_thread`` too. The ratio that counts is
    then that one.
    """
    ratio = theirs / (one_thread or ours)
    cells = show(ours), f"{peer} {show(theirs)}", times(ratio)
    if one_thread:
        cells = (
            f"{show(one_thread)} on one thread; {show(ours)} on all",
            f"{peer}, which has no threads, {show(theirs)}",
            f"{times(ratio)}; {times(theirs / ours)} on all",
        )
    goal = "" if target is None else speed_target(ratio, target)
    return Row(work, workload, *cells, goal, checked)


def rate_of(count: float) -> Callable[[float], str]:
    """A ``show`` for ``compare_times``, for work that gives ``count`` answers."""
    return lambda seconds: f"{count / seconds:,.0f} a second"


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "(not installed)"


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    for entry in info.read_text().splitlines() if info.exists() else []:
        if entry.startswith("model name"):
            return entry.partition(":")[2].strip()
    return platform.processor() or platform.machine()
