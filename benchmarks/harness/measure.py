"""Clocks, and the check that stands between a time and the report."""

import gc
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

T = TypeVar("T")

SLOW_PEER_SECONDS = 10


class Settings(NamedTuple):
    threads: int
    repeats: int


class WrongAnswer(Exception):
    """A contender disagrees with the independent computation."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise WrongAnswer(problem)


def require_close(found: ArrayLike, expected: ArrayLike, tolerance: float, what: str) -> None:
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    require(found.shape == expected.shape, f"{what}: shape {found.shape}, not {expected.shape}")
    error = np.abs(found - expected).max(initial=0)
    require(error <= tolerance, f"{what}: off by {error:.3g}")


def timed(work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    gc.collect()
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def time_peer(repeats: int, work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """The best of ``repeats`` runs, or one run of a peer so slow that noise hardly matters."""
    best, result = timed(work, *arguments)
    if best < SLOW_PEER_SECONDS:
        for _ in range(repeats - 1):
            best = min(best, timed(work, *arguments)[0])
    return best, result


def time_short(repeats: int, work: Callable[..., T], *arguments: object) -> tuple[float, T]:
    """The same for work that is often called in a loop: the mean of about 20 ms of calls."""
    calls = max(1, int(0.02 / timed(work, *arguments)[0]))
    seconds, result = time_peer(repeats, lambda: deque((work(*arguments) for _ in range(calls)), 1))
    return seconds / calls, result[0]


def rmse(predicted: ArrayLike, actual: ArrayLike) -> float:
    return float(np.sqrt(np.mean(np.subtract(predicted, actual, dtype=np.float64) ** 2)))
