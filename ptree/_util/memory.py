"""How much memory is free, and refusing work that cannot fit in it."""

import resource
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SURELY_FITS = 64 << 20


def free_bytes() -> int:
    """Within the limits of the process and of its container."""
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
    return max(0, min(free))


def check_free_memory(needed: float, what: str) -> None:
    """The system lends memory that it does not have, and kills the process that then uses it."""
    if needed > _SURELY_FITS and needed > (free := free_bytes()):
        raise MemoryError(
            f"{what} would take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free"
        )
