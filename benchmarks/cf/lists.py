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
from benchmarks.harness.measure import Settings, require, require_close, time_peer, timed
from benchmarks.harness.reference import Reference
from benchmarks.harness.report import Row, race, rates

WORKLOADS = ("1M", "10M")
ALL_TARGET, ONE_TARGET = 3, 1
N, NEIGHBORS, SINGLY = 10, 100, 1000


def run(workload: str, settings: Settings) -> Iterator[Row]:
    data, label = workloads.load(workload), workloads.label(workload)
    fits, firsts = [], []
    for _ in range(settings.repeats):
        fit, model = timed(cf.ItemKNN(threads=settings.threads).fit, cf.Ratings(*data))
        first, lists = timed(model.recommend, None, N)
        fits.append(fit)
        firsts.append(first)
    users, reference = model.ratings.users.tolist(), Reference(data)
    require(len(lists) == N * len(users), "not a whole list for each user")
    for user in users[:: len(users) // 5]:
        _, _, items, scores, _ = lists.filter(user=user)
        expected = reference.list_scores(user, items.to_numpy(), NEIGHBORS)
        require_close(scores, expected, 1e-4, f"the list of user {user}")
    singly, _ = time_peer(settings.repeats, lambda: [model.recommend(u, N) for u in users[:SINGLY]])

    seen = sparse.csr_matrix((np.ones(len(data.users)), (data.users, data.items)))
    peer = CosineRecommender(K=NEIGHBORS, num_threads=settings.threads)
    with warnings.catch_warnings(action="ignore"):  # it warns of a conversion of its own
        peer_fit, _ = timed(peer.fit, seen, False)
    peer_all, (found, _) = time_peer(settings.repeats, peer.recommend, np.array(users), seen, N)
    require(found.shape == (len(users), N), "implicit gave no list for some user")
    peer_singly, _ = time_peer(
        settings.repeats, lambda: [peer.recommend(u, seen[u], N) for u in users[:SINGLY]]
    )
    yield race("ItemKNN.fit", label, min(fits), "implicit", peer_fit)
    for work, count, ours, theirs, target in (
        ("top 10, all users", len(users), min(firsts), peer_all, ALL_TARGET),
        ("top 10, one user a call", SINGLY, singly, peer_singly, ONE_TARGET),
    ):
        yield rates(work, label, count / ours, "implicit", count / theirs, target)
