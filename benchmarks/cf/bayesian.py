"""``BayesianSVD`` beside myFM on real ratings, and beside our own ``SVD`` on generated ones.

myFM gets the implicit terms of both users and items, as its MovieLens example has. It has no
threads for fitting, so our time is given on one thread too. Our time includes building `Ratings`,
and myFM's matrices are ready. It always runs its 200 iterations: we do not look for its fewest.
"""

import contextlib
import io
import json
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import peak_memory, workloads
from benchmarks.harness.measure import Settings, best_times, rmse
from benchmarks.harness.report import Row, compare_times, duration, verdict
from ptree_cf.reading import read_table

MAX_RMSE = {
    "ml-100k": 0.875,
    "ml-latest-small": 0.811,
    "movietweetings-100k": 1.525,
    "ml-100k-u1": 0.885,
    "douban": 0.7195,
    "flixster": 0.875,
}
WORKLOADS = (*MAX_RMSE, "1M", "10M", "100M")
RACED, SPEED_TARGET = ("ml-100k", "ml-latest-small"), 15
SWEEPS_TRIED = (10, 15, 20, 30, 50, 100)
MYFM_RANK, MYFM_ITERATIONS = 16, 200
MAX_RMSE_WITH_EXTRAS = 0.8808  # myFM's published figure on u1, with dates and side features
MAX_BYTES = 5e9
U1_TEST_ROWS = 20_000
CHECKED = "a sampler has no exact answer: NumPy computes both held-out RMSEs"

Columns = list[NDArray]  # users, items, ratings and perhaps times

_FIT_GENERATED = """
import json, time, ptree_cf as cf
from benchmarks.harness import measure, workloads
train, test = workloads.split(sys.argv[1])
ratings, test = cf.Ratings(*train), [column.copy() for column in test]
del train
seconds, model = measure.timed(getattr(cf, sys.argv[2])(threads=int(sys.argv[3])).fit, ratings)
print(json.dumps([seconds, measure.rmse(model.predict(*test[:2]), test[2])]))
"""


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload not in MAX_RMSE:
        yield from _generated_rows(workload, settings)
    elif (found := _read(workload)) is not None:
        path, train, test = found
        yield from _real_rows(workload, train, test, settings)
        yield from _rows_with_extras(workload, path, train, test, settings)


def _read(workload: str) -> tuple[Path, Columns, Columns] | None:
    name = workload.removesuffix("-u1")
    if (path := workloads.find_real(name, workloads.REAL.get(name, "train.csv.gz"))) is None:
        return None
    rows = read_table(path)
    if name not in workloads.REAL:
        parts = rows, read_table(path.with_name("test.csv.gz"))
    elif name != workload:
        parts = rows[U1_TEST_ROWS:], rows[:U1_TEST_ROWS]
    else:
        is_test = pl.Series(np.random.RandomState(0).rand(len(rows)) < 0.2)
        parts = rows.filter(~is_test), rows.filter(is_test)
    train, test = ([column.to_numpy() for column in part] for part in parts)
    return path, train, test


def _real_rows(workload: str, train: Columns, test: Columns, settings: Settings) -> Iterator[Row]:
    def fit(model: cf.Model) -> cf.Model:
        return model.fit(cf.Ratings(*train[:3]))

    def error_of(model: cf.Model) -> float:
        return rmse(model.predict(*test[:2]), test[2])

    fit_myfm, error_of_myfm = myfm(train, test)
    # Each way of ours that may be reported is timed beside myFM's one fit.
    ways = list(product((None, *SWEEPS_TRIED) if workload in RACED else [None], (None, 1)))
    (theirs, peer), *results = best_times(
        settings.repeats,
        fit_myfm,
        *(partial(fit, cf.BayesianSVD(sweeps=sweeps, threads=threads)) for sweeps, threads in ways),
    )
    fits, peer_error = dict(zip(ways, results, strict=True)), error_of_myfm(peer)

    def time_row(work: str, sweeps: int | None, target: float | None = None) -> Row:
        ours, one_thread = fits[sweeps, None][0], fits[sweeps, 1][0]
        return compare_times(
            work, workload, ours, "myFM", theirs, target, one_thread=one_thread, checked=CHECKED
        )

    model, most = fits[None, None][1], MAX_RMSE[workload]
    error = error_of(model)
    goal = verdict(f"at most {most}", error <= most)
    yield Row("RMSE of BayesianSVD()", workload, f"{error:.4f}", f"myFM {peer_error:.4f}", "", goal)
    yield time_row("BayesianSVD().fit", None)

    table = model.predict(*test[:2], details=True)
    held = float(((table["prediction"] - test[2]).abs() <= 1.645 * table["std"]).mean())
    yield Row("Ratings inside BayesianSVD's 90% intervals", workload, f"{held:.1%}")
    knn = [cf.ItemKNN(similarity="bayesian_svd")] if workload == "ml-100k" else []
    for other in cf.Blend(), *knn:
        yield Row(f"RMSE of {other!r}", workload, f"{error_of(fit(other)):.4f}")
    if workload not in RACED:
        return
    for sweeps in SWEEPS_TRIED:
        if (error := error_of(fits[sweeps, 1][1])) <= peer_error:
            break
    work = f"BayesianSVD to myFM's RMSE: {error:.4f} in {sweeps} sweeps"
    row = time_row(work, sweeps, SPEED_TARGET)
    yield row if error <= peer_error else row._replace(target=verdict("its RMSE", False))


