"""How much memory is free, and refusing work that cannot fit in it."""

import resource
import sys
from typing import Any

from ptree._util import cgroups

_SURELY_FITS = 64 << 20  # bytes; less than this is not worth the cost of checking
_WORKER_SHARE = 0.95  # Dask kills a worker that uses this share of its limit.


def free_bytes() -> int:
    """Return the bytes that can still be used, under the tightest of the limits on this process.

    Those are the machine's memory, `ulimit`, control groups, and the limit of the Dask worker whose
    task makes the call.
    """
    import psutil

    free = [psutil.virtual_memory().available, *cgroups.unused_memory()]
    used = psutil.Process().memory_info()
    # The limit on data leaves out read-only maps, such as libraries and mapped models.
    data = getattr(used, "data", used.vms)
    for kind, counted in (resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, data):
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            free.append(limit - counted)
    if (worker := _dask_worker()) and (worker_limit := worker.memory_manager.memory_limit):
        free.append(int(_WORKER_SHARE * worker_limit) - used.rss)
    return max(0, min(free))


def tasks_sharing_memory() -> int:
    """Return how many tasks the caller's Dask worker runs at once, or 1 outside a task."""
    return int(worker.state.nthreads) if (worker := _dask_worker()) else 1


def _dask_worker() -> Any:
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def check_free_memory(needed: float, what: str) -> None:
    """Raise MemoryError if `needed` bytes are not free. The message says that `what` needs them.

    An allocation cannot be trusted to fail: the system overcommits memory, and kills the process
    that then uses it.
    """
    if needed > _SURELY_FITS and needed > (free := free_bytes()):
        raise MemoryError(
            f"{what} would take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free"
        )
