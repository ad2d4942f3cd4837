"""Whole-number codes as bit slices, lowest first. Long columns are shared among threads by node."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ptree._util.arrays import Array
from ptree.bsi import _aggregates, _predicates, _transpose
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all, thread_count
from ptree.tree._ptree import ROWS_PER_NODE, PTree, built, deferred, joined, terms_of

Slices = Sequence[PTree]
Result = TypeVar("Result")

_FEWEST_NODES, _MOST_NODES = 1024, 1 << 15  # of slices, that one task reads
_PIECE_NODES = 8
_MOST_SOUGHT = 24  # codes for each byte of them, past which decoding is quicker than the slices
_TABLE_BITS = 22
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


class Ranges(NamedTuple):
    """The rows whose code lies from `lows[k]` to `highs[k]` for some k."""

    slices: Slices
    lows: Array
    highs: Array


def from_codes(codes: Array, bits: int) -> tuple[PTree, ...]:
    parts = tasks(len(codes), 8 * bits)
    packed = run_all(lambda keys: _transpose.pack(codes, bits, keys), parts)
    return tuple(joined(len(codes), [each[bit] for each in packed]) for bit in range(bits))


def to_codes(slices: Slices, rows: PTree) -> Array:
    """The codes of `rows`, in their order."""
    codes = np.empty(built(rows).count(), np.min_scalar_type(2 ** len(slices) - 1))
    keys, counts = rows.nodes.view(np.uint16).reshape(-1, 4)[:, :2].T

    def unpack(part: slice) -> int:
        return _transpose.unpack(rows, slices, part, codes[counts[keys < part.start].sum() :])

    run_all(unpack, tasks(len(rows), 8 * len(slices)))
    return codes


def map_codes(work: Callable[[Array], Result], slices: Slices, rows: PTree) -> list[Result]:
    """`work` on the codes of `rows`, in pieces that fit the cache, whatever the threads."""

    def on_piece(keys: slice) -> Result:
        codes = np.empty(_PIECE_NODES * ROWS_PER_NODE, np.min_scalar_type(2 ** len(slices) - 1))
        return work(codes[: _transpose.unpack(rows, slices, keys, codes)])

    return run_all(on_piece, chunks(math.ceil(len(built(rows)) / ROWS_PER_NODE), _PIECE_NODES))


def among(slices: Slices, rows: PTree, codes: Array) -> PTree:
    """Those of `rows` that have one of these rising codes. Very many are quicker in a table."""
    if len(codes) <= _MOST_SOUGHT * (1 + len(slices) // 8):
        return within(slices, rows, [(code, code) for code in codes.tolist()])
    found = map_codes(_membership(codes, len(slices)), slices, PTree.full(len(rows)))
    return PTree.from_bools(np.concatenate([np.zeros(0, bool), *found])) & rows


def _membership(sought: Array, bits: int) -> Callable[[Array], Array]:
    """Codes too wide for a table are hashed into one, and only its hits are looked up."""
    if bits <= _TABLE_BITS:
        table = np.zeros(1 << bits, bool)
        table[sought] = True
        return table.take
    width = min(len(sought).bit_length() + 7, _TABLE_BITS + 2)

    def hashes(codes: Array) -> Array:
        mixed: Array = codes * _MIXER
        mixed >>= 64 - width
        return mixed.view(np.int64)

    def contains(codes: Array) -> Array:
        found = table.take(hashes(codes))
        hits = codes[found]
        found[found] = sought[sought[:-1].searchsorted(hits)] == hits
        return found

    table = np.zeros(1 << width, bool)
    table[hashes(sought)] = True
    return contains


def above(xs: Slices, ys: Slices, rows: PTree, or_equal: bool) -> PTree:
    """Those of `rows` whose code in `xs` is above that in `ys`."""
    none = [PTree.from_indices([], len(rows))]
    pairs = [*xs, *none * (len(ys) - len(xs)), *ys, *none * (len(xs) - len(ys))]
    parts = tasks(len(built(rows)), 2 * len(pairs))
    return joined(
        len(rows), run_all(lambda keys: _predicates.above(rows, pairs, or_equal, keys), parts)
    )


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


def _evaluate(size: int, terms: Sequence[PTree | Ranges], counted: Slices | None = None) -> Any:
    trees = list({id(term): term for term in terms if isinstance(term, PTree)}.values())
    ranges = [term for term in terms if isinstance(term, Ranges)]
    parts = tasks(size, sum(len(each.slices) for each in ranges) + len(counted or ()))
    found = run_all(lambda keys: _predicates.evaluate(trees, ranges, counted, keys), parts)
    return joined(size, found) if counted is None else np.sum(found, axis=0).astype(object)


def count_and_sum(xs: Slices, rows: PTree) -> tuple[int, int]:
    """A tree that is not worked out yet is summed as it is found, and never built."""
    terms = terms_of(rows)
    counts = _counts(rows, xs, ())[:, 0] if terms[0] is rows else _evaluate(len(rows), terms, xs)
    return int(counts[0]), int(_weights(xs) @ counts)


def sums_of_pair(xs: Slices, ys: Slices, rows: PTree) -> tuple[int, int, int]:
    """Σx, Σy and Σxy."""
    counts = _counts(rows, xs, ys)
    if xs is ys:
        counts += np.tril(counts, -1).T
    x, y = _weights(xs), _weights(ys)
    return int(x @ counts[:, 0]), int(counts[0] @ y), int(x @ counts @ y)


def _counts(rows: PTree, xs: Slices, ys: Slices) -> Array:
    parts = tasks(len(built(rows)), len(xs) * (1 + len(ys)))
    found = run_all(lambda keys: _aggregates.count_slices(rows, xs, ys, keys), parts)
    counts: Array = np.sum(found, axis=0).astype(object)  # so that no product overflows
    return counts


def _weights(slices: Slices) -> Array:
    return np.array([0, *(1 << bit for bit in range(len(slices)))], object)


def codes_at(slices: Slices, rows: PTree, place: int, next_place: int) -> tuple[int, int]:
    """The codes at a place among the sorted `rows`, and at the same or the next."""
    code, later = code_at(slices, rows, place)
    return code, code if later or next_place == place else code_at(slices, rows, next_place)[0]


def code_at(slices: Slices, rows: PTree, place: int) -> tuple[int, int]:
    """The code at this place among the sorted `rows`, and how many later places have it too."""
    keys = math.ceil(len(rows) / ROWS_PER_NODE)
    workers = min(thread_count(None), 1 + keys * len(slices) // _FEWEST_NODES)
    selection = _aggregates.Selection(rows, slices, keys, 8 * workers - 7, place)
    run_all(lambda _: selection.work(), range(workers))
    return selection.result()


def tasks(size: int, nodes_a_key: int) -> list[slice]:
    keys = math.ceil(size / ROWS_PER_NODE)
    nodes = min(max(keys * nodes_a_key // (2 * thread_count(None)), _FEWEST_NODES), _MOST_NODES)
    return chunks(keys, 1 + nodes // max(nodes_a_key, 1)) or [slice(0, 0)]
