"""Each item's 100 nearest neighbours, for each similarity, beside similaripy's cosine from CSR.

similaripy is the peer because implicit's ``CosineRecommender`` is slower on 10M and the long tail.
It is timed once for all our similarities. Its cosine has norms over all of an item's raters and no
shrinkage, and needs one sum a pair. Ours have norms over a pair's co-raters and are shrunk, and
need up to six. Our time covers ``fit`` and ``similar_items``, on saved ratings that are loaded
afresh for each run. By default a fit also keeps every similarity, for ``predict``. With
``memory=0`` it keeps only the nearest, as the peer does.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

import ptree_cf as cf
from benchmarks.harness import peak_memory, peers, workloads
from benchmarks.harness.measure import (
    LONG_PATIENCE,
    Afresh,
    Settings,
    best_times,
    require,
    require_close,
)
from benchmarks.harness.reference import Reference, items_across_popularity
from benchmarks.harness.report import Row, compare_times

DEFAULT = "auto"  # It stands for "baseline", with co-occurrences for lists.
SIMILARITIES = (
    "cosine",
    "pearson",
    "cooccurrence",
    "adjusted_cosine",
    "combined",
    "baseline",
    DEFAULT,
)
WORKLOADS = "long-tail", "10M", "100M"
LARGEST = "100M"  # Only this has targets, and rows for memory.
TARGETS = {"cosine": 20, "pearson": 20, "adjusted_cosine": 11, "baseline": 11, DEFAULT: 11}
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
        by_item, threads = reference.ratings.astype(np.float32), settings.threads
        load = partial(cf.load, store)
        cases = list(product(SIMILARITIES, (None, 0) if workload == LARGEST else (None,)))
        (theirs, found), *results = best_times(
            settings.repeats,
            partial(peers.similaripy_cosine, by_item, N + 1, threads),  # It lists the item too.
            *(Afresh(load, partial(_nearest, *case, threads)) for case in cases),
            patience=LONG_PATIENCE,
        )
        _check_similaripy(found, reference.ratings, items)

        similarities = cache(lambda name: reference.similarities(name, items))
        for (name, memory), (ours, table) in zip(cases, results, strict=True):
            expected = similarities("baseline" if name == DEFAULT else name)
            _check(table, name, items, *expected)
            work = f"{N} nearest, {'default ItemKNN()' if name == DEFAULT else name}"
            work += "" if memory is None else ", memory=0"
            target = TARGETS.get(name) if workload == LARGEST else None
            yield compare_times(work, label, ours, "similaripy cosine", theirs, target)

            if workload == LARGEST and memory is None:
                answer = store.with_name("answer.parquet")
                _, peak, _ = peak_memory.of_code(IN_A_FRESH_PROCESS, store, name, answer)
                require(pl.read_parquet(answer).equals(table), f"{name}: it found other neighbours")
                yield Row(f"{work}: process peak", label, f"{peak / 1e9:.2f} GB")


def _prepare(workload: str, store: Path) -> Reference:
    data = workloads.load(workload)
    cf.Ratings(*data).save(store)
    return Reference(data)


def _nearest(name: str, memory: int | None, threads: int, ratings: cf.Ratings) -> pl.DataFrame:
    model = cf.ItemKNN(similarity=name, memory=memory, threads=threads)
    return model.fit(ratings).similar_items(n=N)


def _check_similaripy(found: sparse.csr_array, by_item: sparse.csr_array, items: NDArray) -> None:
    norms = np.sqrt(by_item.power(2).sum(axis=1)).clip(min=1)
    cosines = (by_item @ by_item[items].toarray().T).T / np.outer(norms[items], norms)
    for item, listed, row in zip(items, found[items].toarray(), cosines, strict=True):
        require_close(_largest(listed), _largest(row), 1e-3, f"similaripy, item {item}")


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
