"""Keeping a forked process from waiting for Polars' threads.

A fork copies Polars' thread pool without its threads, and Polars cannot start the pool again. So if
the parent had started it, a query in the child waits for ever. Making a series or a frame, and
reading its values, does not need the pool.

Code that sorts, filters, joins, reads or writes with Polars calls `check_polars_threads` first.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

_POOL_THREAD = re.compile(r"polars-\d|async-executor|tokio-")
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in /proc/PID/stat


def has_polars_threads() -> bool:
    """Return whether Polars can use its threads in this process."""
    return not _is_pool_lost


def check_polars_threads() -> None:
    """Raise RuntimeError if a call that needs Polars' threads would hang."""
    if _is_pool_lost:
        raise RuntimeError(
            "this needs Polars' threads, which a process loses when it is forked from one that has "
            "used Polars: start it with multiprocessing.get_context('spawn'), or make this call "
            "before the fork"
        )


def convertible(rows: Any) -> Any:
    """Return rows of numbers in a form that NumPy can convert, even without Polars' threads.

    Polars copies a frame into an array on its threads, unless the columns already lie in one array.
    """
    pl = sys.modules.get("polars")
    if not (_is_pool_lost and pl and isinstance(rows, pl.DataFrame) and rows.width):
        return rows
    columns = np.array([column.to_numpy() for column in rows])
    numbers = columns if columns.dtype.kind in "iuf" else columns.astype(float)
    return pl.DataFrame(dict(zip(rows.columns, numbers, strict=True)))


def _runs_pool(pid: int) -> bool:
    """Return whether a process has any of Polars' threads, which only their names can tell."""
    threads = Path(f"/proc/{pid}/task")
    if not threads.exists():
        return True  # Where nothing can be known, an error is better than a hang.
    for thread in threads.iterdir():
        with suppress(OSError):  # The thread may have just ended.
            if _POOL_THREAD.match((thread / "comm").read_text(errors="replace")):
                return True
    return False


def _was_lost_before_import() -> bool:
    """Judge a fork that came before this module was imported, by the parent as it is now."""
    if "polars" not in sys.modules:
        return False
    try:
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        is_forked = bool(flags & _FORKED_WITHOUT_EXEC)
        return is_forked and not _runs_pool(os.getpid()) and _runs_pool(os.getppid())
    except OSError:
        return False


def _before_fork() -> None:
    global _child_loses_pool
    _child_loses_pool = _is_pool_lost or ("polars" in sys.modules and _runs_pool(os.getpid()))


def _in_child() -> None:
    global _is_pool_lost
    _is_pool_lost = _child_loses_pool


_is_pool_lost = _child_loses_pool = _was_lost_before_import()
os.register_at_fork(before=_before_fork, after_in_child=_in_child)
