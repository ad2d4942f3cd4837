"""Frequent itemsets."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import CACHE_LINE, Array, aligned_zeros
from ptree._util.validation import check_whole
from ptree.mining._eclat import Baskets, Search, TooMany, count_baskets
from ptree.mining.transactions import Attributes, Form, Intervals, Purchases, read_items
from ptree.parallel.threads import run_all, thread_count

if TYPE_CHECKING:
    import polars as pl

MAX_RESULTS = 5_000_000
_MOST_RESULTS = 10**9
_TASKS = 32  # that the items are dealt to, whatever the threads, so that results have one order
_USUAL_SUPPORT = 0.01


class Itemsets(NamedTuple):
    """`by_size[k]` has a row for each itemset of k: its rising places in `names`, and its count."""

    names: pl.Series
    by_size: dict[int, Array]
    baskets: int

    def lists(self, places: Array) -> pl.Series:
        """A list of names for each row."""
        import polars as pl

        names = self.names
        if names.dtype.is_integer():
            flat = pl.Series(names.to_numpy().take(places.ravel()))
        else:
            flat = names.gather(places.ravel())
        return flat.reshape(places.shape).arr.to_list()


def frequent_itemsets(
    baskets: Any,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
    max_size: int | None = None,
    intervals: Intervals = None,
    form: Form = "auto",
    max_results: int = MAX_RESULTS,
    threads: int | None = None,
) -> pl.DataFrame:
    """The sets of items that enough baskets have: items, count. Small and common ones come first.

    baskets: lists of items; a file with a basket a line; a table of two columns, basket and item;
        or any other table or scene, whose items are its columns' values and intervals.
    min_support: the least share of the baskets, 0.01 by default. Or give `min_count`.
    intervals: how many equal ones a numeric column is cut into, 4 by default; or a mapping from
        column to that, or to the edges.
    form: "baskets", "pairs" or "columns", where it is not plain which `baskets` has.
    max_results: more itemsets than this are an error.
    """
    import polars as pl

    found = mine(baskets, min_support, min_count, max_size, intervals, form, max_results, threads)
    empty = pl.DataFrame(schema={"items": pl.List(found.names.dtype), "count": pl.Int64})
    parts = (
        pl.DataFrame({"items": found.lists(rows[:, :-1]), "count": rows[:, -1].astype(np.int64)})
        for rows in found.by_size.values()
    )
    return pl.concat([empty, *parts])


def mine(
    baskets: Any,
    min_support: float | None,
    min_count: int | None,
    max_size: int | None,
    intervals: Intervals,
    form: Form,
    max_results: int,
    threads: int | None,
) -> Itemsets:
    fewest_of, workers = _threshold(min_support, min_count), thread_count(threads)
    cap = min(check_whole(max_results, "max_results", 1), _MOST_RESULTS)
    most_items = cap if max_size is None else min(check_whole(max_size, "max_size", 1), cap)
    items = read_items(baskets, form, intervals, fewest_of)
    fewest = min(fewest_of(items.size), items.size + 1)
    if isinstance(items, Purchases):
        counts = count_baskets(items.codes, items.starts, len(items.names))
    else:
        counts = np.array([tree.count() for tree in items.trees], np.int64)
    labels = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= fewest)].astype(
        np.int32
    )
    explore = _explorer(items, labels, counts[labels])
    tally = np.zeros(1, np.int32)

    def work(first: int) -> dict[int, Array]:
        search = Search(labels, fewest, most_items, cap, tally)
        for rank in range(len(labels) - 1 - first, -1, -_TASKS):
            explore(search, rank)
        return search.results()

    try:
        by_size = _by_size(run_all(work, range(min(_TASKS, len(labels))), workers))
        if sum(map(len, by_size.values())) > cap:
            raise TooMany
    except TooMany:
        raise ValueError(
            f"more than {cap:,} itemsets are in {fewest:,} or more baskets: "
            "raise min_support, or set max_size or max_results"
        ) from None
    finally:
        tally[0] = cap + 1  # which stops any thread that Ctrl-C has left running
    return Itemsets(items.names, by_size, items.size)


def check_share(value: Any, name: str) -> Fraction:
    """As the decimal that it prints as, so that 0.07 of 100 is 7."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 <= float(value) <= 1:
        raise ValueError(f"{name} is a share from 0 to 1, not {value}")
    return Fraction(str(value))


def _threshold(min_support: float | None, min_count: int | None) -> Callable[[int], int]:
    if min_count is not None and min_support is not None:
        raise ValueError("give min_support or min_count, not both")
    if min_count is not None:
        count = check_whole(min_count, "min_count", 1)
        return lambda _: count
    share = check_share(_USUAL_SUPPORT if min_support is None else min_support, "min_support")
    # A share such as 2 / 3 is a little off, and must still mean 2 of 3.
    return lambda size: max(1, math.ceil(share * size * (1 - Fraction(1, 10**14))))


def _explorer(
    items: Purchases | Attributes, labels: Array, counts: Array
) -> Callable[[Search, int], None]:
    if isinstance(items, Purchases):
        ranks = np.full(len(items.names), -1, np.int32)
        ranks[labels] = np.arange(len(labels))
        baskets = Baskets(items.codes, items.starts, ranks, counts)
        return lambda search, rank: search.among_baskets(baskets, rank)
    rows = len(items.trees[0]) if items.trees else 0
    stride = math.ceil(rows / 8 / CACHE_LINE) * CACHE_LINE
    vectors = aligned_zeros(len(labels) * stride, np.uint8).reshape(len(labels), stride)
    for vector, label in zip(vectors, labels, strict=True):
        bits = np.frombuffer(items.trees[label].to_bitarray().tobytes(), np.uint8)
        vector[: len(bits)] = bits
    return lambda search, rank: search.among_vectors(vectors.view(np.uint64), rank, counts[rank])


def _by_size(parts: list[dict[int, Array]]) -> dict[int, Array]:
    by_size = {}
    for size in sorted({size for part in parts for size in part}):
        rows = np.concatenate([part[size] for part in parts if size in part])
        shortfalls = rows[:, -1].max() - rows[:, -1]
        order = shortfalls.astype(np.min_scalar_type(shortfalls.max())).argsort(kind="stable")
        by_size[size] = rows.take(order, axis=0)
    return by_size
