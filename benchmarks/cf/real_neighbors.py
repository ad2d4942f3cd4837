"""Each item's 100 nearest neighbours in real logs, beside the fastest of three peers.

Our time covers ``fit`` and ``similar_items`` on a freshly loaded store, and gives a sorted frame
with ids and co-supports. The peers start from a CSR matrix, and give an unsorted sparse matrix.
Our measure is ``shared users / (sqrt(users of i * users of j) + 20)``. similaripy computes the
same. implicit and sparse-dot-topn cannot add the 20, so they compute the plain cosine.
"""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import logs, peak_memory, workloads
from benchmarks.harness.measure import Afresh, Settings, best_times
from benchmarks.harness.nearest import SharedUsers, require_ours, require_peers
from benchmarks.harness.neighbor_peers import PEERS
from benchmarks.harness.reference import COOCCURRENCE_SHRINKAGE
from benchmarks.harness.report import Row, compare_times, duration, verdict

WORKLOADS = (*logs.SETS, "retail")
N = 100
LARGE_EVENTS = 500_000
LARGE_TARGET, SMALL_TARGET = 2.5, 1.5
MAX_FIT_MB = {"gowalla": 300}

OURS_FIRST = f"""
import time
import polars  # The peers' libraries are imported before the clock starts too.
from ptree_cf import ItemKNN, load
store, threads, answer = sys.argv[1:]
log = load(store)
loaded = memory("VmRSS")
start = time.perf_counter()
model = ItemKNN(threads=int(threads)).fit(log)
after_fit = memory("VmHWM")
table = model.similar_items(n={N})
print([time.perf_counter() - start, after_fit - loaded, memory("VmHWM") - loaded])
table.write_parquet(answer)
"""
PEER_FIRST = f"""
import time
from scipy import sparse
from benchmarks.harness.neighbor_peers import PEERS
name, path, threads, answer = sys.argv[1:]
matrix = sparse.load_npz(path)
loaded = memory("VmRSS")
start = time.perf_counter()
found = PEERS[name].nearest(matrix, {N + 1}, int(threads))
print([time.perf_counter() - start, memory("VmHWM") - loaded])
sparse.save_npz(answer, found, compressed=False)
"""


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (log := _baskets() if workload == "retail" else logs.training_log(workload)) is None:
        return
    by_user, threads = log.counts().sign(), settings.threads
    shared = SharedUsers(by_user)
    matrices = {name: peer.arrange(by_user) for name, peer in PEERS.items()}
    label = f"{workload} ({len(log.users):,} events)"
    with workloads.scratch_file("log") as store:
        cf.Ratings(log.users, log.items).save(store)
        (ours, table), *results = best_times(
            settings.repeats,
            Afresh(partial(cf.load, store), partial(_nearest, threads=threads)),
            *(partial(PEERS[name].nearest, matrices[name], N + 1, threads) for name in PEERS),
        )
        _check_ours(table, shared)
        theirs = {}
        for name, (seconds, found) in zip(PEERS, results, strict=True):
            _check_peer(name, found, shared)
            theirs[name] = seconds
        fastest, *others = sorted(theirs, key=theirs.get)
        target = LARGE_TARGET if len(log.users) >= LARGE_EVENTS else SMALL_TARGET
        row = compare_times(f"{N} nearest", label, ours, fastest, theirs[fastest], target)
        slower = (f"{name} {duration(theirs[name])}" for name in others)
        yield row._replace(peer="; ".join([row.peer, *slower]))

        ours, fit_bytes, our_bytes = _ours_first(store, threads, shared)
        first, their_bytes = _peer_first(fastest, matrices[fastest], threads, shared)
    yield compare_times(f"{N} nearest, first in a process", label, ours, fastest, first)
    most = MAX_FIT_MB.get(workload)
    yield Row(
        f"{N} nearest: peak memory over the loaded input",
        label,
        f"{our_bytes / 1e6:,.0f} MB (the fit alone {fit_bytes / 1e6:,.0f} MB)",
        f"{fastest} {their_bytes / 1e6:,.0f} MB",
        target=verdict(f"a fit in {most} MB", fit_bytes <= most * 1e6) if most else "",
    )


def _baskets() -> logs.Log | None:
    """FIMI's retail baskets, with each basket as a user."""
    if (path := workloads.find_real("baskets", "retail.dat")) is None:
        return None
    baskets = [line.split() for line in path.read_text().splitlines()]
    users = np.arange(len(baskets)).repeat([len(basket) for basket in baskets])
    items = np.array([item for basket in baskets for item in basket], np.int64)
    return logs.Log(users, np.unique(items, return_inverse=True)[1])


def _nearest(log: cf.Ratings, threads: int) -> pl.DataFrame:
    return cf.ItemKNN(threads=threads).fit(log).similar_items(n=N)


def _check_ours(table: pl.DataFrame, shared: SharedUsers) -> None:
    require_ours(table, shared.items, shared.cosines(COOCCURRENCE_SHRINKAGE), shared.counts, N)


def _check_peer(name: str, found: sparse.spmatrix, shared: SharedUsers) -> None:
    require_peers(name, found, shared.items, shared.cosines(PEERS[name].shrinkage), N + 1)


def _ours_first(store: Path, threads: int, shared: SharedUsers) -> list[float]:
    """The seconds, and the peak bytes after the fit and at the end."""
    answer = store.with_name("answer.parquet")
    _, _, printed = peak_memory.of_code(OURS_FIRST, store, threads, answer)
    _check_ours(pl.read_parquet(answer), shared)
    return json.loads(printed)


def _peer_first(
    name: str, matrix: sparse.csr_matrix, threads: int, shared: SharedUsers
) -> list[float]:
    """The seconds and the peak bytes."""
    with workloads.scratch_file("matrix.npz") as path:
        answer = path.with_name("answer.npz")
        sparse.save_npz(path, matrix, compressed=False)
        _, _, printed = peak_memory.of_code(PEER_FIRST, name, path, threads, answer)
        _check_peer(name, sparse.load_npz(answer), shared)
    return json.loads(printed)
