"""Checks on the options of models, and the memory budget that the `memory` option sets."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ptree._util.memory import free_bytes, tasks_sharing_memory
from ptree._util.validation import check_whole

# The shares of the free memory that a model takes by default, and at most.
_DEFAULT_SHARE = 0.25
_MAX_SHARE = 0.8

T = TypeVar("T")


def check_choice(value: T, name: str, choices: Sequence[Any], also: str = "") -> T:
    if not (value is None or isinstance(value, str)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}{also}, not {value!r}")
    return value


def check_number(value: Any, name: str) -> float:
    """Return `value` as a float, if it is finite and not negative."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value}")
    return float(value)


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_positive(value: Any, name: str) -> float:
    if check_number(value, name) == 0:
        raise ValueError(f"{name} must be above 0")
    return float(value)


def check_count(value: Any, name: str, most: int) -> int:
    """Return `value` as an int, if it is a whole number from 1 to `most`."""
    if check_whole(value, name, 1) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value:,}")
    return int(value)


def check_seed(seed: Any) -> int:
    if check_whole(seed, "seed", 0) >= 2**32:
        raise ValueError(f"seed must be below 2^32, not {seed}")
    return int(seed)


def check_memory(memory: float | None) -> int | None:
    return None if memory is None else int(check_number(memory, "memory"))


def budget(memory: int | None, shares: int = 1) -> int:
    """Return the bytes in one of `shares` equal parts of a model's `memory`, or of the default."""
    free = free_bytes()
    if memory is None:
        return int(_DEFAULT_SHARE * free) // (shares * tasks_sharing_memory())
    return int(min(memory, _MAX_SHARE * free)) // shares
