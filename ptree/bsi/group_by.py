"""Aggregates of codes by group: counts, sums, extremes, distinct codes and order statistics."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree.bsi import _ranks, operations
from ptree.bsi._grouping import Kind, Tally
from ptree.bsi.decoding import first_nodes
from ptree.bsi.operations import Slices
from ptree.parallel.chunking import balanced_chunks, chunks
from ptree.parallel.threads import run_all, thread_count
from ptree.tree._ptree import PTree, built

MAX_KEY_SLICES = 64  # a key is one 64-bit code
MAX_SUMMED_SLICES = 32  # the sum of 2^31 such codes fits 63 bits, so wider ones are cut in pieces
_MAX_DIRECT_SLICES = 22  # a key of more slices is always hashed
# The least and the most work in a task, as nodes times slices.
_MIN_TASK_WORK, _MAX_TASK_WORK = 300, 20_000
_FEW_KEY_SLICES = 6  # such a key mostly has so few groups that nodes are split, which is quicker
# Selecting on the slices takes passes for each group, so it is for a few large groups.
_MAX_SELECTED_GROUPS, _MIN_SELECTED_ROWS = 12, 50_000
_SELECTION_TASK_ROWS = 1 << 18


class Values(Protocol):
    """A column of codes. A missing row has a zero in every slice."""

    slices: tuple[PTree, ...]
    present: PTree


class Total(NamedTuple):
    """Something to take in each group: a measure's kind, and its two lists of trees."""

    kind: Kind
    x: Slices
    y: Slices = ()

    @staticmethod
    def of_count(values: Values) -> list["Total"]:
        is_complete = values.present.count() == len(values.present)
        return [] if is_complete else [Total(Kind.SUM, [values.present])]

    @staticmethod
    def of_sum(x: Slices, y: Slices | None = None) -> list["Total"]:
        """For the sum of codes, or of products of codes that have at most 32 bits each."""
        if y is not None:
            return [Total(Kind.PRODUCTS, x, y), Total(Kind.HIGH_PRODUCTS, x, y)]
        return [Total(Kind.SUM, x[piece]) for piece in chunks(max(len(x), 1), MAX_SUMMED_SLICES)]

    @staticmethod
    def of_extreme(values: Values, which: str) -> list["Total"]:
        kind = Kind.MAX if which == "max" else Kind.INVERTED_MIN
        return [Total(kind, values.slices, [values.present])]


