"""``read_ratings`` on a CSV file, beside pandas' reader, ``factorize`` and SciPy's CSC.

pandas reads with its own parser and with PyArrow's, and the faster one counts. It neither sorts the
ids nor checks the fields.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_times, require
from benchmarks.harness.report import Row, compare_times

WORKLOADS = ("10M",)
ENGINES = {"pandas": "c", "pandas with PyArrow": "pyarrow"}


def _with_times(plain: pl.DataFrame) -> pl.DataFrame:
    rating = pl.col("rating") - pl.col("userId") % 2 / 2
    return plain.with_columns(rating=rating, timestamp=10**9 + pl.row_index())


def _with_strings(plain: pl.DataFrame) -> pl.DataFrame:
    return plain.with_columns(
        userId=pl.format("u{}", "userId"), movieId=pl.format("tt{}", "movieId")
    )


def _with_uuids(plain: pl.DataFrame) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    return plain.with_columns(
        pl.Series(ids.name, [str(UUID(bytes=rng.bytes(16))) for _ in range(ids.max() + 1)])[ids]
        for ids in plain.select("userId", "movieId")
    )


def _with_many_users(plain: pl.DataFrame) -> pl.DataFrame:
    """Each user is split into 40, which leaves about five ratings to each, as in shops' reviews."""
    return _with_strings(plain.with_columns(userId=40 * pl.col("userId") + pl.col("movieId") % 40))


# How each file is made, and the target for it.
FORMS: dict[str, tuple[Callable[[pl.DataFrame], pl.DataFrame], float | None]] = {
    "integer ids": (pl.DataFrame.clone, 1),
    "half stars and times": (_with_times, 1),
    "string ids": (_with_strings, 1.5),
    "UUIDs": (_with_uuids, None),
    "string ids, five ratings a user": (_with_many_users, None),
}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    users, items, values = workloads.load(workload)
    plain = pl.DataFrame({"userId": users, "movieId": items, "rating": values})
    for name, (make, target) in FORMS.items():
        with workloads.scratch_file("ratings.csv") as path:
            make(plain).write_csv(path)
            peers = (partial(_by_pandas, path, engine) for engine in ENGINES.values())
            (ours, ratings), *results = best_times(
                settings.repeats, partial(cf.read_ratings, path), *peers
            )
        found = len(ratings.users), len(ratings.items), ratings.to_coo()[2].sum()
        for _, matrix in results:
            require(found == (*matrix.shape, matrix.sum()), "the ratings differ from pandas'")
        theirs, peer = min(zip((seconds for seconds, _ in results), ENGINES, strict=True))
        yield compare_times(
            f"read CSV, {name}",
            workloads.label(workload),
            ours,
            peer,
            theirs,
            target,
            checked="the numbers of users and items, and the ratings' sum",
        )


def _by_pandas(path: Path, engine: str) -> sparse.csc_array:
    frame = pd.read_csv(path, engine=engine)
    users, items = (pd.factorize(frame[name])[0] for name in ("userId", "movieId"))
    return sparse.coo_array((frame["rating"].to_numpy(), (users, items))).tocsc()
