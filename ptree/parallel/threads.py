"""Threads and progress.

Work is cut into tasks that release the GIL and write to disjoint outputs. Python threads run
them, so Ctrl-C is seen between tasks. Each call has a pool to itself, so calls may nest.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import suppress
from contextvars import ContextVar, copy_context
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

from ptree._util.validation import check_whole

if TYPE_CHECKING:
    from concurrent.futures import Future

Task = TypeVar("Task")
Result = TypeVar("Result")


_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
_idle_pools: dict[int, list[Any]] = {}  # starting threads takes as long as a short query
os.register_at_fork(after_in_child=_idle_pools.clear)
_LONG = 1 << 21  # elements, over which some single calls of NumPy take a tenth of a second


def thread_count(threads: int | None) -> int:
    """`threads` if given, else the CPUs that the process may use."""
    if threads is not None:
        return check_whole(threads, "threads", 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None = None
) -> Iterator[Result]:
    """Yield the result of each task, in order. A single task runs inline.

    Tasks from an iterator are taken only a few ahead of the results.
    """
    coming = iter(tasks)
    first = list(tasks if isinstance(tasks, Sized) else islice(coming, 2 * thread_count(threads)))
    rest = iter(()) if isinstance(tasks, Sized) else coming
    workers = min(thread_count(threads), len(first)) if len(first) > 1 else 1
    if workers == 1:
        yield from _unless_abandoned(map(work, chain(first, rest)))
        return
    from concurrent.futures import ThreadPoolExecutor

    def results() -> Iterator[Result]:
        futures = deque(pool.submit(work, task) for task in first)
        while futures:
            futures.extend(pool.submit(work, task) for task in islice(rest, 1))
            yield awaited(futures.popleft())

    idle = _idle_pools.setdefault(thread_count(threads), [])
    try:
        pool = idle.pop()
    except IndexError:
        pool = ThreadPoolExecutor(thread_count(threads))
    try:
        yield from _unless_abandoned(results())
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C need not wait for a slow task
        raise
    idle.append(pool)


def run_all(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None = None
) -> list[Result]:
    return list(run(work, tasks, threads))


def interruptible(size: int, work: Callable[..., Result], *arguments: Any) -> Result:
    """`work(*arguments)`, which changes nothing outside, on data of this `size`.

    Python sees Ctrl-C only between two calls of a library, and one on much data can take seconds.
    So long work has a thread of its own, which is left to stop at its next task.
    """
    if size < _LONG or threading.current_thread() is not threading.main_thread():
        return work(*arguments)
    from concurrent.futures import Future

    outcome: Future[Result] = Future()
    abandoned = threading.Event()

    def settle() -> None:
        _abandoned.set(abandoned)
        try:
            outcome.set_result(work(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[settle], daemon=True).start()
    try:
        return awaited(outcome)
    finally:
        abandoned.set()


def awaited(future: "Future[Result]") -> Result:
    """Once Polars has a handler for Ctrl-C, the signal no longer ends a wait that has no limit."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(0.1)
    return future.result()


def _unless_abandoned(results: Iterator[Result]) -> Iterator[Result]:
    abandoned = _abandoned.get()
    for result in results:
        if abandoned is not None and abandoned.is_set():
            raise KeyboardInterrupt
        yield result
