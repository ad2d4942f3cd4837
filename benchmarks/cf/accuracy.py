"""RMSE and NDCG@10 with default options on real ratings, beside Surprise and implicit."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import surprise
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import peers, workloads
from benchmarks.harness.measure import Settings, require, rmse
from benchmarks.harness.reference import ndcg
from benchmarks.harness.report import Row, verdict
from benchmarks.harness.workloads import Cells

WORKLOADS = tuple(workloads.REAL)
# For each workload. ItemKNN's are those of its formulas in dense NumPy, with a margin of 0.0005.
MOST_RMSE = {
    cf.ItemKNN: (0.9117, 0.8457, 1.5342),
    cf.SVD: (0.910, 0.857, 1.545),
    cf.Blend: (0.900, 0.839, 1.532),
}
LEAST_NDCG = {cf.ItemKNN: (0.39, 0.32, 0.13), cf.EASE: (0.44, 0.365, 0.135)}
RATING_MODELS = cf.ItemKNN, cf.UserKNN, cf.SlopeOne, cf.SVD, cf.LocalSVD, cf.Blend, cf.Baseline
LIST_MODELS = cf.ItemKNN, cf.UserKNN, cf.EASE, cf.Popular, cf.SVD, cf.Blend
N = 10


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (path := workloads.find_real(workload)) is None:
        return
    (train, test), at = workloads.split_real(path), WORKLOADS.index(workload)
    ratings, trainset = cf.Ratings(*train), peers.surprise_trainset(*train)
    rivals = {
        cf.ItemKNN: ("KNNBaseline", peers.surprise_fit(trainset)),
        cf.SVD: ("SVD", surprise.SVD(random_state=0).fit(trainset)),
    }
    for make in RATING_MODELS:
        predicted = make(threads=settings.threads).fit(ratings).predict(*test[:2])
        require(np.isfinite(predicted).all(), f"{make.__name__} left a pair unpredicted")
        error, peer, goal = rmse(predicted, test[2]), "", ""
        if make in rivals:
            name, rival = rivals[make]
            peer = f"Surprise {name} {rmse(peers.surprise_predict(rival, *test[:2]), test[2]):.4f}"
        if make in MOST_RMSE:
            goal = verdict(f"at most {MOST_RMSE[make][at]}", error <= MOST_RMSE[make][at])
        yield Row(f"RMSE of {make.__name__}()", workload, f"{error:.4f}", peer, target=goal)
    yield from _features(path, ratings, test, workload)

    known = ratings.users[np.isin(ratings.users, test[0])]
    for make in LIST_MODELS:
        lists = make(threads=settings.threads).fit(ratings).recommend(known, N)
        score, peer, goal = ndcg(known, lists["item"].to_numpy().reshape(-1, N), *test[:2]), "", ""
        if make is cf.ItemKNN:
            peer = f"implicit cosine {ndcg(known, _implicit(ratings, known), *test[:2]):.3f}"
        if make in LEAST_NDCG:
            goal = verdict(f"at least {LEAST_NDCG[make][at]}", score >= LEAST_NDCG[make][at])
        yield Row(f"NDCG@{N} of {make.__name__}()", workload, f"{score:.3f}", peer, target=goal)


def _features(path: Path, ratings: cf.Ratings, test: Cells, workload: str) -> Iterator[Row]:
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
        ours, without = (f"{rmse(each[rows], test[2][rows]):.4f}" for each in (described, plain))
        work = f"RMSE of SVD with genres, {rows.sum():,} pairs of items with {name} ratings"
        yield Row(work, workload, ours, f"without genres {without}")


def _implicit(ratings: cf.Ratings, users: np.ndarray) -> np.ndarray:
    rows, columns, _ = ratings.to_coo()
    seen, peer = sparse.csr_matrix((np.ones(len(rows)), (rows, columns))), CosineRecommender()
    with warnings.catch_warnings(action="ignore"):  # it warns of a conversion of its own
        peer.fit(seen, show_progress=False)
    places = ratings.users.searchsorted(users)
    return ratings.items[peer.recommend(places, seen[places], N)[0]]
