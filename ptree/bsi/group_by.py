"""The rows of each group, and the sums and order of a column's codes in it.

Splitting by slices costs a pass for each group, which is quickest for a few. Many groups are
found from their decoded keys instead. Both give the same records.
"""

from typing import Any

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.bsi import _aggregates, operations
from ptree.bsi.operations import Slices
from ptree.parallel.threads import run_all
from ptree.tree._ptree import PTree

_MOST_PASSES = 1024  # of a slice, that take as long as decoding
_ROWS_A_GROUP = 20_000  # below which a selection in each group is slower than one sort


def groups(keys: Slices, rows: PTree, values: Slices = (), extremes: bool = False) -> Array:
    """A record for each code of `keys` among `rows`, rising: its code, and its number of rows.

    `values` are a presence tree and its slices. A record then has the count of those present, and
    either their least and greatest codes, or their sum as `low + high * 2^32`.
    """
    passes = 2 ** sum(0 < tree.count() < len(tree) for tree in keys) * (2 + len(values))
    if passes > _MOST_PASSES:
        return _from_codes(keys, rows, values, extremes)

    def work(part: slice) -> Array:
        return _merged(_aggregates.GroupAggregator(rows, keys, values, extremes).groups_of(part))

    return _merged(np.concatenate(run_all(work, operations.tasks(len(rows), passes))))


def numbered(keys: Slices, rows: PTree) -> tuple[Array, Array]:
    """Rising codes, which include all those of `rows`; and each row's place among them."""
    codes = operations.to_codes(keys, rows)
    if 2 ** len(keys) <= 4 * len(codes):
        return np.arange(2 ** len(keys), dtype=np.uint64), codes
    distinct, places = np.unique(codes, return_inverse=True)
    return distinct.astype(np.uint64), places


def codes_at(keys: Slices, values: Slices, rows: PTree, found: Array, places: Array) -> Array:
    """For each group in `found`, the codes at a column of `places` among its sorted values."""
    if len(found) * _ROWS_A_GROUP <= len(rows):
        selected = []
        for key, (lower, upper) in zip(found["code"].tolist(), places.T.tolist(), strict=True):
            own = operations.within(keys, rows, [(key, key)])
            selected.append(operations.codes_at(values, own, lower, upper))
        return np.array(selected, np.uint64).reshape(-1, 2).T
    key_codes, codes = operations.to_codes(keys, rows), operations.to_codes(values, rows)
    at = indptr_of(found["count"])[:-1] + places
    if len(keys) + len(values) >= 64:
        return np.asarray(codes[np.lexsort((codes, key_codes))[at]], np.uint64)
    both = np.left_shift(key_codes, len(values), dtype=np.uint64)
    both |= codes
    both.sort()
    return np.asarray(both[at] & np.uint64(2 ** len(values) - 1))


def _from_codes(keys: Slices, rows: PTree, values: Slices, extremes: bool) -> Array:
    distinct, places = numbered(keys, rows)
    found = np.zeros(len(distinct), _aggregates.GROUP)
    found["code"], found["rows"] = distinct, np.bincount(places, minlength=len(found))
    if values:
        known = rows & values[0]
        found["count"] = found["rows"]
        if known.count() < rows.count():
            places = places[operations.to_codes(values[:1], rows).view(bool)]
            found["count"] = np.bincount(places, minlength=len(found))
        codes = operations.to_codes(values[1:], known).astype(np.uint64, copy=False)
        steps: dict[str, tuple[Any, int, Array]] = {"low": (np.add, 0, codes)}
        if extremes:
            steps = {"min": (np.minimum, 2**64 - 1, codes), "max": (np.maximum, 0, codes)}
        elif len(values) > 33:
            steps = {"low": (np.add, 0, codes & 2**32 - 1), "high": (np.add, 0, codes >> 32)}
        for name, (reducer, start, parts) in steps.items():
            totals = np.full(len(found), start, np.uint64)
            reducer.at(totals, places, parts)
            found[name] = totals
    return found[found["rows"] > 0]


def _merged(found: Array) -> Array:
    found = found[np.argsort(found["code"], kind="stable")]
    firsts = np.flatnonzero(np.append(True, found["code"][1:] != found["code"][:-1]))[: len(found)]
    found["min"][found["count"] == 0] = 2**64 - 1
    merged: Array = found[firsts]
    reducers: dict[str, Any] = {"min": np.minimum, "max": np.maximum}
    for name in ("rows", "count", "low", "high", "min", "max") if len(found) else ():
        merged[name] = reducers.get(name, np.add).reduceat(found[name], firsts)
    return merged
