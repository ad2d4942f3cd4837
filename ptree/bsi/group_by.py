"""Aggregates of codes by group: counts, sums, extremes and order statistics.

There are two methods, which give the same results. Splitting the rows by the key's slices costs a
pass for each group, so it is the quicker for few groups. With many groups, the codes are decoded
and aggregated by NumPy.
"""

from typing import Any

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.bsi import _aggregates, operations
from ptree.bsi.operations import Slices
from ptree.parallel.threads import run_all
from ptree.tree._ptree import PTree

_MAX_PASSES = 1024  # decoding takes about as long as this many passes over a slice
_MIN_ROWS_PER_GROUP = 20_000  # with fewer, a selection in each group is slower than one sort
_MAX_CODE = 2**64 - 1


def aggregate(keys: Slices, rows: PTree, values: Slices = (), extremes: bool = False) -> Array:
    """Return a record for each distinct code of `keys` among `rows`, sorted ascending by code.

    A record has the fields `code` and `rows`, which is the number of rows in the group.

    `values` may be a presence tree followed by slices. The field `count` is then the number of the
    group's rows that are present. With `extremes`, `min` and `max` are the lowest and highest of
    their codes. Without it, the codes add up to `low + high * 2^32`.
    """
    n_splitting_slices = sum(0 < tree.count() < len(tree) for tree in keys)
    passes = 2**n_splitting_slices * (2 + len(values))
    if passes > _MAX_PASSES:
        return _aggregate_decoded(keys, rows, values, extremes)

    def work(part: slice) -> Array:
        return _merge_by_code(
            _aggregates.GroupAggregator(rows, keys, values, extremes).groups_of(part)
        )

    return _merge_by_code(np.concatenate(run_all(work, operations.tasks(len(rows), passes))))


def distinct_keys(keys: Slices, rows: PTree) -> tuple[Array, Array]:
    """Return sorted distinct codes that include those of `rows`, and each row's index in them."""
    codes = operations.to_codes(keys, rows)
    if 2 ** len(keys) <= 4 * len(codes):  # few enough to list every possible code, with no sort
        return np.arange(2 ** len(keys), dtype=np.uint64), codes
    distinct, indices = np.unique(codes, return_inverse=True)
    return distinct.astype(np.uint64), indices


def sorted_codes_at(
    keys: Slices, values: Slices, rows: PTree, groups: Array, indices: Array
) -> Array:
    """Return the codes at two indices among the sorted `values` of each group.

    `indices` and the result have two rows, and a column for each record of `groups`. The second
    index must equal the first or be the next. All of `rows` must have a value.
    """
    if len(groups) * _MIN_ROWS_PER_GROUP <= len(rows):
        selected = []
        for key, (lower, upper) in zip(groups["code"].tolist(), indices.T.tolist(), strict=True):
            group_rows = operations.within(keys, rows, [(key, key)])
            selected.append(operations.codes_at(values, group_rows, lower, upper))
        return np.array(selected, np.uint64).reshape(-1, 2).T
    key_codes, codes = operations.to_codes(keys, rows), operations.to_codes(values, rows)
    overall = indptr_of(groups["count"])[:-1] + indices
    if len(keys) + len(values) >= 64:
        return np.asarray(codes[np.lexsort((codes, key_codes))[overall]], np.uint64)
    # Both codes fit in one integer, which sorts faster than a pair.
    combined = np.left_shift(key_codes, len(values), dtype=np.uint64)
    combined |= codes
    combined.sort()
    return np.asarray(combined[overall] & np.uint64(2 ** len(values) - 1))


def _aggregate_decoded(keys: Slices, rows: PTree, values: Slices, extremes: bool) -> Array:
    distinct, indices = distinct_keys(keys, rows)
    groups = np.zeros(len(distinct), _aggregates.GROUP)
    groups["code"], groups["rows"] = distinct, np.bincount(indices, minlength=len(groups))
    if values:
        known = rows & values[0]
        groups["count"] = groups["rows"]
        if known.count() < rows.count():
            indices = indices[operations.to_codes(values[:1], rows).view(bool)]
            groups["count"] = np.bincount(indices, minlength=len(groups))
        codes = operations.to_codes(values[1:], known).astype(np.uint64, copy=False)
        # For each field: the ufunc that reduces it, its initial value, and its input.
        steps: dict[str, tuple[Any, int, Array]] = {"low": (np.add, 0, codes)}
        if extremes:
            steps = {"min": (np.minimum, _MAX_CODE, codes), "max": (np.maximum, 0, codes)}
        elif len(values) - 1 > 32:  # a sum of codes this wide could overflow 64 bits
            steps = {"low": (np.add, 0, codes & 2**32 - 1), "high": (np.add, 0, codes >> 32)}
        for name, (ufunc, initial, operands) in steps.items():
            totals = np.full(len(groups), initial, np.uint64)
            ufunc.at(totals, indices, operands)
            groups[name] = totals
    return groups[groups["rows"] > 0]


def _merge_by_code(groups: Array) -> Array:
    """Combine the records that have the same code, which come from different nodes."""
    groups = groups[np.argsort(groups["code"], kind="stable")]
    is_first = np.append(True, groups["code"][1:] != groups["code"][:-1])[: len(groups)]
    first_indices = np.flatnonzero(is_first)
    groups["min"][groups["count"] == 0] = _MAX_CODE  # so that it never wins the minimum
    merged: Array = groups[first_indices]
    ufuncs: dict[str, Any] = {"min": np.minimum, "max": np.maximum}
    for name in ("rows", "count", "low", "high", "min", "max") if len(groups) else ():
        merged[name] = ufuncs.get(name, np.add).reduceat(groups[name], first_indices)
    return merged
