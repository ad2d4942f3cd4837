"""Building, decoding, filtering and summing whole-number codes that are stored as bit slices.

Slices are listed from the lowest bit up. A long column is cut into tasks of whole nodes, which run
on threads.
"""

import itertools
import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ptree._util.arrays import Array
from ptree.bsi import _aggregates, _predicates, _transpose
from ptree.bsi._circuit import Program
from ptree.bsi._predicates import Filter, Test
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import run_all, thread_count
from ptree.tree._ptree import ROWS_PER_NODE, PTree, built, deferred, in_order, joined, terms_of

Slices = Sequence[PTree]
Result = TypeVar("Result")

# The fewest and the most nodes, counted over all slices, that one task reads.
_MIN_TASK_NODES, _MAX_TASK_NODES = 1024, 1 << 15
_PAIRS_PER_NODE_READ = 8  # pairs of slices are counted in cache, and many are skipped
_DECIDING_SLICES = 16  # a comparison seldom reads more than these top slices
_PIECE_NODES = 4  # the decoded codes of this many nodes stay in cache
# With more wanted codes than this for each byte of a code, decoding beats searching the slices.
_MAX_CODES_PER_BYTE = 24
_TABLE_BITS = 22  # codes of up to this many bits index a look-up table directly
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio


class _Term(NamedTuple):
    """A term of a deferred tree, as `Filter` takes it."""

    test: Test
    slices: Slices
    ends: bytes = b""

    @property
    def cost(self) -> int:
        return len(self.slices)


def from_codes(codes: Array, bits: int) -> tuple[PTree, ...]:
    """Return the lowest `bits` slices of a contiguous array of unsigned codes."""
    return from_pieces(lambda keys: codes[rows_under(keys)], len(codes), bits)


def from_pieces(codes_of: Callable[[slice], Array], size: int, bits: int) -> tuple[PTree, ...]:
    """Like `from_codes`, but ask for the codes under a few keys at a time, which stay in cache."""

    def pack(keys: slice) -> list[object]:
        pieces = map(codes_of, chunks(keys.stop, _PIECE_NODES, keys.start))
        return _transpose.pack(pieces, bits, keys)

    return joined_slices(size, run_all(pack, tasks(size, 8 * max(bits, 4))))


def joined_slices(size: int, written: Sequence[list[object]]) -> tuple[PTree, ...]:
    """Make slices from each task's list of a Writer for each slice. The lists are emptied."""
    # Each slice's Writers are let go once it is joined, so that the next can reuse their memory.
    n_slices = len(written[0])
    return tuple(joined(size, [each.pop(0) for each in written]) for _ in range(n_slices))


def rows_under(keys: slice) -> slice:
    """Return the range of rows that a range of keys covers."""
    return slice(keys.start * ROWS_PER_NODE, keys.stop * ROWS_PER_NODE)


def to_codes(slices: Slices, rows: PTree) -> Array:
    """Decode the codes of `rows`, in row order."""
    codes = np.empty(built(rows).count(), np.min_scalar_type(2 ** len(slices) - 1))
    # A node is four 16-bit words, which start with its key and its number of ones.
    keys, counts = rows.nodes.view(np.uint16).reshape(-1, 4)[:, :2].T

    def unpack(part: slice) -> int:
        rows_before = counts[keys < part.start].sum()
        return _transpose.unpack(rows, slices, part, codes[rows_before:])

    run_all(unpack, tasks(len(rows), 8 * len(slices)))
    return codes


def codes_under(slices: Slices, rows: PTree, keys: slice) -> Array:
    """Decode the codes of those of `rows` that are under a few keys."""
    size = min(len(rows), (keys.stop - keys.start) * ROWS_PER_NODE)
    codes = np.empty(size, np.min_scalar_type(2 ** len(slices) - 1))
    return codes[: _transpose.unpack(rows, slices, keys, codes)]


