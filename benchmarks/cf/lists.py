"""Top-10 lists from ``ItemKNN()``, beside implicit's cosine k-NN. Both keep 100 neighbours.

Our first call is the one timed for all users, so the indexes that it builds are charged to it.
implicit's call for one user includes taking that user's row from the matrix.
"""

import warnings
from collections.abc import Iterator

import numpy as np
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_time, require, require_close, timed
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, compare_rates, compare_times

WORKLOADS = ("1M", "10M")
ALL_USERS_TARGET = 3
ONE_USER_TARGET = 1
N = 10
NEIGHBORS = 100
SINGLE_CALLS = 1000


def run(workload: str, settings: Settings) -> Iterator[Row]:
    data, label = workloads.load(workload), workloads.label(workload)
    fits, first_calls = [], []
    for _ in range(settings.repeats):
        fit, model = timed(cf.ItemKNN(threads=settings.threads).fit, cf.Ratings(*data))
        first_call, top_n = timed(model.recommend, None, N)
        fits.append(fit)
        first_calls.append(first_call)
    users, reference = model.ratings.users.tolist(), Reference(data)
    require(len(top_n) == N * len(users), "not a whole list for each user")
    for user in users[:: len(users) // 5]:
        rows = top_n.filter(user=user)
        expected = reference.top_n_scores(user, rows["item"].to_numpy(), NEIGHBORS)
        require_close(rows["score"], expected, 1e-4, f"the list of user {user}")
    singly, _ = best_time(
        settings.repeats, lambda: [model.recommend(u, N) for u in users[:SINGLE_CALLS]]
    )

    seen = sparse.csr_matrix((np.ones(len(data.users)), (data.users, data.items)))
    peer = CosineRecommender(K=NEIGHBORS, num_threads=settings.threads)
    with warnings.catch_warnings(action="ignore"):  # it warns of a conversion of its own
        peer_fit, _ = timed(peer.fit, seen, False)
    peer_all, (found, _) = best_time(settings.repeats, peer.recommend, np.array(users), seen, N)
    require(found.shape == (len(users), N), "implicit gave no list for some user")
    peer_singly, _ = best_time(
        settings.repeats, lambda: [peer.recommend(u, seen[u], N) for u in users[:SINGLE_CALLS]]
    )
    yield compare_times("ItemKNN.fit", label, min(fits), "implicit", peer_fit)
    for work, count, ours, theirs, target in (
        ("top 10, all users", len(users), min(first_calls), peer_all, ALL_USERS_TARGET),
        ("top 10, one user a call", SINGLE_CALLS, singly, peer_singly, ONE_USER_TARGET),
    ):
        yield compare_rates(work, label, count / ours, "implicit", count / theirs, target)
