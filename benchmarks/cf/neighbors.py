"""Each item's 100 nearest neighbours, for each similarity, beside similaripy's cosine from CSR.

similaripy is the peer because implicit's ``CosineRecommender`` is slower on 10M and the long tail.
Our time covers ``fit`` and ``similar_items``, on saved ratings that are loaded afresh
for each repeat.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import peak_memory, peers, workloads
from benchmarks.harness.measure import Settings, best_time, require, require_close, timed
from benchmarks.harness.reference import Reference, items_across_popularity
from benchmarks.harness.report import Row, compare_times, verdict

PLAIN = ("cosine", "pearson", "cooccurrence")
CENTERED = ("adjusted_cosine", "combined", "baseline")
TARGETS = {"long-tail": (2, 2), "10M": (6, 6), "100M": (15, 10)}  # ratios: plain, centred
WORKLOADS = tuple(TARGETS)
MEMORY_WORKLOAD = "100M"
MAX_GB = 2.5
N = 100
TOLERANCE = 1e-4  # an offset half-way between two units may round either way
IN_A_FRESH_PROCESS = f"""
import ptree_cf as cf
store, name, answer = sys.argv[1:]
cf.ItemKNN(similarity=name).fit(cf.load(store)).similar_items(n={N}).write_parquet(answer)
"""


def run(workload: str, settings: Settings) -> Iterator[Row]:
    label = workloads.label(workload)
    with workloads.scratch_file("ratings") as store:
        reference = _prepare(workload, store)
        items = items_across_popularity(reference.item_counts)
        theirs = _similaripy(reference.ratings, items, settings)

        for name in PLAIN + CENTERED:
            expected = reference.similarities(name, items)
            seconds = []
            for _ in range(settings.repeats):
                elapsed, table = timed(_nearest, cf.load(store), name, settings.threads)
                _check(table, name, items, *expected)
                seconds.append(elapsed)
            work = f"{N} nearest, {name}"
            plain_target, centered_target = TARGETS[workload]
            target = centered_target if name in CENTERED else plain_target
            yield compare_times(work, label, min(seconds), "similaripy cosine", theirs, target)

            if workload != MEMORY_WORKLOAD:
                continue
            answer = store.with_name("answer.parquet")
            _, peak, _ = peak_memory.of_code(IN_A_FRESH_PROCESS, store, name, answer)
            require(pl.read_parquet(answer).equals(table), f"{name}: it found other neighbours")
            goal = verdict(f"at most {MAX_GB} GB", peak <= MAX_GB * 1e9) if name in PLAIN else ""
            yield Row(f"{work}: process peak", label, f"{peak / 1e9:.2f} GB", target=goal)


def _prepare(workload: str, store: Path) -> Reference:
    data = workloads.load(workload)
    cf.Ratings(*data).save(store)
    return Reference(data)


def _nearest(ratings: cf.Ratings, similarity: str, threads: int) -> pl.DataFrame:
    return cf.ItemKNN(similarity=similarity, threads=threads).fit(ratings).similar_items(n=N)


def _similaripy(by_item: sparse.csr_array, items: NDArray, settings: Settings) -> float:
    seconds, found = best_time(
        settings.repeats, peers.similaripy_cosine, by_item.astype(np.float32), N, settings.threads
    )
    # Its norms run over all of an item's raters, where ours run over the co-raters.
    norms = np.sqrt(by_item.power(2).sum(axis=1)).clip(min=1)
    cosines = (by_item @ by_item[items].toarray().T).T / np.outer(norms[items], norms)
    for item, listed, row in zip(items, found[items].toarray(), cosines, strict=True):
        require_close(_largest(listed), _largest(row), 1e-3, f"similaripy, item {item}")
    return seconds


def _check(
    table: pl.DataFrame, name: str, items: NDArray, similarities: NDArray, supports: NDArray
) -> None:
    for item, similarity, support in zip(items.tolist(), similarities, supports, strict=True):
        listed, what = table.filter(pl.col("item") == item), f"{name}, item {item}"
        neighbors, values = listed["neighbor"].to_numpy(), listed["similarity"].to_numpy()
        require(len(set(neighbors)) == len(neighbors) <= N, f"{what}: repeated or extra rows")
        require_close(listed["support"].to_numpy(), support[neighbors], 0, f"{what}, supports")
        require_close(values, similarity[neighbors], TOLERANCE, f"{what}, similarities")
        require_close(_largest(values), _largest(similarity), TOLERANCE, f"{what}, the nearest")


def _largest(values: NDArray) -> NDArray:
    """The N largest positive values, padded with zeros: the same however ties were broken."""
    return np.sort(np.concatenate([values, np.zeros(N)]))[-N:]
