"""``read_ratings`` on a CSV file, beside pandas' reader, ``factorize`` and SciPy's CSC."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import polars as pl
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_time, require
from benchmarks.harness.report import Row, compare_times

WORKLOADS = ("10M",)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    users, items, values = workloads.load(workload)
    plain = pl.DataFrame({"userId": users, "movieId": items, "rating": values})
    forms = {
        "integer ids": plain,
        "half stars and times": plain.with_columns(
            rating=pl.col("rating") - pl.col("userId") % 2 / 2, timestamp=10**9 + pl.row_index()
        ),
        "string ids": plain.with_columns(
            userId=pl.format("u{}", "userId"), movieId=pl.format("tt{}", "movieId")
        ),
    }
    for name, frame in forms.items():
        with workloads.scratch_file("ratings.csv") as path:
            frame.write_csv(path)
            ours, ratings = best_time(settings.repeats, cf.read_ratings, path)
            theirs, matrix = best_time(settings.repeats, _by_pandas, path)
        found = len(ratings.users), len(ratings.items), ratings.to_coo()[2].sum()
        require(found == (*matrix.shape, matrix.sum()), "the ratings differ from pandas'")
        yield compare_times(
            f"read CSV, {name}", workloads.label(workload), ours, "pandas", theirs, 1
        )


def _by_pandas(path: Path) -> sparse.csc_array:
    frame = pd.read_csv(path)
    users, items = (pd.factorize(frame[name])[0] for name in ("userId", "movieId"))
    return sparse.coo_array((frame["rating"].to_numpy(), (users, items))).tocsc()
