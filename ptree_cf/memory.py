"""Memory budgets."""

from ptree.memory import free_bytes
from ptree_cf._options import check_number

_USUAL_SHARE, _MOST_SHARE = 0.25, 0.8  # of what is free


def check_memory(memory: float | None) -> int | None:
    return None if memory is None else int(check_number(memory, "memory"))


def budget(memory: int | None, shares: int = 1) -> int:
    """One of equal `shares` of a model's `memory`, or of the default."""
    free = free_bytes()
    return int(_USUAL_SHARE * free if memory is None else min(memory, _MOST_SHARE * free)) // shares
