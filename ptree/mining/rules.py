"""Association rules."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.mining.itemsets import MAX_RESULTS, Itemsets, check_share, mine
from ptree.mining.transactions import Form, Intervals

if TYPE_CHECKING:
    import polars as pl


def association_rules(
    baskets: Any,
    min_support: float | None = None,
    min_confidence: float = 0.5,
    *,
    min_count: int | None = None,
    max_size: int | None = None,
    max_consequent: int | None = None,
    intervals: Intervals = None,
    form: Form = "auto",
    max_results: int = MAX_RESULTS,
    threads: int | None = None,
) -> pl.DataFrame:
    """antecedent, consequent, count, support, confidence and lift; the most confident first.

    A rule cuts a frequent itemset in two, with at most `max_consequent` items in the consequent.
    The other options are those of `frequent_itemsets`, and `max_results` caps the rules too.
    """
    import polars as pl

    confidence = float(check_share(min_confidence, "min_confidence"))
    longest = None if max_consequent is None else check_whole(max_consequent, "max_consequent", 1)
    found = mine(baskets, min_support, min_count, max_size, intervals, form, max_results, threads)
    lists = pl.List(found.names.dtype)
    schema: dict[str, Any] = {"antecedent": lists, "consequent": lists, "count": pl.Int64}
    parts = [
        pl.DataFrame(schema=schema | dict.fromkeys(["support", "confidence", "lift"], pl.Float64))
    ]
    counter, total = _Counter(found), 0
    for size, rows in found.by_size.items():
        for sets, moved in _confident(rows, counter, confidence, min(size - 1, longest or size)):
            if (total := total + len(sets)) > max_results:
                raise ValueError(
                    f"there are more than {max_results:,} rules: raise min_confidence or "
                    "min_support, or set max_consequent, max_size or max_results"
                )
            parts.append(_as_rules(found, counter, rows[sets], moved))
    return pl.concat(parts).sort("confidence", "count", descending=True, maintain_order=True)


class _Counter:
    """The count of any frequent itemset, found by the sum of its items' random keys.

    No two frequent itemsets have one sum, and every subset of one is frequent, so this is exact.
    """

    def __init__(self, found: Itemsets) -> None:
        tables = [np.zeros((0, 2), np.int32), *found.by_size.values()]
        for seed in count():
            self.keys = np.random.default_rng(seed).integers(0, 2**64, len(found.names), np.uint64)
            sums = np.concatenate([self.keys[rows[:, :-1]].sum(axis=1) for rows in tables])
            order = sums.argsort()
            self._sums = sums[order]
            if (self._sums[1:] != self._sums[:-1]).all():
                break
        self._counts = np.concatenate([rows[:, -1] for rows in tables])[order]

    def of(self, sums: Array) -> Array:
        order, counts = sums.argsort(), np.empty(len(sums), np.int64)
        counts[order] = self._counts[self._sums.searchsorted(sums[order])]
        return counts


def _confident(
    rows: Array, counter: _Counter, confidence: float, longest: int
) -> Iterator[tuple[Array, Array]]:
    """Rows, and for each a mask of the places that make a confident consequent of one length.

    Moving one more item to the consequent never raises the confidence, so only those grow.
    """
    keys, size = counter.keys[rows[:, :-1]], rows.shape[1] - 1
    sets, moved, sums = np.arange(len(rows)), np.zeros(len(rows), np.int64), keys.sum(axis=1)
    for _ in range(longest):
        grown = []
        for place in range(size):
            at = np.flatnonzero(moved < 1 << place)
            rests = sums[at] - keys[sets[at], place]
            kept = rows[sets[at], -1] / counter.of(rests) >= confidence
            grown.append((sets[at[kept]], moved[at[kept]] | 1 << place, rests[kept]))
            if kept.any():
                yield grown[-1][:2]
        sets, moved, sums = map(np.concatenate, zip(*grown, strict=True))


def _as_rules(found: Itemsets, counter: _Counter, rows: Array, moved: Array) -> pl.DataFrame:
    import polars as pl

    items, counts = rows[:, :-1], rows[:, -1].astype(np.int64)
    is_moved = moved[:, None] >> np.arange(items.shape[1]) & 1 == 1
    sides = [items[mask].reshape(len(rows), -1) for mask in (~is_moved, is_moved)]
    before, after = (counter.of(counter.keys[side].sum(axis=1)) for side in sides)
    return pl.DataFrame(
        {
            "antecedent": found.lists(sides[0]),
            "consequent": found.lists(sides[1]),
            "count": counts,
            "support": counts / found.baskets,
            "confidence": counts / before,
            "lift": counts / before * (found.baskets / after),
        }
    )
