"""The first fit and the first lists in a fresh process, ours or implicit's, and its peak memory."""

import json
import time
from typing import NamedTuple

import numpy as np

from benchmarks.harness import peak_memory, workloads
from benchmarks.harness.measure import require

PEER = "implicit-ALS"
N = 10


class FirstCalls(NamedTuple):
    fit_seconds: float
    list_seconds: float
    peak_bytes: int


def first_calls(name: str, log: tuple, threads: int, n_lists: int = 1, **options) -> FirstCalls:
    """Fit a model to a `Log`, and make lists for the first `n_lists` users in one call.

    The peak includes the log's arrays and building the store from them.
    """
    with workloads.scratch_file("log.npz") as path:
        np.savez(path, *(column for column in log if column is not None))
        code = f"from {__name__} import child; child(*sys.argv[1:])"
        arguments = name, path, threads, n_lists, json.dumps(options)
        _, peak, printed = peak_memory.of_code(code, *arguments)
    return FirstCalls(*json.loads(printed), peak)


def child(name: str, path: str, threads: str, n_lists: str, options: str) -> None:
    with np.load(path) as arrays:
        columns = list(arrays.values())
    fit, recommend = (_peer if name == PEER else _ours)(name, columns, int(threads))
    del columns
    start = time.perf_counter()
    model = fit(**json.loads(options))
    fitted = time.perf_counter()
    listed = recommend(model, int(n_lists))
    print(json.dumps([fitted - start, time.perf_counter() - fitted]))
    require(listed == N * int(n_lists), f"{name} gave no whole list for some user")


# Each side imports only its own library, so that the other's adds nothing to its peak.


def _ours(name: str, columns: list, threads: int) -> tuple:
    import ptree_cf as cf

    users, items, *times = columns
    ratings = cf.Ratings(users, items, times=times[0] if times else None)
    model = getattr(cf, name)(threads=threads)
    return (
        lambda: model.fit(ratings),
        lambda fitted, count: len(fitted.recommend(ratings.users[:count], N)),
    )


def _peer(_: str, columns: list, threads: int) -> tuple:
    from threadpoolctl import threadpool_limits

    from benchmarks.harness.logs import Log
    from benchmarks.logs import peers

    seen = peers.weighted(Log(*columns).counts())

    def fit(list_threads: tuple[int, int] = (threads, threads), **options: float) -> object:
        model = peers.fit_als(seen, threads, **options)
        blas_threads, model.num_threads = list_threads
        threadpool_limits(blas_threads, "blas")
        return model

    return fit, lambda fitted, count: fitted.recommend(np.arange(count), seen[:count], N)[0].size
