"""Frequent itemsets from Python lists, and rules from a shop's order export, beside pyfim.

The faster of pyfim's eclat and fpgrowth counts. It has no threads. Polars, which has, reads the
export for it.
"""

import gzip
import math
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import fim
import polars as pl

import ptree
from benchmarks.harness import workloads
from benchmarks.harness.measure import OnOneCpu, Settings, best_times, require
from benchmarks.harness.report import Row, compare_times, duration

SUPPORTS = {"chess": 0.6, "retail": 0.001}
EXPORT, EXPORT_SUPPORT, CONFIDENCE = "online-retail", 0.01, 0.5
WORKLOADS = (*SUPPORTS, EXPORT)
MINERS = {"pyfim eclat": fim.eclat, "pyfim fpgrowth": fim.fpgrowth}


def run(workload: str, settings: Settings) -> Iterator[Row]:
    if workload == EXPORT:
        if path := workloads.find_real(EXPORT, "online-retail.csv.gz"):
            yield _rules_from_export(path, settings)
    elif path := workloads.find_real("baskets", f"{workload}.dat"):
        yield _itemsets_from_lists(path, workload, settings)


def _itemsets_from_lists(path: Path, workload: str, settings: Settings) -> Row:
    baskets = [list(map(int, line.split())) for line in path.read_text().splitlines()]
    support = SUPPORTS[workload]
    mine = partial(ptree.mining.frequent_itemsets, baskets, support)
    min_count = math.ceil(support * len(baskets))
    (ours, table), (alone, _), *results = best_times(
        3 * settings.repeats,
        partial(mine, threads=settings.threads),
        OnOneCpu(partial(mine, threads=1)),
        *(partial(miner, baskets, "s", -min_count) for miner in MINERS.values()),
    )
    for _, itemsets in results:
        expected = sorted((sorted(items), count) for items, count in itemsets)
        require(sorted(table.rows()) == expected, "the itemsets differ from pyfim's")
    theirs, peer = min(zip((seconds for seconds, _ in results), MINERS, strict=True))
    work, checked = f"{len(table):,} itemsets at {support:.1%}", "every itemset and its count"
    return compare_times(work, workload, ours, peer, theirs, one_thread=alone, checked=checked)


def _rules_from_export(gzipped: Path, settings: Settings) -> Row:
    with workloads.scratch_file("orders.csv") as path, warnings.catch_warnings(action="ignore"):
        path.write_bytes(gzip.decompress(gzipped.read_bytes()))
        mine = partial(ptree.mining.association_rules, path, EXPORT_SUPPORT, max_consequent=1)
        (ours, table), (alone, _), *results = best_times(
            3 * settings.repeats,
            partial(mine, min_confidence=CONFIDENCE, threads=settings.threads),
            OnOneCpu(partial(mine, min_confidence=CONFIDENCE, threads=1)),
            *(partial(_rules_by_polars, path, miner) for miner in MINERS.values()),
        )
    found = sorted(table.select("antecedent", "consequent", "count").rows())
    for _, rules in results:
        expected = sorted((sorted(body), [head], count) for head, body, count in rules)
        require(found == expected, "the rules differ from pyfim's")
    theirs, peer = min(zip((seconds for seconds, _ in results), MINERS, strict=True))
    work, checked = f"from CSV to {len(table):,} rules", "every rule and its count"
    beside = f"Polars and {peer}, which has no threads,"
    row = compare_times(work, EXPORT, ours, beside, theirs, checked=checked)
    return row._replace(ours=f"{row.ours}; {duration(alone)} on one thread")


def _rules_by_polars(path: Path, miner: Callable[..., list]) -> list:
    types = {"InvoiceNo": pl.String, "StockCode": pl.String, "Quantity": pl.Int64}
    sales = pl.scan_csv(path, schema_overrides=types).filter(pl.col("Quantity") > 0)
    baskets = sales.group_by("InvoiceNo").agg("StockCode").collect()["StockCode"].to_list()
    count = math.ceil(EXPORT_SUPPORT * len(baskets))
    # With mode "o", the support is that of the whole rule, as ours is.
    return miner(baskets, "r", supp=-count, conf=100 * CONFIDENCE, zmin=2, report="a", mode="o")