def _rows_with_extras(
    workload: str, path: Path, train: Columns, test: Columns, settings: Settings
) -> Iterator[Row]:
    """The RMSE with the ratings' times, and with the items' genres too if they are beside them."""
    if len(train) < 4:
        return
    ratings, extras = cf.Ratings(*train[:3], times=train[3]), {"times": None}
    for items in filter(Path.exists, (path.with_stem("movies"), path.with_name("u.item"))):
        extras["times and genres"] = cf.read_items(items, like=ratings)
    for name, features in extras.items():
        model = cf.BayesianSVD(item_features=features, threads=settings.threads).fit(ratings)
        error, goal = rmse(model.predict(*test[:2], times=test[3]), test[2]), ""
        if workload == "ml-100k-u1":
            goal = verdict(f"below {MAX_RMSE_WITH_EXTRAS}", error < MAX_RMSE_WITH_EXTRAS)
        yield Row(f"RMSE of BayesianSVD with {name}", workload, f"{error:.4f}", target=goal)


def _generated_rows(workload: str, settings: Settings) -> Iterator[Row]:
    """Fit each model in a process of its own, whose peak includes building the ratings."""
    label = workloads.label(workload)
    workloads.load(workload)  # so that neither process has to generate it
    (seconds, error, peak), (theirs, peer_error, _) = (
        (*json.loads(printed), peak)
        for name in ("BayesianSVD", "SVD")
        for _, peak, printed in [
            peak_memory.of_code(_FIT_GENERATED, workload, name, settings.threads)
        ]
    )
    goal = verdict("lower", error < peer_error)
    yield Row("RMSE of BayesianSVD()", label, f"{error:.4f}", f"own SVD {peer_error:.4f}", "", goal)
    yield Row("BayesianSVD().fit", label, duration(seconds), f"own SVD {duration(theirs)}")
    goal = verdict(f"at most {MAX_BYTES / 1e9:g} GB", peak <= MAX_BYTES) * (workload == "100M")
    yield Row("BayesianSVD().fit, peak memory", label, f"{peak / 1e9:.2f} GB", target=goal)


def myfm(train: Columns, test: Columns) -> tuple[Callable, Callable]:
    """Return a function that fits myFM, and one that gives the RMSE of its result."""
    with warnings.catch_warnings(action="ignore"):  # it imports the deprecated pkg_resources
        from myfm import MyFMRegressor, RelationBlock

    n_train = len(train[2])
    users, items = (
        np.unique(np.append(train[side], test[side]), return_inverse=True)[1] for side in (0, 1)
    )
    shape = users.max() + 1, items.max() + 1
    rated = sparse.csr_matrix((np.ones(n_train), (users[:n_train], items[:n_train])), shape)

    def described(has: sparse.csr_matrix) -> sparse.csr_matrix:
        """A row's own id, and then those on the other side that it shares a rating with."""
        scaled = sparse.diags(has.getnnz(axis=1).clip(1) ** -0.5) @ has
        return sparse.hstack([sparse.identity(has.shape[0]), scaled], "csr")

    sides = (users, described(rated)), (items, described(rated.T.tocsr()))
    known, asked = (
        [RelationBlock(indices[part], matrix) for indices, matrix in sides]
        for part in (slice(n_train), slice(n_train, None))
    )

    def fit() -> MyFMRegressor:
        groups = [*shape, *shape[::-1]]
        with contextlib.redirect_stderr(io.StringIO()):  # it draws a progress bar
            return MyFMRegressor(MYFM_RANK).fit(
                None, train[2].astype(float), known, n_iter=MYFM_ITERATIONS, group_shapes=groups
            )

    def error_of(model: MyFMRegressor) -> float:
        return rmse(model.predict(None, asked).clip(train[2].min(), train[2].max()), test[2])

    return fit, error_of
