"""Running tasks on a Dask cluster, which needs the `dask` extra.

Without a client, the same tasks run in this process, one after another.

A task depends only on its arguments and on files, so the scheduler can run it again when a worker
dies.
"""

import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from ptree._util.memory import free_bytes
from ptree._util.optional import require_extra
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress, without_progress
from ptree.parallel.threads import wait_for

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_PER_THREAD = 3  # only so many are submitted ahead, so that results do not pile up
_PROCESS_BYTES = 300e6  # the memory of an idle worker that has imported the libraries
_TASK_SHARE = 0.4  # the share of the remaining memory that tasks use; Dask pauses a worker at 80%
_MOST_TASK_BYTES = 2 << 30
_PIECE_BYTES = 8_000_000  # Dask warns of a task that holds more than 10 MB.


class Capacity(NamedTuple):
    """How many tasks can run at once (`slots`), and how many bytes each may use (`memory`)."""

    slots: int
    memory: int


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yield a client of the scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    with require_extra("dask"):
        from distributed import Client
    with Client(address, timeout=10, set_as_default=False) as client:
        yield client


def capacity(client: Any) -> Capacity:
    """Measure the cluster, or this process if `client` is None. The smallest worker decides."""
    if _check_client(client) is None:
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
    """Yield `work(shared, task)` for each task, in order. A large `shared` is sent only once."""
    progress = Progress(stage, len(tasks))

    def run_locally(task: Task) -> Result:
        with without_progress():
            return work(shared, task)

    for result in (
        map(run_locally, tasks) if client is None else _run_remotely(client, work, shared, tasks)
    ):
        progress.advance(1)
        yield result


def _run_remotely(client: Any, work: Any, shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
    max_pending = _TASKS_PER_THREAD * capacity(client).slots
    from concurrent.futures import CancelledError

    from cloudpickle import dumps
    from distributed import KilledWorker

    pickled = dumps(shared)
    if len(pickled) * len(tasks) <= _PIECE_BYTES:  # A copy in each task then saves a round trip.
        sent, call = [], partial(_unpickle_and_call, pickled, work)
    else:
        sent, call = [_send(client, pickled)], partial(_call, work)
    futures = (client.submit(partial(call, task), *sent, pure=False) for task in tasks)
    pending: deque[Any] = deque()
    try:
        pending.extend(islice(futures, max_pending))
        while pending:
            result = wait_for(pending[0])
            pending.popleft()
            pending.extend(islice(futures, 1))
            yield result
    except KilledWorker:
        raise MemoryError(
            "a task killed each worker that took it, most likely by its memory limit: raise that, "
            "or use smaller files and more shards"
        ) from None
    except CancelledError:
        raise ConnectionError("the cluster was closed, or cancelled the work") from None
    finally:
        if client.status == "running" and (sent or pending):
            client.cancel([*sent, *pending])


def _send(client: Any, pickled: bytes) -> Any:
    """Return a future of what was pickled, made by tasks, which can be run again.

    Scattered data would be lost with the workers that hold it.
    """
    first, *others = (pickled[piece] for piece in chunks(len(pickled), _PIECE_BYTES))
    sent = [client.submit(bytes, piece, pure=False) for piece in others]
    return client.submit(_unpickle, first, *sent, pure=False)


def _unpickle(*pieces: bytes) -> Any:
    return pickle.loads(b"".join(pieces))


def _call(work: Any, task: Any, shared: Any) -> Any:
    return work(shared, task)


def _unpickle_and_call(pickled: bytes, work: Any, task: Any) -> Any:
    return work(pickle.loads(pickled), task)


def _check_client(client: Any) -> Any:
    if client is not None and not hasattr(client, "submit"):
        raise TypeError(f"client must be a dask.distributed Client, not {client!r}")
    return client
