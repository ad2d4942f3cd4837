"""How much memory is free, and refusing work that cannot fit in it."""

import resource
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_SURELY_FITS = 64 << 20  # bytes; less than this is not worth the cost of checking


def free_bytes() -> int:
    """Return the bytes that can still be used, within the process's and the container's limits."""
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
    """Raise MemoryError if `needed` bytes are not free. The message says that `what` needs them.

    An allocation cannot be trusted to fail: the system overcommits memory, and kills the process
    that then uses it.
    """
    if needed > _SURELY_FITS and needed > (free := free_bytes()):
        raise MemoryError(
            f"{what} would take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free"
        )
