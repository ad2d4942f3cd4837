"""Memory budgets."""

import resource
from pathlib import Path

from ptree_cf._options import check_number

_SHARE = 0.25
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_memory(memory: float | None) -> int | None:
    return None if memory is None else int(check_number(memory, "memory"))


def budget(memory: int | None, shares: int = 1) -> int:
    """One of equal `shares` of a model's `memory`, or of the default."""
    return (_default_budget() if memory is None else memory) // shares


def _default_budget() -> int:
    """A share of what is free, within the limits of the process and of its container."""
    import psutil

    free = [psutil.virtual_memory().available]
    used = psutil.Process().memory_info()
    for kind in resource.RLIMIT_AS, resource.RLIMIT_DATA:
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            free.append(limit - used.vms)
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            free.append(int(text) - used.rss)
    return max(0, int(_SHARE * min(free)))
