"""``read_ratings`` and ``read_table``, beside the readers of pandas and Polars.

On 10M, pandas reads CSV with its own parser and with PyArrow's, and then ``factorize`` and SciPy
make a matrix. It neither sorts the ids nor checks the fields. The real sets are saved in several
formats, and there the peers also sort the ids and keep the times. They are told the separator, and
still check nothing. The fastest peer counts.

Only the peers' parsers have threads, and pandas' own has none. So on 10M we also give our time on
one thread.
"""

import gzip
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

import ptree
import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import OnOneCpu, Settings, best_times, require
from benchmarks.harness.report import Row, compare_times, duration

FILMS, EXPORT = "ml-latest-small", "online-retail"
WORKLOADS = ("10M", FILMS, EXPORT)
FEW_LINES, SHEET_ROWS = 200, 20_000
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
    "integer ids": (pl.DataFrame.clone, None),
    "half stars and times": (_with_times, None),
    "string ids": (_with_strings, 1.5),
    "UUIDs": (_with_uuids, None),
    "string ids, five ratings a user": (_with_many_users, None),
}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload == FILMS:
        if path := workloads.find_real(FILMS):
            yield from _formats(pl.read_csv(path), settings)
    elif workload == EXPORT:
        if path := workloads.find_real(EXPORT, "online-retail.csv.gz"):
            yield from _export(gzip.decompress(path.read_bytes()), settings)
    else:
        yield from _forms_of_csv(workload, settings)


def _forms_of_csv(workload: str, settings: Settings) -> Iterator[Row]:
    users, items, values = workloads.load(workload)
    plain = pl.DataFrame({"userId": users, "movieId": items, "rating": values})
    for name, (make, target) in FORMS.items():
        with workloads.scratch_file("ratings.csv") as path:
            make(plain).write_csv(path)
            peers = (partial(_by_pandas, path, engine) for engine in ENGINES.values())
            read = partial(cf.read_ratings, path)
            (ours, ratings), (alone, _), *results = best_times(
                settings.repeats, read, OnOneCpu(read), *peers
            )
        found = len(ratings.users), len(ratings.items), ratings.to_coo()[2].sum()
        for _, matrix in results:
            require(found == (*matrix.shape, matrix.sum()), "the ratings differ from pandas'")
        theirs, peer = min(zip((seconds for seconds, _ in results), ENGINES, strict=True))
        row = compare_times(
            f"read CSV, {name}",
            workloads.label(workload),
            ours,
            peer,
            theirs,
            target,
            checked="the numbers of users and items, and the ratings' sum",
        )
        yield row._replace(ours=f"{row.ours}; {duration(alone)} on one thread")


def _by_pandas(path: Path, engine: str) -> sparse.csc_array:
    frame = pd.read_csv(path, engine=engine)
    users, items = (pd.factorize(frame[name])[0] for name in ("userId", "movieId"))
    return sparse.coo_array((frame["rating"].to_numpy(), (users, items))).tocsc()


def _formats(films: pl.DataFrame, settings: Settings) -> Iterator[Row]:
    dated = films.with_columns(timestamp=pl.from_epoch("timestamp"))
    csv = {
        **{name: partial(pd.read_csv, engine=engine) for name, engine in ENGINES.items()},
        "Polars": pl.read_csv,
    }
    # What each row is called, its file's suffix, how that is written, and the peers' readers.
    files: list[tuple[str, str, Callable[[Path], Any], dict[str, Callable[[Path], Any]]]] = [
        ("CSV", "csv", films.write_csv, csv),
        (f"CSV of {FEW_LINES} lines", "csv", films.head(FEW_LINES).write_csv, csv),
        (
            "CSV with ISO times",
            "csv",
            partial(dated.write_csv, datetime_format="%F %T"),
            {
                "pandas with PyArrow": csv["pandas with PyArrow"],
                "Polars": partial(pl.read_csv, schema=dated.schema),
            },
        ),
        (
            "Parquet",
            "parquet",
            films.write_parquet,
            {"pandas": pd.read_parquet, "Polars": pl.read_parquet},
        ),
        (
            "JSON lines",
            "jsonl",
            films.write_ndjson,
            {
                "pandas with PyArrow": partial(pd.read_json, lines=True, engine="pyarrow"),
                "Polars": partial(pl.read_ndjson, schema=films.schema),
            },
        ),
        (
            f"Excel, {SHEET_ROWS:,} rows",
            "xlsx",
            films.head(SHEET_ROWS).write_excel,
            {"Polars": pl.read_excel},
        ),
    ]
    for name, suffix, write, readers in files:
        with workloads.scratch_file(f"ratings.{suffix}") as path:
            write(path)
            peers = {peer: partial(_rating_matrices, read, path) for peer, read in readers.items()}
            yield _ratings_row(
                f"read {name}", FILMS, partial(cf.read_ratings, path), peers, settings
            )


