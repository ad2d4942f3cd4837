"""Timing the sides of a comparison alike, and checking their answers."""

import gc
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil
from numpy.typing import ArrayLike

T = TypeVar("T")

RUN_ONCE_SECONDS = 5
# For work that fills much new memory, whose page faults vary widely on a virtual machine.
LONG_PATIENCE = 90
BATCH_SECONDS = 0.02
PAUSE_SECONDS, MAX_PAUSES = 0.005, 40


class Settings(NamedTuple):
    threads: int
    repeats: int
    models: tuple[str, ...] = ()  # none means all

    def runs(self, model: str) -> bool:
        return not self.models or model in self.models


class WrongAnswer(Exception):
    """Our answer or a peer's disagrees with the independent computation."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongAnswer(problem)


def require_close(found: ArrayLike, expected: ArrayLike, tolerance: float, what: str) -> None:
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    require(found.shape == expected.shape, f"{what}: shape {found.shape}, not {expected.shape}")
    error = np.abs(found - expected).max(initial=0)
    require(error <= tolerance, f"{what}: off by {error:.3g}")


def timed(work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """The seconds that one call takes, and its result."""
    gc.collect()
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


class Afresh(NamedTuple):
    """Work on an input that is prepared anew, untimed, for each run, so that no run finds what an
    earlier one has cached."""

    prepare: Callable[[], Any]
    work: Callable[[Any], Any]


class OnOneCpu(NamedTuple):
    """A side that is kept to one CPU. Our calls then take one thread by default."""

    side: "Side"


Side = Callable[[], Any] | Afresh | OnOneCpu
Timed = tuple[float, Any]  # seconds, and the answer


def best_times(repeats: int, *sides: Side, patience: float = RUN_ONCE_SECONDS) -> list[Timed]:
    """Each side's best time, and its last answer. This is the rule for every comparison.

    The sides take turns, so that a slow spell of the machine falls on all of them, and each runs
    ``repeats`` times. If any side takes over ``patience`` seconds, every side runs only once.
    """
    results = [_run(side) for side in sides]
    if max(seconds for seconds, _ in results) < patience:
        for _, (index, side) in product(range(repeats - 1), enumerate(sides)):
            best = results[index][0]
            results[index] = best, None  # An answer can take gigabytes.
            results[index] = _at_most(best, *_run(side))
    return results


def best_times_per_call(repeats: int, *calls: Callable[[], Any]) -> list[Timed]:
    """Like ``best_times`` for very quick work: each run is the mean of about 20 ms of calls."""
    counts = [_calls_in_a_batch(call) for call in calls]
    batches = (partial(_last_of, call, n) for call, n in zip(calls, counts, strict=True))
    results = best_times(repeats, *batches)
    return [(seconds / n, answer) for (seconds, answer), n in zip(results, counts, strict=True)]


def best_time(repeats: int, work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """The best time of work that is compared with nothing."""
    return best_times(repeats, partial(work, *arguments))[0]


def best_time_per_call(repeats: int, work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """The best time of very quick work that is compared with nothing."""
    return best_times_per_call(repeats, partial(work, *arguments))[0]


@contextmanager
def on_one_cpu() -> Iterator[None]:
    """Keep all the process's threads to one CPU, since Polars' and BLAS's outlive any call."""
    cpus = os.sched_getaffinity(0)
    _keep_threads_to({min(cpus)})
    try:
        yield
    finally:
        _keep_threads_to(cpus)


def _keep_threads_to(cpus: set[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):  # It has just ended.
            os.sched_setaffinity(thread.id, cpus)


def _run(side: Side) -> Timed:
    if isinstance(side, OnOneCpu):
        with on_one_cpu():
            return _run(side.side)
    work = partial(side.work, side.prepare()) if isinstance(side, Afresh) else side
    _wait_until_idle()
    return timed(work)


def _wait_until_idle() -> None:
    """OpenMP's and BLAS's threads spin for a while after a call, which would slow the next side."""
    for _ in range(MAX_PAUSES):
        before = time.process_time()
        time.sleep(PAUSE_SECONDS)
        if time.process_time() - before < PAUSE_SECONDS / 4:
            return


def _at_most(best: float, seconds: float, answer: Any) -> Timed:
    return min(best, seconds), answer


def _calls_in_a_batch(call: Callable[[], Any]) -> int:
    seconds, _ = timed(call)
    if seconds < 10 * BATCH_SECONDS:  # A first call can be far slower than the rest.
        seconds, _ = timed(call)
    return max(1, int(BATCH_SECONDS / seconds))


def _last_of(call: Callable[[], T], count: int) -> T:
    return deque((call() for _ in range(count)), maxlen=1)[0]


def rmse(predicted: ArrayLike, actual: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.subtract(predicted, actual, dtype=np.float64) ** 2)))