def map_pieces(work: Callable[[slice], Result], size: int) -> list[Result]:
    """Call `work` on a few keys of `size` rows at a time, and list the results.

    The pieces do not depend on the number of threads, so neither does a sum of floats over them.
    """
    return run_all(work, chunks(math.ceil(size / ROWS_PER_NODE), _PIECE_NODES))


def recoded(
    slices: Slices, size: int, change: Callable[[Array], Array], bits: int
) -> tuple[PTree, ...]:
    """Return `bits` slices of the codes that `change` makes of those in every row."""
    every_row = PTree.full(size)
    return from_pieces(lambda keys: change(codes_under(slices, every_row, keys)), size, bits)


def among(slices: Slices, rows: PTree, codes: Array) -> PTree:
    """Return those of `rows` that have one of `codes`, which must be sorted ascending."""
    if len(codes) <= _MAX_CODES_PER_BYTE * (1 + len(slices) // 8):
        return within(slices, rows, [(code, code) for code in codes.tolist()])
    (found,) = recoded(slices, len(rows), _membership(codes, len(slices)), 1)
    return found & rows


def _membership(wanted: Array, bits: int) -> Callable[[Array], Array]:
    """Return a function that tests which of an array of codes are in the sorted array `wanted`.

    Codes that are too wide to index a table are hashed into one. Only the hits in that table are
    then confirmed by binary search.
    """
    if bits <= _TABLE_BITS:
        flags = np.zeros(1 << bits, np.uint8)
        flags[wanted] = 1
        return partial(_predicates.look_up, flags)
    # At least 128 slots for each wanted code keep false hits rare, up to a limit on the size.
    width = min(len(wanted).bit_length() + 7, _TABLE_BITS + 2)

    def hashes(codes: Array) -> Array:
        mixed: Array = codes * _HASH_MULTIPLIER
        mixed >>= 64 - width
        return mixed.view(np.int64)

    def contains(codes: Array) -> Array:
        found = table.take(hashes(codes))
        hits = codes[found]
        found[found] = wanted[wanted[:-1].searchsorted(hits)] == hits
        return found

    table = np.zeros(1 << width, bool)
    table[hashes(wanted)] = True
    return contains


def above(xs: Slices, ys: Slices, rows: PTree, or_equal: bool) -> PTree:
    """Return those of `rows` whose code in `xs` is above that in `ys`, or equal if `or_equal`."""
    padding = [PTree.from_indices([], len(rows))] if len(xs) != len(ys) else []
    pairs = [*xs, *padding * (len(ys) - len(xs)), *ys, *padding * (len(xs) - len(ys))]
    return passing(_Term(Test.AT_LEAST if or_equal else Test.ABOVE, pairs), rows)


def within(slices: Slices, rows: PTree, ranges: Sequence[tuple[int, int]]) -> PTree:
    """Return those of `rows` whose code is in one of `ranges`.

    The ranges include both ends, and must be sorted ascending. The result is a deferred tree: it is
    computed when it is first used, in one pass with whatever it was ANDed with.
    """
    ends: list[int] = []
    for low, high in ranges:
        low, high = max(low, 0), min(high, 2 ** len(slices) - 1)
        if ends and low <= ends[-1] + 1:
            ends[-1] = max(high, ends[-1])
        elif low <= high:
            ends += low, high
    if not ends:
        return in_order(PTree.from_indices([], len(rows)), rows.row_order)
    return passing(_Term(Test.RANGES, slices, struct.pack(f"{len(ends)}Q", *ends)), rows)


def passing(test: Program | _Term, rows: PTree) -> PTree:
    """Return those of `rows` that pass a test or set a program's one output, as a deferred tree."""
    return deferred(len(rows), (rows, test), _evaluate, rows.row_order)


def _evaluate(size: int, terms: Sequence[Any], counted: Slices | None = None) -> Any:
    """Build a deferred tree, or count its rows within each of `counted`, as `deferred` asks."""
    trees = list({id(term): term for term in terms if isinstance(term, PTree)}.values())
    tests = [term for term in terms if not isinstance(term, PTree)]
    parts = tasks(size, sum(test.cost for test in tests) + len(counted or ()))
    if counted is None:
        return joined(size, run_all(lambda keys: Filter(trees, tests).write(keys), parts))
    found = run_all(lambda keys: Filter(trees, tests).count(counted, keys), parts)
    return found[0] if len(found) == 1 else list(map(sum, zip(*found, strict=True)))


def count_and_sum_codes(xs: Slices, rows: PTree) -> tuple[int, int]:
    """Return the number of `rows` and the sum of their codes. A deferred tree is not built."""
    count, *ones = _evaluate(len(rows), terms_of(rows), xs)
    return count, sum(each << bit for bit, each in enumerate(ones))


def sum_floats(slices: Slices, rows: PTree) -> float:
    """Add up the floats that codes of 32 or 64 bits stand for, in an order that never varies."""
    parts = tasks(len(built(rows)), 2 * len(slices))
    found = run_all(lambda keys: _aggregates.sum_floats(rows, slices, keys), parts)
    return add_up(list(itertools.chain.from_iterable(found)))


def add_up(sums: list[float]) -> float:
    """Add up partial sums with only one rounding. An overflow gives infinity, as in NumPy."""
    try:
        return math.fsum(sums)
    except (OverflowError, ValueError):  # the second is for infinities of both signs
        return sum(sums)


def sums_of_pair(xs: Slices, ys: Slices, rows: PTree) -> tuple[int, int, int]:
    """Return Σx, Σy and Σxy of the codes in `rows`."""
    parts = tasks(len(built(rows)), len(xs) * (1 + len(ys) // _PAIRS_PER_NODE_READ))
    first, *later = run_all(lambda keys: _aggregates.count_slices(rows, xs, ys, keys), parts)
    return _aggregates.weigh(sum(later, first), xs is ys)


def extreme(slices: Slices, rows: PTree, is_max: bool, low: int = 0) -> int:
    """Return the highest or the lowest code from `low` up in `rows`. There must be one."""
    parts = tasks(len(built(rows)), min(len(slices), _DECIDING_SLICES))
    found = run_all(lambda keys: _predicates.extreme(rows, slices, is_max, low, keys), parts)
    return (max if is_max else min)(code for code in found if code is not None)


def codes_at(slices: Slices, rows: PTree, index: int, next_index: int) -> tuple[int, int]:
    """Return the codes at two indices in sorted order. `next_index` is `index` or `index + 1`."""
    if index == next_index and index in (0, rows.count() - 1):
        return (code := extreme(slices, rows, index > 0)), code
    code, later_ties = code_at(slices, rows, index)
    if later_ties or next_index == index:
        return code, code
    return code, extreme(slices, rows, False, code + 1)


def code_at(slices: Slices, rows: PTree, index: int) -> tuple[int, int]:
    """Return the code at `index` among the sorted codes of `rows`, and how many after it tie."""
    keys = math.ceil(len(rows) / ROWS_PER_NODE)
    workers = min(thread_count(None), 1 + keys * len(slices) // _MIN_TASK_NODES)
    n_parts = 8 * workers - 7  # one part for a lone worker, and eight more for each further one
    selection = _aggregates.Selection(rows, slices, keys, n_parts, index)
    run_all(lambda _: selection.work(), range(workers))
    return selection.result()


def tasks(size: int, nodes_per_key: int) -> list[slice]:
    """Cut the keys of `size` rows into tasks, about two for each thread and always at least one.

    `nodes_per_key` is the cost of one key, as the number of nodes that could be read in that time.
    """
    keys = math.ceil(size / ROWS_PER_NODE)
    if keys * nodes_per_key <= _MIN_TASK_NODES:
        return [slice(0, keys)]
    nodes = min(
        max(keys * nodes_per_key // (2 * thread_count(None)), _MIN_TASK_NODES), _MAX_TASK_NODES
    )
    return chunks(keys, 1 + nodes // nodes_per_key)
