"""Whole-number codes as bit slices, lowest first. Long columns are shared among threads by node."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptree import _aggregates, _predicates, _slicing
from ptree._tree import ROWS_A_NODE, PTree, deferred, joined
from ptree.arrays import Array
from ptree.tasks import chunks, run_all, thread_count

Slices = Sequence[PTree]

_FEWEST_NODES, _MOST_NODES = 1024, 1 << 15  # of slices, that one task reads


class Ranges(NamedTuple):
    """The rows whose code lies from `lows[k]` to `highs[k]` for some k."""

    slices: Slices
    lows: Array
    highs: Array


def from_codes(codes: Array, bits: int) -> tuple[PTree, ...]:
    tasks = _tasks(len(codes), 8 * bits)
    parts = run_all(lambda keys: _slicing.pack(codes, bits, keys), tasks)
    return tuple(joined(len(codes), [part[bit] for part in parts]) for bit in range(bits))


def to_codes(slices: Slices, rows: PTree) -> Array:
    """The codes of `rows`, in their order."""
    codes = np.empty(rows.count(), np.min_scalar_type(2 ** len(slices) - 1))
    keys, counts = rows.nodes.view(np.uint16).reshape(-1, 4)[:, :2].T

    def unpack(part: slice) -> int:
        return _slicing.unpack(rows, slices, part, codes[counts[keys < part.start].sum() :])

    run_all(unpack, _tasks(len(rows), 8 * len(slices)))
    return codes


def within(slices: Slices, rows: PTree, ranges: Sequence[tuple[int, int]]) -> PTree:
    """Those of `rows` whose code is in one of `ranges`, which rise and include both ends.

    The tree is worked out when it is first used, together with whatever it was ANDed with.
    """
    merged: list[list[int]] = []
    for low, high in ranges:
        low, high = max(low, 0), min(high, 2 ** len(slices) - 1)
        if merged and low <= merged[-1][1] + 1:
            merged[-1][1] = max(high, merged[-1][1])
        elif low <= high:
            merged.append([low, high])
    if not merged:
        return PTree.from_indices([], len(rows))
    lows, highs = np.array(merged, np.uint64).T.copy()
    return deferred(len(rows), (rows, Ranges(slices, lows, highs)), _evaluate)


def _evaluate(size: int, terms: Sequence[PTree | Ranges]) -> PTree:
    trees = list({id(term): term for term in terms if isinstance(term, PTree)}.values())
    ranges = [term for term in terms if isinstance(term, Ranges)]
    tasks = _tasks(size, sum(len(each.slices) for each in ranges))
    return joined(size, run_all(lambda keys: _predicates.evaluate(trees, ranges, keys), tasks))


def sum_of(xs: Slices, rows: PTree) -> int:
    return int(_weights(xs)[1:] @ _counts(rows, xs, ())[1:, 0])


def sums_of_pair(xs: Slices, ys: Slices, rows: PTree) -> tuple[int, int, int]:
    """Σx, Σy and Σxy."""
    counts = _counts(rows, xs, ys)
    if xs is ys:
        counts += np.tril(counts, -1).T
    x, y = _weights(xs), _weights(ys)
    return int(x @ counts[:, 0]), int(counts[0] @ y), int(x @ counts @ y)


def _counts(rows: PTree, xs: Slices, ys: Slices) -> Array:
    tasks = _tasks(len(rows), len(xs) * (1 + len(ys)))
    parts = run_all(lambda keys: _aggregates.count_slices(rows, xs, ys, keys), tasks)
    counts: Array = np.sum(parts, axis=0).astype(object)  # so that no product overflows
    return counts


def _weights(slices: Slices) -> Array:
    return np.array([0, *(1 << bit for bit in range(len(slices)))], object)


def code_at(slices: Slices, rows: PTree, place: int) -> tuple[int, int]:
    """The code at this place among the sorted `rows`, and how many later places have it too."""
    keys = math.ceil(len(rows) / ROWS_A_NODE)
    workers = min(thread_count(None), 1 + keys * len(slices) // _FEWEST_NODES)
    selection = _aggregates.Selection(rows, slices, keys, 8 * workers - 7, place)
    run_all(lambda _: selection.work(), range(workers))
    return selection.result()


def groups(keys: Slices, rows: PTree, values: Slices = (), extremes: bool = False) -> Array:
    """A record for each code of `keys` among `rows`, rising: its code, and its number of rows.

    `values` are a presence tree and its slices. A record then has the count of those present, and
    either their least and greatest codes, or their sum as `low + high * 2^32`.
    """

    def work(part: slice) -> Array:
        return _merged(_aggregates.Grouper(rows, keys, values, extremes).groups_of(part))

    cost = 2 ** min(len(keys), 8) * (1 + len(values))
    return _merged(np.concatenate(run_all(work, _tasks(len(rows), cost))))


def _merged(found: Array) -> Array:
    found = found[np.argsort(found["code"], kind="stable")]
    firsts = np.flatnonzero(np.append(True, found["code"][1:] != found["code"][:-1]))[: len(found)]
    found["min"][found["count"] == 0] = 2**64 - 1
    merged: Array = found[firsts]
    reducers: dict[str, Any] = {"min": np.minimum, "max": np.maximum}
    for name in ("rows", "count", "low", "high", "min", "max") if len(found) else ():
        merged[name] = reducers.get(name, np.add).reduceat(found[name], firsts)
    return merged


def _tasks(size: int, nodes_a_key: int) -> list[slice]:
    keys = math.ceil(size / ROWS_A_NODE)
    nodes = min(max(keys * nodes_a_key // (2 * thread_count(None)), _FEWEST_NODES), _MOST_NODES)
    return chunks(keys, 1 + nodes // max(nodes_a_key, 1)) or [slice(0, 0)]
