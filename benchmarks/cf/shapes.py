"""From a frame to each item's 100 nearest neighbours by cosine, on ratings unlike Netflix's.

The peer factorises the ids with pandas, and then takes the quicker of similaripy and, for few
items, a dense product in NumPy. Its cosine needs one sum a pair, and ours three.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import peers, workloads
from benchmarks.harness.measure import Settings, best_time, require_close
from benchmarks.harness.report import Row, compare_times
from ptree_cf.datasets import Generated, netflix_like

N = 100
FEW_ITEMS = 2000  # up to this many, the dense product is tried too


def _string_ids() -> Generated:
    users, items, values = workloads.load("1M")
    return Generated(
        np.char.add("id", users.astype(str)), np.char.add("id", items.astype(str)), values
    )


def _half_stars() -> Generated:
    users, items, values = workloads.load("1M")
    is_lowered = np.random.default_rng(0).random(len(values)) < 0.5
    return Generated(users, items, values - is_lowered / 2)


def _six_decimals() -> Generated:
    users, items, values = workloads.load("1M")
    noise = np.random.default_rng(0).random(len(values))
    return Generated(users, items, (values - noise).round(6))


def _dense_continuous() -> Generated:
    """Ratings shaped like those of the Jester jokes: -10 to 10, with two decimals."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((70_000, 100)) < 0.6)
    interactions = (rng.normal(size=(70_000, 3)) @ rng.normal(size=(3, 100)))[users, items]
    values = 2 * interactions + rng.normal(0, 3, len(users))
    return Generated(users, items, values.clip(-10, 10).round(2))


def _more_items_than_users() -> Generated:
    users, items, values = workloads.load("1M")
    return Generated(users % 600, items, values)


SHAPES: dict[str, Callable[[], Generated]] = {
    "tiny": partial(netflix_like, 100, 50),
    "string-ids": _string_ids,
    "half-stars": _half_stars,
    "six-decimals": _six_decimals,
    "dense-continuous": _dense_continuous,
    "more-items": _more_items_than_users,
}
WORKLOADS = (*SHAPES, *workloads.REAL)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload in SHAPES:
        triples, label = SHAPES[workload](), workloads.label(workload)
    elif path := workloads.find_real(workload):
        triples, label = workloads.split_real(path)[0], workload
    else:
        return
    frame = pd.DataFrame(dict(zip(("user", "item", "rating"), triples, strict=True)))
    frame = frame.drop_duplicates(["user", "item"])
    model = cf.ItemKNN(similarity="cosine", correction=None, threads=settings.threads)
    ours, table = best_time(
        settings.repeats, lambda: model.fit(cf.Ratings.from_frame(frame)).similar_items(n=N)
    )
    for item, other, similarity, _ in table.gather_every(1 + len(table) // 5).rows():
        both = pd.merge(*(frame[frame["item"] == each] for each in (item, other)), on="user")
        x, y = (both[name].to_numpy(float) for name in ("rating_x", "rating_y"))
        require_close(similarity, x @ y / np.sqrt(x @ x * (y @ y)), 1e-6, "a cosine")
    times = {"similaripy": best_time(settings.repeats, _by_similaripy, frame, settings.threads)[0]}
    if frame["item"].nunique() <= FEW_ITEMS:
        times["NumPy"] = best_time(settings.repeats, _by_numpy, frame)[0]
    peer = min(times, key=times.__getitem__)
    yield compare_times(f"frame to {N} nearest", label, ours, peer, times[peer], 1)


def _by_item(frame: pd.DataFrame) -> sparse.coo_array:
    indices = tuple(pd.factorize(frame[name])[0] for name in ("item", "user"))
    return sparse.coo_array((frame["rating"].to_numpy(np.float32), indices))


def _by_similaripy(frame: pd.DataFrame, threads: int) -> sparse.csr_array:
    return peers.similaripy_cosine(_by_item(frame).tocsr(), N, threads)


def _by_numpy(frame: pd.DataFrame) -> np.ndarray:
    """The same cosine as ours, over the co-raters, in single precision."""
    ratings = _by_item(frame).toarray()
    squares = np.square(ratings) @ (ratings != 0).T.astype(np.float32)
    cosines = ratings @ ratings.T / np.sqrt(squares * squares.T).clip(1e-9)
    return np.argsort(-cosines)[:, :N]
