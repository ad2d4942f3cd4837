"""Tasks on a Dask cluster, the `dask` extra. With no client, the same tasks run here in turn.

A task depends only on its arguments and on files, so the scheduler can run it again when a worker
dies.
"""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from ptree._util.memory import free_bytes
from ptree._util.optional import require_extra
from ptree.parallel.progress import Progress, without_progress
from ptree.parallel.threads import awaited

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_AHEAD = 3  # tasks sent for each thread, so that results do not pile up
_PROCESS_BYTES = 300e6  # of a worker that has imported the libraries
_TASK_SHARE = 0.4  # of the rest of its memory: Dask pauses a worker at 80%
_MOST_TASK_BYTES = 2 << 30


class Capacity(NamedTuple):
    """The tasks that run at once, and the bytes that each may use."""

    slots: int
    memory: int


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or None without one."""
    if address is None:
        yield None
        return
    with require_extra("dask"):
        from distributed import Client
    with Client(address, timeout=10, set_as_default=False) as client:
        yield client


def capacity(client: Any) -> Capacity:
    if _checked(client) is None:
        return Capacity(1, int(min(_TASK_SHARE * free_bytes(), _MOST_TASK_BYTES)))
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    if not workers:
        raise ValueError("the cluster has no workers: start some, and call wait_for_workers")
    limits = (
        max(each["memory_limit"] - _PROCESS_BYTES, each["memory_limit"] / 4) / each["nthreads"]
        for each in workers
        if each["memory_limit"]
    )
    memory = min([_MOST_TASK_BYTES, *(_TASK_SHARE * limit for limit in limits)])
    return Capacity(sum(each["nthreads"] for each in workers), int(memory))


def distribute(
    client: Any,
    work: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Sequence[Task],
    stage: str | None = None,
) -> Iterator[Result]:
    """Yield `work(shared, task)` for each task, in order. `shared` is sent to a worker once."""
    progress = Progress(stage, len(tasks))

    def here(task: Task) -> Result:
        with without_progress():
            return work(shared, task)

    for result in map(here, tasks) if client is None else _remotely(client, work, shared, tasks):
        progress.advance(1)
        yield result


def _remotely(client: Any, work: Any, shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
    room = _AHEAD * capacity(client).slots
    from concurrent.futures import CancelledError

    from cloudpickle import dumps
    from distributed import KilledWorker

    # As a task and not as scattered data, which would be lost with the workers that hold it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        held = client.submit(pickle.loads, dumps(shared), pure=False)
    futures = (client.submit(partial(_call, work, task), held, pure=False) for task in tasks)
    waiting: deque[Any] = deque()
    try:
        waiting.extend(islice(futures, room))
        while waiting:
            result = awaited(waiting[0])
            waiting.popleft()
            waiting.extend(islice(futures, 1))
            yield result
    except KilledWorker:
        raise MemoryError(
            "a task killed each worker that took it, most likely by its memory limit: raise that, "
            "or use smaller files and more shards"
        ) from None
    except CancelledError:
        raise ConnectionError("the cluster was closed, or cancelled the work") from None
    finally:
        if client.status == "running":
            client.cancel([held, *waiting])


def _call(work: Any, task: Any, shared: Any) -> Any:
    return work(shared, task)


def _checked(client: Any) -> Any:
    if client is not None and not hasattr(client, "submit"):
        raise TypeError(f"client must be a dask.distributed Client, not {client!r}")
    return client
