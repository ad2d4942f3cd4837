"""Building ``Ratings`` from three shuffled arrays, beside SciPy's conversion to CSC.

SciPy has less to do, because it takes the ids as indices and does not map them.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_time, require, require_close, timed
from benchmarks.harness.reference import items_across_popularity
from benchmarks.harness.report import Row, compare_times, verdict
from ptree_cf.datasets import Generated

WORKLOADS = ("10M", "100M")
TARGET_WORKLOAD = "100M"
MAX_BYTES_PER_RATING = 3


def run(workload: str, settings: Settings) -> Iterator[Row]:
    data, label = workloads.load(workload), workloads.label(workload)
    has_target = workload == TARGET_WORKLOAD
    theirs, matrix = best_time(settings.repeats, _to_csc, data)
    require(matrix.nnz == len(data.values), "SciPy merged repeated pairs")

    seconds = []
    for _ in range(settings.repeats):
        elapsed, ratings = timed(cf.Ratings, *data)
        in_memory = ratings.nbytes
        _check(ratings, matrix)
        seconds.append(elapsed)
    yield compare_times(
        "build", label, min(seconds), "SciPy to CSC", theirs, 1 if has_target else None
    )

    with workloads.scratch_file("ratings") as store:
        ratings.save(store)
        on_disk = store.stat().st_size
        _check(cf.load(store), matrix)
    csc = (matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes) / matrix.nnz
    for where, size in (("in memory", in_memory), ("in a file", on_disk)):
        per_rating = size / matrix.nnz
        target = verdict(f"at most {MAX_BYTES_PER_RATING}", per_rating <= MAX_BYTES_PER_RATING)
        yield Row(
            f"bytes a rating, {where}",
            label,
            f"{per_rating:.2f}",
            f"SciPy CSC {csc:.2f}",
            target=target if has_target else "",
        )


def _to_csc(data: Generated) -> sparse.csc_array:
    return sparse.coo_array((data.values, (data.users, data.items))).tocsc()


def _check(ratings: cf.Ratings, matrix: sparse.csc_array) -> None:
    counts = np.diff(matrix.indptr)
    users = np.asarray(ratings.users)
    require(len(ratings) == matrix.nnz, f"{len(ratings):,} ratings, not {matrix.nnz:,}")
    require_close(users, np.arange(matrix.shape[0]), 0, "user ids")
    require_close(ratings.items, np.flatnonzero(counts), 0, "item ids")
    for item in items_across_popularity(counts).tolist():
        column, expected = ratings.item(item), matrix[:, [item]]
        raters = column.present.to_indices()
        require_close(users[raters], expected.indices, 0, f"raters of item {item}")
        require_close(column.to_numpy()[raters], expected.data, 0, f"ratings of item {item}")