class Groups:
    """The distinct codes of a key among some rows, and totals for each, from one pass.

    `wanted` lists the totals to take. `collect` and `codes_at` need a column's count. Without key
    slices there is always one group.

    Attributes:
        codes: The key's code in each group, sorted ascending.
        sizes: The number of rows in each group.
    """

    def __init__(self, keys: Slices, rows: PTree, wanted: Iterable[Total] = ()) -> None:
        self._keys, self._rows = keys, built(rows)
        self._trees: list[PTree] = []
        self._starts: dict[tuple[int, ...], int] = {}  # in a tally's trees, by the trees' ids
        self._fields: dict[tuple[int, ...], int] = {}  # the row of totals for each measure
        self._collected: dict[int, Array] = {}
        for total in wanted:
            self._fields.setdefault(self._measure(total), 1 + len(self._fields))
        self._tally()
        self.sizes = self._totals[0].view(np.int64)

    def count(self, values: Values) -> Array:
        """Return the number of each group's rows that have a value."""
        counts: Array = self._totals[self._count_field(values)].view(np.int64)
        return counts

    def sum(self, x: Slices, y: Slices | None = None) -> Array:
        """Return the sums of codes or of their products, as Python's integers if they are huge."""
        pieces: list[Array] = [self._totals[self._field(each)] for each in Total.of_sum(x, y)]
        low, *others = (each.view(np.int64) for each in pieces)
        if not others:
            return low
        is_small = low.max(initial=0) < 2**62 and others[0].max(initial=0) < 2**30
        kind: Any = np.int64 if is_small else object
        joined: Array = low.astype(kind) + (others[0].astype(kind) << MAX_SUMMED_SLICES)
        return joined

    def extreme(self, values: Values, which: str) -> Array:
        """Return the "min" or the "max" of each group's codes, or 0 if it has none."""
        totals = self._totals[self._field(*Total.of_extreme(values, which))]
        extremes: Array = totals if which == "max" else ~totals * (self.count(values) > 0)
        return extremes

    def collect(self, values: Values) -> Array:
        """Return all the codes, one group after another, and in row order within each."""
        if id(values) in self._collected:
            return self._collected[id(values)]
        indptr = indptr_of(self.count(values))
        out = np.empty(indptr[-1], np.min_scalar_type(2 ** max(len(values.slices), 16) - 1))
        first, *later = self._tallies
        starts, ends = np.empty((2, first.totals.shape[1]), np.int64)
        starts[self._slots], ends[self._slots] = indptr[:-1], indptr[1:]
        known, tasks = self._known(values), [(first, starts)]
        for tally, (theirs, ours) in zip(later[::-1], self._absorbed[::-1], strict=True):
            ends[ours] -= tally.totals[self._count_field(values)].view(np.int64).take(theirs)
            tasks.append((tally, np.empty(tally.totals.shape[1], np.int64)))
            tasks[-1][1][theirs] = ends.take(ours)
        run_all(lambda task: task[0].collect(known, values.slices, task[1], out), tasks)
        self._collected[id(values)] = out
        return out

    def codes_at(self, values: Values, indices: Array, needs_next: Array) -> Array:
        """Return the code at an index among the sorted codes of each group that has any.

        The result's second row has the next code where `needs_next`, and elsewhere the same one.
        """
        counts = self.count(values)
        keys, counts = self.codes[counts > 0], counts[counts > 0]
        pairs = np.empty((len(keys), 2), np.uint64)
        if len(keys) <= min(_MAX_SELECTED_GROUPS, 1 + counts.sum() // _MIN_SELECTED_ROWS):
            known = self._known(values)
            for group, (key, index) in enumerate(zip(keys.tolist(), indices.tolist(), strict=True)):
                rows = built(operations.within(self._keys, known, [(key, key)]))
                following = index + bool(needs_next[group])
                pairs[group] = operations.codes_at(values.slices, rows, index, following)
            return pairs.T
        codes, indptr = self.collect(values), indptr_of(counts)

        def select(part: slice) -> None:
            bounds = indptr[part.start : part.stop + 1]
            _ranks.select(codes, len(values.slices), bounds, indices[part], pairs[part])

        run_all(select, balanced_chunks(counts, max(_SELECTION_TASK_ROWS, len(codes) / 64)))
        pairs[~needs_next, 1] = pairs[~needs_next, 0]
        return pairs.T

    def n_unique(self, values: Values) -> Array:
        """Return the number of distinct codes in each group, by grouping on them too."""
        keys, slices, codes = self._keys, varying(values.slices), self.codes
        if len(keys) + len(slices) >= MAX_KEY_SLICES:
            slices, _ = renumbered(slices, len(self._rows))
        if len(keys) + len(slices) >= MAX_KEY_SLICES:
            keys, distinct = renumbered(keys, len(self._rows))
            codes = distinct.searchsorted(codes).astype(np.uint64)
        pairs = distinct_codes([*slices, *keys], self._known(values))
        owners = pairs >> np.uint64(len(slices))
        counts: Array = owners.searchsorted(codes, "right") - owners.searchsorted(codes)
        return counts

    def _known(self, values: Values) -> PTree:
        is_complete = values.present.count() == len(self._rows)
        return self._rows if is_complete else built(self._rows & values.present)

    def _measure(self, total: Total) -> tuple[int, ...]:
        """Return a total as a tally takes it: its kind, and where its x and its y are."""
        measure = [int(total.kind)]
        for trees in total.x, total.y:
            if (ids := tuple(map(id, trees))) not in self._starts:
                self._starts[ids] = 1 + len(self._keys) + len(self._trees)
                self._trees += trees
            measure += self._starts[ids], len(trees)
        return tuple(measure)

    def _field(self, total: Total) -> int:
        return self._fields[self._measure(total)]

    def _count_field(self, values: Values) -> int:
        return next(map(self._field, Total.of_count(values)), 0)

    def _tally(self) -> None:
        """Tally the rows in tasks, merge their totals into the first, and sort those by code."""
        measures = np.array(list(self._fields), np.int64).reshape(-1, 5)
        first, *later = self._tallies = _tallied(self._keys, self._rows, self._trees, measures)
        self._absorbed = run_all(first.absorb, later, threads=1)
        codes = first.found_codes() if self._keys else np.zeros(1, np.uint64)
        self._slots = codes.view(np.int64) if first.is_direct else codes.argsort()
        self.codes = codes if first.is_direct else codes.take(self._slots)
        self._totals: Array = first.totals.take(self._slots, axis=1)


def distinct_codes(slices: Slices, rows: PTree) -> Array:
    """Return the codes that `rows` have, sorted ascending."""
    tallies = _tallied(slices, built(rows), (), np.empty((0, 5), np.int64))
    codes = np.concatenate([tally.found_codes() for tally in tallies])
    codes.sort()
    distinct: Array = codes[np.append(True, codes[1:] != codes[:-1])[: len(codes)]]
    return distinct


def varying(slices: Slices) -> Slices:
    """Leave out the slices that are the same in every row, which tell no two rows apart."""
    return [tree for tree in slices if 0 < tree.count() < len(tree)]


def renumbered(slices: Slices, size: int) -> tuple[Slices, Array]:
    """Number the distinct codes from 0, which keeps their order and takes fewer slices.

    Returns:
        The new slices, and the old code of each new one.
    """
    distinct, codes = np.unique(operations.to_codes(slices, PTree.full(size)), return_inverse=True)
    return operations.from_codes(codes.astype(np.uint32), len(distinct).bit_length()), distinct


def _tallied(keys: Slices, rows: PTree, trees: Slices, measures: Array) -> list[Tally]:
    """Tally the rows in as few tasks as keep the threads busy, since each has totals of its own."""
    nodes, _ = first_nodes(rows, None)
    work = len(nodes) * (len(keys) + len(trees) + 8 * len(measures))
    if len(keys) <= _FEW_KEY_SLICES:
        n_pairs = int(measures[:, 2] @ measures[:, 4])
        work = (work + len(nodes) * n_pairs // 3) // 8
    threads = thread_count(None)
    n_tasks = min(1 + work // _MIN_TASK_WORK, threads * (1 + work // (threads * _MAX_TASK_WORK)))
    parts = chunks(len(nodes), max(math.ceil(len(nodes) / n_tasks), 1))
    tasks = [slice(int(nodes[each.start]), int(nodes[each.stop - 1]) + 1) for each in parts]
    # Slots that outnumber the rows take longer to clear and to search than hashing does.
    n_direct = max(rows.count() // n_tasks, min(8 * rows.count(), 1 << 16))
    n_direct = min(n_direct, 1 << _MAX_DIRECT_SLICES)

    def tally_of(task: slice) -> Tally:
        tally = Tally(keys, task, not keys or 1 << len(keys) <= n_direct)
        tally.add(rows, trees, measures)
        return tally

    return run_all(tally_of, tasks or [slice(0, 0)])
