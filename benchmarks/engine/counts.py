"""Counting the rows in an AND of 2 to 8 trees, and building `a & b`, `a | b` and `~a`.

The targets are against pyroaring. A count that the uncompressed bitarray does faster than pyroaring
gets a second row. Nobody uses threads.

In the random layout each row is set on its own. In the others the rows are cut into runs of random
(geometric) length, and a random share of the runs is set whole. The densities lie on both sides of
those at which either library changes from arrays to bitsets: 4.5% for us, and 6.25% for pyroaring.
"""

import operator
import statistics
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import product
from timeit import timeit
from typing import Any

import numpy as np
from bitarray import bitarray
from bitarray.util import count_and
from numpy.typing import NDArray
from pyroaring import BitMap

import ptree
from benchmarks.harness.measure import Settings, on_one_cpu, require
from benchmarks.harness.report import Row, compare_times, speed_target, times

WORKLOADS = ("bits",)
ROWS = 10_000_000
MEAN_RUNS = {"random": 1, "runs of 30": 30, "runs of 1,000": 1_000}
DENSITIES = (0.002, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1, 0.25, 0.5, 0.9)
TREE_COUNTS = (2, 3, 4, 8)
ROUNDS_PER_REPEAT = 4
ROUND_SECONDS = 0.001
MEAN_TARGET = 2.5
WORST_TARGET = 0.9

Column = NDArray[np.bool_]
Contender = tuple[str, Callable[[], Any]]
Race = tuple[str, list[Contender]]  # the work, and those who do it
Speeds = dict[tuple[str, str], dict[str, float]]  # by kind of work and peer, and then by case


def run(workload: str, settings: Settings) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    speeds: Speeds = defaultdict(dict)
    sizes = {}
    for (layout, mean_run), density in product(MEAN_RUNS.items(), DENSITIES):
        shape = f"{layout}, {density:.1%}"
        columns = [_column(mean_run, density, rng) for _ in range(max(TREE_COUNTS))]
        trees, bitmaps = list(map(ptree.PTree.from_bools, columns)), list(map(_bitmap, columns))
        # Many of the ANDs are empty, so their counts alone would not expose an empty tree.
        for tree, column in zip(trees, columns, strict=True):
            require(np.array_equal(tree.to_bools(), column), f"{shape}: a tree lost its bits")
        sizes[shape] = sum(t.nbytes for t in trees) / sum(len(b.serialize()) for b in bitmaps)

        for kind, races in ("count", _counts), ("build", _builds):
            for work, contenders in races(columns, trees, bitmaps):
                with on_one_cpu():
                    best = _best_times(contenders, ROUNDS_PER_REPEAT * settings.repeats)
                ours = best.pop("ours")
                fastest = min(best, key=best.__getitem__)
                speeds[kind, "pyroaring"][f"{work}, {shape}"] = best["pyroaring"] / ours
                if "bitarray" in best:
                    speeds[kind, "the faster"][f"{work}, {shape}"] = best[fastest] / ours
                for peer in dict.fromkeys(["pyroaring", fastest]):
                    yield compare_times(f"{kind} {work}", _label(shape), ours, peer, best[peer])

    yield from _summary(speeds, sizes)


def _counts(
    columns: list[Column], trees: list[ptree.PTree], bitmaps: list[BitMap]
) -> Iterator[Race]:
    bits = list(map(_bitarray, columns))
    for n_trees in TREE_COUNTS:
        contenders = [
            ("ours", partial(ptree.count_all, *trees[:n_trees])),
            *_peers(bitmaps[:n_trees], bits[:n_trees]),
        ]
        expected = np.count_nonzero(reduce(operator.and_, columns[:n_trees]))
        for name, count in contenders:
            require(count() == expected, f"{name} miscounts {n_trees} trees")
        yield f"an AND of {n_trees}", contenders


def _builds(
    columns: list[Column], trees: list[ptree.PTree], bitmaps: list[BitMap]
) -> Iterator[Race]:
    for work, operation, n_operands, peer in (
        ("a AND b", operator.and_, 2, partial(operator.and_, *bitmaps[:2])),
        ("a OR b", operator.or_, 2, partial(operator.or_, *bitmaps[:2])),
        ("NOT a", operator.invert, 1, partial(bitmaps[0].flip, 0, ROWS)),
    ):
        ours, expected = partial(operation, *trees[:n_operands]), operation(*columns[:n_operands])
        require(np.array_equal(ours().to_bools(), expected), f"our {work} has other rows")
        require(peer() == _bitmap(expected), f"pyroaring's {work} has other rows")
        yield work, [("ours", ours), ("pyroaring", peer)]


def _label(shape: str) -> str:
    return f"{ROWS // 10**6}M rows, {shape} (generated)"


def _summary(speeds: Speeds, sizes: dict[str, float]) -> Iterator[Row]:
    for (kind, peer), ratios in speeds.items():
        mean, slowest = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
        for work, case, ratio, target in (
            ("geometric mean", f"{len(ratios)} cases", mean, MEAN_TARGET * (kind == "count")),
            ("worst case", slowest, ratios[slowest], WORST_TARGET),
        ):
            goal = speed_target(ratio, target) if target and peer == "pyroaring" else ""
            yield Row(f"{kind}, {work}", _label(case), "", peer, times(ratio), goal)
    largest = max(sizes, key=sizes.__getitem__)
    yield Row(
        "worst size, ours over the peer's",
        _label(largest),
        "",
        "pyroaring, serialised",
        times(sizes[largest]),
    )


def _column(mean_run: int, density: float, rng: np.random.Generator) -> Column:
    if mean_run == 1:
        return rng.random(ROWS, np.float32) < density
    runs = ROWS // mean_run
    cuts = np.sort(rng.integers(ROWS, size=runs - 1))
    return np.repeat(rng.permutation(runs) < density * runs, np.diff(cuts, prepend=0, append=ROWS))


def _bitmap(column: Column) -> BitMap:
    bitmap = BitMap(array("I", np.flatnonzero(column).astype(np.uint32).tobytes()))
    bitmap.run_optimize()
    return bitmap


def _bitarray(column: Column) -> bitarray:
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
    calls = [max(2, int(ROUND_SECONDS * 2 / timeit(work, number=2))) for _, work in contenders]
    best = {name: float("inf") for name, _ in contenders}
    for _ in range(rounds):
        for (name, work), number in zip(contenders, calls, strict=True):
            best[name] = min(best[name], timeit(work, number=number) / number)
    return best
