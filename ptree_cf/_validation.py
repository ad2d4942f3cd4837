"""Checks on options, with messages that list what would do."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ptree._util.memory import free_bytes
from ptree._util.validation import check_whole

_USUAL_SHARE, _MOST_SHARE = 0.25, 0.8  # of what is free

T = TypeVar("T")


def check_choice(value: T, name: str, choices: Sequence[Any], also: str = "") -> T:
    if not (value is None or isinstance(value, str)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}{also}, not {value!r}")
    return value


def check_number(value: Any, name: str) -> float:
    """`value` as a float, if it is finite and not negative."""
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


def check_seed(seed: Any) -> int:
    if check_whole(seed, "seed", 0) >= 2**32:
        raise ValueError(f"seed must be below 2^32, not {seed}")
    return int(seed)


def check_memory(memory: float | None) -> int | None:
    return None if memory is None else int(check_number(memory, "memory"))


def budget(memory: int | None, shares: int = 1) -> int:
    """One of equal `shares` of a model's `memory`, or of the default."""
    free = free_bytes()
    return int(_USUAL_SHARE * free if memory is None else min(memory, _MOST_SHARE * free)) // shares
