"""Running tasks on threads.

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

from ptree._util.cgroups import cpu_quota
from ptree._util.validation import check_whole

if TYPE_CHECKING:
    from concurrent.futures import Future

Task = TypeVar("Task")
Result = TypeVar("Result")


# In the thread that `interruptible` starts, this event is set once the caller has stopped waiting.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
# Pools are kept for reuse, by size, because starting threads takes as long as a short query.
_idle_pools: dict[int, list[Any]] = {}
os.register_at_fork(after_in_child=_idle_pools.clear)  # a child process has none of their threads
# With this many elements, a single NumPy call can take a tenth of a second.
_MIN_INTERRUPTIBLE_SIZE = 1 << 21
_POLL_SECONDS = 0.1


def thread_count(threads: int | None) -> int:
    """Return `threads` if it is given, or else the number of CPUs that the process may use."""
    if threads is not None:
        return check_whole(threads, "threads", 1)
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cpus, cpu_quota() or cpus)


def run(
    work: Callable[[Task], Result], tasks: Iterable[Task], threads: int | None = None
) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order. A single task runs on the calling thread.

    Tasks from an iterator are taken only a few ahead of the results, which bounds their memory.
    """
    later_tasks = iter(tasks)
    n_ahead = None if isinstance(tasks, Sized) else 2 * thread_count(threads)
    first_tasks = list(islice(later_tasks, n_ahead))
    workers = min(thread_count(threads), len(first_tasks)) if len(first_tasks) > 1 else 1
    if workers == 1:
        yield from _unless_abandoned(map(work, chain(first_tasks, later_tasks)))
        return
    from concurrent.futures import ThreadPoolExecutor

    def results() -> Iterator[Result]:
        futures = deque(pool.submit(work, task) for task in first_tasks)
        while futures:
            futures.extend(pool.submit(work, task) for task in islice(later_tasks, 1))
            yield wait_for(futures.popleft())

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
    """Return the list of `work(task)` for each task, in order."""
    return list(run(work, tasks, threads))


def interruptible(size: int, work: Callable[..., Result], *arguments: Any) -> Result:
    """Return `work(*arguments)`, and respond to Ctrl-C at once even if the work is long.

    Python sees Ctrl-C only between library calls, and one call on much data can take seconds. So
    work on many elements (`size`) runs on a thread of its own while the caller waits. After Ctrl-C
    that thread runs on until its next task, so `work` must not change any shared state.
    """
    if size < _MIN_INTERRUPTIBLE_SIZE or threading.current_thread() is not threading.main_thread():
        return work(*arguments)
    from concurrent.futures import Future

    outcome: Future[Result] = Future()
    abandoned = threading.Event()

    def run_in_background() -> None:
        _abandoned.set(abandoned)
        try:
            outcome.set_result(work(*arguments))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run_in_background], daemon=True).start()
    try:
        return wait_for(outcome)
    finally:
        abandoned.set()


def wait_for(future: "Future[Result]") -> Result:
    """Wait for a future's result, in a way that Ctrl-C can interrupt.

    Once Polars has installed its handler for Ctrl-C, the signal does not end a wait that has no
    time limit. So this waits in short steps.
    """
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_POLL_SECONDS)
    return future.result()


def _unless_abandoned(results: Iterator[Result]) -> Iterator[Result]:
    abandoned = _abandoned.get()
    for result in results:
        if abandoned is not None and abandoned.is_set():
            raise KeyboardInterrupt
        yield result
