"""Association rules, derived from the counts of frequent itemsets without reading the data again.

A rule splits an itemset into an antecedent and a consequent. The split is held as a bit mask, in
which bit i says that the itemset's i-th item is in the consequent.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.mining.attributes import Intervals
from ptree.mining.itemsets import DEFAULT_MAX_RESULTS, Itemsets, check_share, mine_itemsets
from ptree.mining.transaction_tables import Form
from ptree.readers.column_roles import ColumnChoice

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
    basket: ColumnChoice | Sequence[ColumnChoice] = None,
    item: ColumnChoice = None,
    max_results: int = DEFAULT_MAX_RESULTS,
    threads: int | None = None,
    **options: Any,
) -> pl.DataFrame:
    """Find the rules "baskets with these items also have those" that hold often enough.

    Each rule splits a frequent itemset in two: the antecedent ("these") and the consequent
    ("those").

    Args:
        baskets: The baskets, in any form that `frequent_itemsets` takes.
        min_support: The smallest share of the baskets that must contain both sides of a rule,
            from 0 to 1. The default is 0.01.
        min_confidence: The smallest share of the baskets with the antecedent that must also
            contain the consequent.
        min_count: The support threshold as a number of baskets. Give this or `min_support`.
        max_size: The largest number of items on both sides together.
        max_consequent: The largest number of items in the consequent.
        intervals: How numeric columns are cut into items, as in `frequent_itemsets`.
        form: How to read `baskets` if that is ambiguous: `"baskets"`, `"pairs"`, `"matrix"` or
            `"columns"`.
        basket: The column that says which basket a row is in, by name or by position from 1, or a
            list of columns that say so together. By default it is found by its usual names.
        item: The column that has the items.
        max_results: More itemsets than this, or more rules, are an error.
        threads: The number of threads. The default is all the CPUs that the process may use.
        **options: `user` and `quantity` name those columns, or are False to ignore them, and
            `columns` limits the columns that may give baskets and items. A file also takes the
            options of `read_table`.

    Returns:
        A frame with the columns `antecedent`, `consequent`, `count`, `support`, `confidence` and
            `lift`, sorted by confidence and then by count, highest first. The lift is the
            confidence divided by the consequent's own support.

    Raises:
        ValueError: If there are more than `max_results` itemsets or rules, or the form is
            ambiguous.

    Examples:
        >>> baskets = [["tea", "milk"], ["tea", "milk", "jam"], ["tea"], ["bread"]]
        >>> rules = ptree.mining.association_rules(baskets, min_support=0.5, min_confidence=0.9)
        >>> rules.select("antecedent", "consequent", "support", "confidence").rows()
        [(['milk'], ['tea'], 0.5, 1.0)]
    """
    import polars as pl

    min_confidence = float(check_share(min_confidence, "min_confidence"))
    if max_consequent is not None:
        max_consequent = check_whole(max_consequent, "max_consequent", 1)
    itemsets = mine_itemsets(
        baskets,
        min_support,
        min_count,
        max_size,
        intervals,
        form,
        max_results,
        threads,
        basket=basket,
        item=item,
        **options,
    )
    item_list = pl.List(itemsets.names.dtype)
    schema: dict[str, Any] = {"antecedent": item_list, "consequent": item_list, "count": pl.Int64}
    schema |= dict.fromkeys(["support", "confidence", "lift"], pl.Float64)
    parts = [pl.DataFrame(schema=schema)]
    lookup = _CountLookup(itemsets)
    n_rules = 0
    for size, rows in itemsets.by_size.items():
        longest = min(size - 1, max_consequent or size)
        for row_indices, masks in _confident_splits(rows, lookup, min_confidence, longest):
            n_rules += len(row_indices)
            if n_rules > max_results:
                raise ValueError(
                    f"there are more than {max_results:,} rules: raise min_confidence or "
                    "min_support, or set max_consequent, max_size or max_results"
                )
            parts.append(_rules_frame(itemsets, lookup, rows[row_indices], masks))
    return pl.concat(parts).sort("confidence", "count", descending=True, maintain_order=True)


class _CountLookup:
    """Finds the count of a frequent itemset from its hash, the sum of its items' random keys.

    The lookup is exact. The keys are drawn again until no two frequent itemsets have the same
    hash, and only frequent itemsets are looked up, because every subset of one is frequent too.
    """

    def __init__(self, itemsets: Itemsets) -> None:
        tables = [np.zeros((0, 2), np.int32), *itemsets.by_size.values()]
        for seed in itertools.count():
            rng = np.random.default_rng(seed)
            self.keys = rng.integers(0, 2**64, len(itemsets.names), np.uint64)
            hashes = np.concatenate([self.hashes(rows[:, :-1]) for rows in tables])
            order = hashes.argsort()
            self._sorted_hashes = hashes[order]
            if (self._sorted_hashes[1:] != self._sorted_hashes[:-1]).all():
                break
        self._counts = np.concatenate([rows[:, -1] for rows in tables])[order]

    def hashes(self, codes: Array) -> Array:
        hashes: Array = self.keys[codes].sum(axis=1)
        return hashes

    def counts(self, hashes: Array) -> Array:
        order = hashes.argsort()  # Binary searches in ascending order make better use of the cache.
        counts = np.empty(len(hashes), np.int64)
        counts[order] = self._counts[self._sorted_hashes.searchsorted(hashes[order])]
        return counts


def _confident_splits(
    rows: Array, lookup: _CountLookup, min_confidence: float, max_consequent: int
) -> Iterator[tuple[Array, Array]]:
    """Yield batches of confident rules, as indices into `rows` and their consequents' masks.

    `rows` are itemsets of one size, and a batch's consequents have one length. Moving an item to
    the consequent never raises the confidence, so only confident rules are extended.
    """
    item_keys = lookup.keys[rows[:, :-1]]
    row_indices = np.arange(len(rows))
    masks = np.zeros(len(rows), np.int64)
    antecedent_hashes = item_keys.sum(axis=1)
    for _ in range(max_consequent):
        extended = []
        for position in range(item_keys.shape[1]):
            bit = 1 << position
            # Items move in ascending order of position, so each consequent is built only once.
            candidates = np.flatnonzero(masks < bit)
            candidate_rows = row_indices[candidates]
            hashes = antecedent_hashes[candidates] - item_keys[candidate_rows, position]
            is_confident = rows[candidate_rows, -1] / lookup.counts(hashes) >= min_confidence
            new_rows = candidate_rows[is_confident]
            new_masks = masks[candidates[is_confident]] | bit
            extended.append((new_rows, new_masks, hashes[is_confident]))
            if len(new_rows):
                yield new_rows, new_masks
        row_indices, masks, antecedent_hashes = map(np.concatenate, zip(*extended, strict=True))


def _rules_frame(
    itemsets: Itemsets, lookup: _CountLookup, rows: Array, masks: Array
) -> pl.DataFrame:
    import polars as pl

    codes, counts = rows[:, :-1], rows[:, -1].astype(np.int64)
    in_consequent = ((masks[:, None] >> np.arange(codes.shape[1])) & 1) == 1
    antecedents = codes[~in_consequent].reshape(len(rows), -1)
    consequents = codes[in_consequent].reshape(len(rows), -1)
    confidences = counts / lookup.counts(lookup.hashes(antecedents))
    consequent_counts = lookup.counts(lookup.hashes(consequents))
    return pl.DataFrame(
        {
            "antecedent": itemsets.name_lists(antecedents),
            "consequent": itemsets.name_lists(consequents),
            "count": counts,
            "support": counts / itemsets.n_baskets,
            "confidence": confidences,
            "lift": confidences * (itemsets.n_baskets / consequent_counts),
        }
    )