def _rating_matrices(read: Callable[[Path], Any], path: Path) -> list[sparse.csc_array]:
    frame = read(path)
    users, items, ratings, times = (frame[name].to_numpy() for name in frame.columns)
    return _matrices(users, items, ratings, times.view(np.int64))


def _matrices(users: Any, items: Any, *values: np.ndarray) -> list[sparse.csc_array]:
    """A matrix of each kind of value, with sorted ids. The values of a repeated pair are summed."""
    cells = tuple(pd.factorize(ids, sort=True)[0] for ids in (users, items))
    return [sparse.coo_array((each, cells)).tocsc() for each in values]


def _export(content: bytes, settings: Settings) -> Iterator[Row]:
    with workloads.scratch_file("orders.csv") as path, warnings.catch_warnings(action="ignore"):
        path.write_bytes(content)
        options = {"session": "InvoiceNo", "weight": "Quantity", "where": "UnitPrice > 0"}
        read = partial(cf.read_ratings, path, **options)
        peers = {"pandas with PyArrow": partial(_purchase_matrices, path)}
        yield _ratings_row("read CSV with guests, weights and where", EXPORT, read, peers, settings)
        yield _table_row("read_table", path, settings)
        path.write_bytes(b"\n".join(content.split(b"\n", FEW_LINES)[:-1]))
        yield _table_row(f"read_table, {FEW_LINES} lines", path, settings)


def _purchase_matrices(path: Path) -> list[sparse.csc_array]:
    """Polars is slower at this. Only each pair's sums are kept, where we keep every event."""
    used = ["InvoiceNo", "StockCode", "Quantity", "InvoiceDate", "UnitPrice", "CustomerID"]
    sales = pd.read_csv(path, engine="pyarrow", usecols=used)
    sales = sales[(sales["UnitPrice"] > 0) & (sales["Quantity"] > 0)]
    guests = -1 - pd.factorize(sales["InvoiceNo"])[0]
    users = np.where(sales["CustomerID"].isna(), guests, sales["CustomerID"])
    times = sales["InvoiceDate"].to_numpy().view(np.int64)
    return _matrices(users, sales["StockCode"], sales["Quantity"].to_numpy(), times)


def _ratings_row(
    work: str,
    workload: str,
    read: Callable[[], cf.Ratings],
    peers: dict[str, Callable[[], list[sparse.csc_array]]],
    settings: Settings,
) -> Row:
    (ours, ratings), *results = best_times(3 * settings.repeats, read, *peers.values())
    events = ratings.events()
    total = events["weight" if "weight" in events else "rating"].sum()
    found = len(ratings.users), len(ratings.items), len(ratings), total
    for peer, (_, (matrix, *_)) in zip(peers, results, strict=True):
        require(found == (*matrix.shape, matrix.nnz, matrix.sum()), f"{work}: {peer} differs")
    theirs, peer = min(zip((seconds for seconds, _ in results), peers, strict=True))
    checked = "the numbers of users, items and pairs, and the values' sum"
    return compare_times(work, workload, ours, peer, theirs, checked=checked)


def _table_row(work: str, path: Path, settings: Settings) -> Row:
    """pandas codes the text as categories, as a table does, but has no bit slices to make."""
    types = dict.fromkeys(["InvoiceNo", "StockCode", "Description", "Country"], "category")
    (ours, table), *results = best_times(
        settings.repeats,
        partial(ptree.read_table, path),
        *(
            partial(pd.read_csv, path, engine=engine, dtype=types, **options)
            for engine, options in (("c", {"parse_dates": ["InvoiceDate"]}), ("pyarrow", {}))
        ),
    )
    for _, frame in results:
        for name in "StockCode", "Quantity", "InvoiceDate", "UnitPrice":
            is_same = np.array_equal(table[name].to_series(), frame[name])
            require(is_same, f"{work}: {name} differs from pandas'")
    theirs, peer = min(zip((seconds for seconds, _ in results), ENGINES, strict=True))
    return compare_times(work, EXPORT, ours, peer, theirs, checked="four columns' values")
