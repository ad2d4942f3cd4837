"""What a catalogue's filter adds to one call for a top 10, on a supermarket's products.

Each filter is made once. Filtered and plain calls take turns, and are asked about the same people.
"""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl

import ptree_cf as cf
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, require
from benchmarks.harness.report import Row, duration
from benchmarks.logs import ours
from benchmarks.logs.fresh import N

WORKLOADS = ("completejourney",)
MODELS = ("Recommender", "SparseEASE", "ALS", "ItemKNN")
CALLS = 200
HISTORY_LENGTH = 5
CONDITIONS = (
    "brand == 'National'",
    "department == 'GROCERY'",
    "department == 'COSMETICS'",
    "product_category == 'CANDLES/ACCESSORIES'",
)


def run(workload: str, settings: Settings) -> Iterator[Row]:
    paths = [workloads.find_real(workload, f"{n}.parquet") for n in ("transactions", "products")]
    if not all(paths):
        return
    orders, products = map(pl.read_parquet, paths)
    orders = orders.drop("quantity")  # Every line counts, as in the other benchmarks.
    user_column, item_column = "household_id", "product_id"
    log = cf.Ratings.from_frame(
        orders, user=user_column, item=item_column, time="transaction_timestamp"
    )
    catalog = cf.Catalog(products, item=item_column)
    baskets = orders.group_by(user_column).agg(pl.col(item_column).tail(HISTORY_LENGTH))
    baskets = baskets.sort(user_column).gather_every(len(baskets) // CALLS)
    queries = {
        "one user": [{"users": user} for user in baskets[user_column]],
        f"a history of {HISTORY_LENGTH}": [{"history": h} for h in baskets[item_column].to_list()],
    }
    for name in filter(settings.runs, MODELS):
        model = ours.make(name, settings.threads).fit(log)
        for condition in CONDITIONS:
            tree = catalog.where(condition)
            allowed = np.intersect1d(catalog.rows(tree)[item_column], log.items)
            for query, calls in queries.items():
                plain, filtered, lists = _times(model, calls, tree, settings.repeats)
                require(len(lists) == N * len(calls), "a filtered list is short")
                require(np.isin(lists["item"], allowed).all(), "a list breaks its filter")
                personal = lists["fallback"].ne_missing("popular").mean()
                yield Row(
                    f"{name}: top 10, {query}, among {len(allowed):,} of {len(log.items):,} items",
                    workload,
                    f"{duration(filtered)}, {personal:.0%} personal",
                    f"own, with no filter {duration(plain)}",
                    f"{filtered / plain - 1:+.0%}",
                    checked="only that the lists are whole and keep to the filter",
                )


def _times(
    model: cf.Model, calls: list[dict], tree: object, repeats: int
) -> tuple[float, float, pl.DataFrame]:
    """The mean CPU time of a plain call and of a filtered one, and the filtered lists."""

    def ask(allow: object) -> list[pl.DataFrame]:
        return [model.recommend(**each, n=N, allow=allow) for each in calls]

    def cpu_time(allow: object) -> float:
        start = time.process_time()
        ask(allow)
        return time.process_time() - start

    lists = pl.concat(ask(tree))
    rounds = [[cpu_time(allow) for allow in (None, tree)] for _ in range(repeats)]
    plain, filtered = np.min(rounds, axis=0) / len(calls)
    return plain, filtered, lists
