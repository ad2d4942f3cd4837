"""Timing a call, and checking its answer before the time is reported."""

import gc
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

T = TypeVar("T")

RUN_ONCE_SECONDS = 10
BATCH_SECONDS = 0.02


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


Side = Callable[[], Any] | Afresh


def best_times(repeats: int, *sides: Side) -> list[tuple[float, Any]]:
    """Each side's best time, and its last answer. This is the rule for every comparison.

    The sides take turns, so that a slow spell of the machine falls on all of them, and each runs
    ``repeats`` times. If any side is too slow to repeat, then every side runs only once.
    """
    best = [_run(side) for side in sides]
    if max(seconds for seconds, _ in best) < RUN_ONCE_SECONDS:
        for _ in range(repeats - 1):
            for index, side in enumerate(sides):
                seconds, answer = _run(side)
                best[index] = min(seconds, best[index][0]), answer
    return best


def _run(side: Side) -> tuple[float, Any]:
    return timed(side.work, side.prepare()) if isinstance(side, Afresh) else timed(side)


def best_time(repeats: int, work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """The best time of ``repeats`` runs. Work so slow that noise hardly matters runs only once."""
    best, result = timed(work, *arguments)
    if best < RUN_ONCE_SECONDS:
        for _ in range(repeats - 1):
            best = min(best, timed(work, *arguments)[0])
    return best, result


def best_time_per_call(repeats: int, work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """Like ``best_time`` for very quick work: each run is the mean of about 20 ms of calls."""
    calls = max(1, int(BATCH_SECONDS / timed(work, *arguments)[0]))

    def last_of_batch() -> T:
        return deque((work(*arguments) for _ in range(calls)), maxlen=1)[0]

    seconds, result = best_time(repeats, last_of_batch)
    return seconds / calls, result


def rmse(predicted: ArrayLike, actual: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.subtract(predicted, actual, dtype=np.float64) ** 2)))
