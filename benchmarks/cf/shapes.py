"""Ratings of other shapes than Netflix's, from a frame to the 100 nearest of every item by cosine.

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
from benchmarks.harness.measure import Settings, require_close, time_peer
from benchmarks.harness.report import Row, race
from ptree_cf.datasets import Generated, netflix_like

N, FEW_ITEMS = 100, 2000


def _changed(change: Callable[[Generated, np.ndarray], dict]) -> Generated:
    data = workloads.load("1M")
    return data._replace(**change(data, np.random.default_rng(0).random(len(data.values))))


def _dense() -> Generated:
    """As the Jester jokes are: -10 to 10, with two decimals."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((70_000, 100)) < 0.6)
    tastes = (rng.normal(size=(70_000, 3)) @ rng.normal(size=(3, 100)))[users, items]
    return Generated(
        users, items, (2 * tastes + rng.normal(0, 3, len(users))).clip(-10, 10).round(2)
    )


SHAPES: dict[str, Callable[[], Generated]] = {
    "tiny": partial(netflix_like, 100, 50),
    "string-ids": partial(
        _changed,
        lambda d, _: {k: np.char.add("id", getattr(d, k).astype(str)) for k in d._fields[:2]},
    ),
    "half-stars": partial(_changed, lambda d, noise: {"values": d.values - (noise < 0.5) / 2}),
    "six-decimals": partial(_changed, lambda d, noise: {"values": (d.values - noise).round(6)}),
    "dense-continuous": _dense,
    "more-items": partial(_changed, lambda d, _: {"users": d.users % 600}),
}
WORKLOADS = (*SHAPES, *workloads.REAL)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload in SHAPES:
        cells, label = SHAPES[workload](), workloads.label(workload)
    elif path := workloads.find_real(workload):
        cells, label = workloads.split_real(path)[0], workload
    else:
        return
    frame = pd.DataFrame(dict(zip(("user", "item", "rating"), cells, strict=True)))
    frame = frame.drop_duplicates(["user", "item"])
    model = cf.ItemKNN(similarity="cosine", correction=None, threads=settings.threads)
    ours, table = time_peer(
        settings.repeats, lambda: model.fit(cf.Ratings.from_frame(frame)).similar_items(n=N)
    )
    for item, other, similarity, _ in table.gather_every(1 + len(table) // 5).rows():
        both = pd.merge(*(frame[frame["item"] == each] for each in (item, other)), on="user")
        x, y = (both[name].to_numpy(float) for name in ("rating_x", "rating_y"))
        require_close(similarity, x @ y / np.sqrt(x @ x * (y @ y)), 1e-6, "a cosine")
    times = {"similaripy": time_peer(settings.repeats, _by_similaripy, frame, settings.threads)[0]}
    if frame["item"].nunique() <= FEW_ITEMS:
        times["NumPy"] = time_peer(settings.repeats, _by_numpy, frame)[0]
    peer = min(times, key=times.__getitem__)
    yield race(f"frame to {N} nearest", label, ours, peer, times[peer], 1)


def _by_item(frame: pd.DataFrame) -> sparse.coo_array:
    places = tuple(pd.factorize(frame[name])[0] for name in ("item", "user"))
    return sparse.coo_array((frame["rating"].to_numpy(np.float32), places))


def _by_similaripy(frame: pd.DataFrame, threads: int) -> sparse.csr_array:
    return peers.similaripy_cosine(_by_item(frame).tocsr(), N, threads)


def _by_numpy(frame: pd.DataFrame) -> np.ndarray:
    """The same cosine as ours, over the co-raters, in single precision."""
    ratings = _by_item(frame).toarray()
    squares = np.square(ratings) @ (ratings != 0).T.astype(np.float32)
    cosines = ratings @ ratings.T / np.sqrt(squares * squares.T).clip(1e-9)
    return np.argsort(-cosines)[:, :N]
