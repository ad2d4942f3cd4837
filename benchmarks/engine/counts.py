"""Counting the set bits in an AND of 2, 4 and 8 trees, beside pyroaring and bitarray.

In the random layout each row is set on its own. In the clustered layout the rows are cut into runs
of random (geometric) length, 1,000 on average, and a random share of the runs is set whole.
"""

import statistics
from array import array
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from timeit import timeit

import numpy as np
from bitarray import bitarray
from bitarray.util import count_and
from numpy.typing import NDArray
from pyroaring import BitMap

import ptree
from benchmarks.harness.measure import Settings, require
from benchmarks.harness.report import Row, compare_times, speed_target, times, verdict

WORKLOADS = ("bits",)
ROWS = 10_000_000
MEAN_RUN = 1_000
LAYOUTS = ("random", "clustered")
DENSITIES = (0.001, 0.01, 0.05, 0.5)
TREE_COUNTS = (2, 4, 8)
ROUNDS_PER_REPEAT = 5
ROUND_SECONDS = 0.005
MEAN_TARGET = 2
WORST_TARGET = 0.7
SIZE_TARGET = 1.5

Contender = tuple[str, Callable[[], int]]


def run(workload: str, settings: Settings) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    speeds, sizes = {}, {}
    for layout, density in product(LAYOUTS, DENSITIES):
        shape = f"{layout} {density:.1%}"
        columns = [_column(layout, density, rng) for _ in range(max(TREE_COUNTS))]
        trees = [ptree.PTree.from_bools(column) for column in columns]
        bitmaps, bits = list(map(_bitmap, columns)), list(map(_bitarray, columns))
        # Many of the ANDs are empty, so their counts alone would not expose an empty tree.
        for tree, column in zip(trees, columns, strict=True):
            require(np.array_equal(tree.to_bools(), column), f"{shape}: a tree lost its bits")
        sizes[shape] = sum(t.nbytes for t in trees) / sum(len(b.serialize()) for b in bitmaps)

        for n_trees in TREE_COUNTS:
            contenders = [
                ("ours", partial(ptree.count_all, *trees[:n_trees])),
                *_peers(bitmaps[:n_trees], bits[:n_trees]),
            ]
            expected = np.count_nonzero(np.logical_and.reduce(columns[:n_trees]))
            for name, count in contenders:
                require(count() == expected, f"{name} miscounts {n_trees} trees, {shape}")
            best = _best_times(contenders, ROUNDS_PER_REPEAT * settings.repeats)
            ours = best.pop("ours")
            peer = min(best, key=best.__getitem__)
            speeds[f"{n_trees} trees, {shape}"] = best[peer] / ours
            yield compare_times(f"count an AND of {n_trees}", _label(shape), ours, peer, best[peer])

    yield from _summary(speeds, sizes)


def _label(shape: str) -> str:
    return f"{ROWS // 10**6}M rows, {shape} (generated)"


def _summary(speeds: dict[str, float], sizes: dict[str, float]) -> Iterator[Row]:
    mean = statistics.geometric_mean(speeds.values())
    slowest, largest = min(speeds, key=speeds.__getitem__), max(sizes, key=sizes.__getitem__)
    for work, case, ratio, target in (
        ("count, geometric mean", f"{len(speeds)} cases", mean, MEAN_TARGET),
        ("count, worst case", slowest, speeds[slowest], WORST_TARGET),
    ):
        yield Row(work, _label(case), "", "the faster", times(ratio), speed_target(ratio, target))
    yield Row(
        "worst size, ours over the peer's",
        _label(largest),
        "",
        "pyroaring, serialised",
        times(sizes[largest]),
        verdict(f"at most {SIZE_TARGET}x", sizes[largest] <= SIZE_TARGET),
    )


def _column(layout: str, density: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    if layout == "random":
        return rng.random(ROWS) < density
    runs = ROWS // MEAN_RUN
    cuts = np.sort(rng.choice(ROWS, runs - 1, replace=False))
    return np.repeat(rng.permutation(runs) < density * runs, np.diff(cuts, prepend=0, append=ROWS))


def _bitmap(column: NDArray[np.bool_]) -> BitMap:
    bitmap = BitMap(array("I", np.flatnonzero(column).astype(np.uint32).tobytes()))
    bitmap.run_optimize()
    return bitmap


def _bitarray(column: NDArray[np.bool_]) -> bitarray:
    bits = bitarray()
    bits.pack(column.tobytes())
    return bits


def _peers(bitmaps: list[BitMap], bits: list[bitarray]) -> list[Contender]:
    """The peers' quickest idioms, none of which builds the last AND."""
    if len(bitmaps) == 2:
        return [
            ("pyroaring", partial(bitmaps[0].intersection_cardinality, bitmaps[1])),
            ("bitarray", partial(count_and, *bits)),
        ]
    *most, last = bitmaps
    return [
        ("pyroaring", lambda: BitMap.intersection(*most).intersection_cardinality(last)),
        ("pyroaring", partial(_in_place, BitMap.intersection_cardinality, *bitmaps)),
        ("bitarray", partial(_in_place, count_and, *bits)),
    ]


def _in_place(count: Callable[..., int], *operands: BitMap | bitarray) -> int:
    both = operands[0] & operands[1]
    for operand in operands[2:-1]:
        both &= operand
    return count(both, operands[-1])


def _best_times(contenders: list[Contender], rounds: int) -> dict[str, float]:
    """Seconds a call, by name. Taking turns gives everyone the same share of a noisy machine."""
    calls = [max(3, int(ROUND_SECONDS * 3 / timeit(count, number=3))) for _, count in contenders]
    best = {name: float("inf") for name, _ in contenders}
    for _ in range(rounds):
        for (name, count), number in zip(contenders, calls, strict=True):
            best[name] = min(best[name], timeit(count, number=number) / number)
    return best
