"""Building ``Ratings``, beside SciPy's conversion to CSC.

Generated ratings come as three shuffled arrays. SciPy then has less to do, because it takes the ids
as indices and does not map them. Real ones come as a pandas frame, whose ids pandas factorises.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import (
    LONG_PATIENCE,
    OnOneCpu,
    Settings,
    best_times,
    require,
    require_close,
)
from benchmarks.harness.reference import items_across_popularity
from benchmarks.harness.report import Row, compare_times
from ptree_cf.datasets import Generated
from ptree_cf.reading import read_table

REAL = workloads.REAL | {"gowalla": "train.csv.gz"}
WORKLOADS = ("10M", "100M", *REAL)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    yield from (_from_frame if workload in REAL else _from_arrays)(workload, settings)


def _from_frame(workload: str, settings: Settings) -> Iterator[Row]:
    if (path := workloads.find_real(workload, REAL[workload])) is None:
        return
    frame = read_table(path, time=False).to_pandas()
    build = partial(cf.Ratings.from_frame, frame)
    (ours, ratings), (alone, _), (theirs, matrix) = best_times(
        3 * settings.repeats, build, OnOneCpu(build), partial(_factorized, frame)
    )
    found = len(ratings.users), len(ratings.items), len(ratings), ratings.to_coo()[2].sum()
    require(found == (*matrix.shape, matrix.nnz, matrix.sum()), "the ratings differ from SciPy's")
    checked = "the numbers of users, items and ratings, and their sum"
    yield compare_times(
        "from a frame",
        workload,
        ours,
        "pandas with SciPy",
        theirs,
        one_thread=alone,
        checked=checked,
    )


def _factorized(frame: pd.DataFrame) -> sparse.csc_array:
    users, items = (pd.factorize(frame[name])[0] for name in ("user", "item"))
    values = frame["rating"].to_numpy() if "rating" in frame else np.ones(len(frame), np.float32)
    return _to_csc(Generated(users, items, values))


def _from_arrays(workload: str, settings: Settings) -> Iterator[Row]:
    data, label = workloads.load(workload), workloads.label(workload)
    build = partial(cf.Ratings, *data)
    (ours, ratings), (alone, _), (theirs, matrix) = best_times(
        settings.repeats, build, OnOneCpu(build), partial(_to_csc, data), patience=LONG_PATIENCE
    )
    require(matrix.nnz == len(data.values), "SciPy merged repeated pairs")
    in_memory = ratings.nbytes
    _check(ratings, matrix)
    yield compare_times(
        "build",
        label,
        ours,
        "SciPy to CSC",
        theirs,
        one_thread=alone,
        checked="all the ids, and a sample of items' ratings",
    )

    with workloads.scratch_file("ratings") as store:
        ratings.save(store)
        on_disk = store.stat().st_size
        _check(cf.load(store), matrix)
    csc = (matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes) / matrix.nnz
    for where, size in (("in memory", in_memory), ("in a file", on_disk)):
        yield Row(
            f"bytes a rating, {where}", label, f"{size / matrix.nnz:.2f}", f"SciPy CSC {csc:.2f}"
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
