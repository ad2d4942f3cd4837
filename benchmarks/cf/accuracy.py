"""RMSE and NDCG@10 on real ratings, beside Surprise and implicit.

Everyone has their defaults. implicit's cosine k-NN is scored with our 100 neighbours, and with its
own 20. As in our lists, popular items fill its short ones. NumPy scores every side's answers.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import surprise

import ptree_cf as cf
from benchmarks.harness import logs, peers, workloads
from benchmarks.harness.measure import Settings, require, rmse
from benchmarks.harness.report import Row
from benchmarks.harness.workloads import Triples
from benchmarks.logs import ours
from benchmarks.logs.peers import item_weights_scorer, lists

WORKLOADS = tuple(workloads.REAL)
RATING_MODELS = cf.ItemKNN, cf.UserKNN, cf.SlopeOne, cf.SVD, cf.LocalSVD, cf.Blend, cf.Baseline
TOP_N_MODELS = (
    cf.ItemKNN,
    cf.UserKNN,
    cf.EASE,
    cf.Popular,
    cf.SVD,
    cf.Blend,
    cf.SlopeOne,
    cf.Baseline,
)
N = 10
NEIGHBORS = 100, 20


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (path := workloads.find_real(workload)) is None:
        return
    train, test = workloads.split_real(path)
    ratings, trainset = cf.Ratings(*train), peers.surprise_trainset(*train)
    peer_models = {
        cf.ItemKNN: ("KNNBaseline", peers.surprise_knn().fit(trainset)),
        cf.SVD: ("SVD", surprise.SVD(random_state=0).fit(trainset)),
    }
    for make in RATING_MODELS:
        predicted = make(threads=settings.threads).fit(ratings).predict(*test[:2])
        require(np.isfinite(predicted).all(), f"{make.__name__} left a pair unpredicted")
        error = rmse(predicted, test[2])
        peer = ""
        if make in peer_models:
            name, peer_model = peer_models[make]
            peer_error = rmse(peers.surprise_predict(peer_model, *test[:2]), test[2])
            peer = f"Surprise {name} {peer_error:.4f}"
        yield Row(f"RMSE of {make.__name__}()", workload, f"{error:.4f}", peer)
    del peer_models
    yield from _genre_rows(path, ratings, test, workload)

    task = logs.load(workload)  # It has the same split, with users and items numbered from 0.
    ratings = cf.Ratings(task.train.users, task.train.items, train[2])

    def ndcg(items: np.ndarray) -> str:
        return f"{logs.score(task, items, include_seen=False)['NDCG']:.3f}"

    def implicit_ndcg(neighbors: int) -> str:
        cosine = peers.implicit_cosine(task.train.counts(), neighbors, settings.threads)
        return ndcg(lists(item_weights_scorer(cosine.similarity), task, N, include_seen=False))

    theirs = ", ".join(f"{implicit_ndcg(k)} with {k} neighbours" for k in NEIGHBORS)
    for make in TOP_N_MODELS:
        model = make(threads=settings.threads).fit(ratings)
        score = ndcg(ours.lists(model, task, N, include_seen=False))
        peer = f"implicit cosine {theirs}" if make is cf.ItemKNN else ""
        yield Row(f"NDCG@{N} of {make.__name__}()", workload, score, peer)


def _genre_rows(path: Path, ratings: cf.Ratings, test: Triples, workload: str) -> Iterator[Row]:
    """SVD's RMSE with and without genres, by how many ratings the test item has in training."""
    if not (movies := path.with_stem("movies")).exists():
        return
    genres = cf.read_items(movies, like=ratings)
    plain, described = (
        cf.SVD(item_features=each).fit(ratings).predict(*test[:2]) for each in (None, genres)
    )
    counts = dict(zip(ratings.items.tolist(), ratings.columns.counts, strict=True))
    raters = np.array([counts.get(item, 0) for item in test[1].tolist()])
    for name, rows in (
        ("no", raters == 0),
        ("1 to 5", (raters > 0) & (raters <= 5)),
        ("any", raters >= 0),
    ):
        error, without = (f"{rmse(each[rows], test[2][rows]):.4f}" for each in (described, plain))
        work = f"RMSE of SVD with genres, {rows.sum():,} pairs of items with {name} ratings"
        yield Row(work, workload, error, f"without genres {without}")
