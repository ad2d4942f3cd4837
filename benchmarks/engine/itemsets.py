"""Frequent itemsets from Python lists, beside the faster of pyfim's eclat and fpgrowth."""

import math
from collections.abc import Iterator

import fim

import ptree
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_time, require
from benchmarks.harness.report import Row, compare_times

SUPPORTS = {"chess": 0.6, "retail": 0.001}
WORKLOADS = tuple(SUPPORTS)
TARGET = 2


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if (path := workloads.find_real("baskets", f"{workload}.dat")) is None:
        return
    baskets = [list(map(int, line.split())) for line in path.read_text().splitlines()]
    support, repeats = SUPPORTS[workload], 3 * settings.repeats
    ours, table = best_time(
        repeats, lambda: ptree.mining.frequent_itemsets(baskets, support, threads=settings.threads)
    )
    min_count = math.ceil(support * len(baskets))
    peers = {
        f"pyfim {name}": best_time(repeats, getattr(fim, name), baskets, "s", -min_count)
        for name in ("eclat", "fpgrowth")
    }
    fastest = min(peers, key=lambda name: peers[name][0])
    expected = sorted((sorted(items), count) for items, count in peers[fastest][1])
    require(sorted(table.rows()) == expected, "the itemsets differ from pyfim's")
    yield compare_times(
        f"{len(table):,} itemsets at {support:.1%}",
        workload,
        ours,
        fastest,
        peers[fastest][0],
        TARGET,
    )
