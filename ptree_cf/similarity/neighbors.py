"""Item-by-item similarities, and each item's nearest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import check_whole, checked_array
from ptree.reducer import Both, Reducer
from ptree_cf.data.id_index import IdIndex
from ptree_cf.similarity._measures import SimilarityReducer
from ptree_cf.similarity._top_k import TopKNeighbors
from ptree_cf.similarity.measures import Similarity
from ptree_cf.similarity.pair_cache import PairCache, PairRows

if TYPE_CHECKING:
    import polars as pl

KEPT_NEAREST = 100


class NeighborLists(NamedTuple):
    """List q is `starts[q]:starts[q + 1]` of the other arrays, nearest first."""

    starts: Array
    items: Array
    similarities: Array
    supports: Array

    @classmethod
    def checked(cls, stored: dict[str, Any], count: int) -> NeighborLists:
        """A list for each of `count` items, from arrays that may be damaged."""
        starts = checked_array(stored["starts"], np.int64, (count + 1,))
        kinds = {"items": np.int32, "similarities": np.float32, "supports": np.int32}
        self = cls(starts, *(checked_array(stored[k], v, (starts[-1],)) for k, v in kinds.items()))
        is_sound = starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
        if not (
            is_sound and (self.similarities > 0).all() and (self.items.view("u4") < count).all()
        ):
            raise ValueError("the lists of neighbours are malformed")
        return self

    @classmethod
    def of_row(
        cls, similarities: Array, n: int, supports: Callable[[Array], Array]
    ) -> NeighborLists:
        """One list, from the similarities to every item."""
        least = np.partition(similarities, -n)[-n] if n < len(similarities) else 0
        near = np.flatnonzero(similarities >= least if least > 0 else similarities > 0)
        near = near[np.argsort(-similarities[near], kind="stable")[:n]].astype(np.int32)
        return cls(np.array([0, len(near)]), near, similarities[near], supports(near))

    def select(self, lists: Array, n: int) -> NeighborLists:
        """The first `n` of each of `lists`."""
        if len(lists) == 1:
            start, stop = self.starts[lists.item() :][:2].tolist()
            own = slice(start, min(stop, start + n))
            return NeighborLists(np.array([0, own.stop - start]), *(each[own] for each in self[1:]))
        counts = np.minimum(self.starts[lists + 1] - self.starts[lists], n)
        starts = indptr_of(counts)
        places = np.arange(starts[-1]) + np.repeat(self.starts[lists] - starts[:-1], counts)
        return NeighborLists(
            starts, self.items[places], self.similarities[places], self.supports[places]
        )

    def table(self, ids: IdIndex, owners: Array) -> pl.DataFrame:
        import polars as pl

        if len(owners) == 1:  # Polars is slow to make a small series, and slower to make a frame
            first = ids.repeated(ids.values, owners.item(), len(self.items))
        else:
            first = ids.series(owners.repeat(np.diff(self.starts)), ids.role)
        numbers = pl.Series("similarity", self.similarities), pl.Series("support", self.supports)
        return first.to_frame().hstack(
            [ids.series(self.items, "neighbor"), *numbers], in_place=True
        )


class SimilarityMatrix(PairCache):
    """Similarities by popularity rank.

    If they all fit, the pass that computes them also finds each item's nearest, and those of a
    `companion` whose similarity needs only co-supports.
    """

    stage = "similarities"

    def __init__(
        self,
        similarity: Similarity,
        memory: int,
        threads: int | None,
        state: dict[str, Any] | None = None,
        companion: SimilarityMatrix | None = None,
    ) -> None:
        self.similarity, self._companion = similarity, companion
        self._nearest: NeighborLists | None = None
        columns = similarity.columns
        if state is not None and "nearest" in state:
            self._nearest = NeighborLists.checked(state["nearest"], len(columns))
        words = np.ones(len(columns), np.int64)
        super().__init__(columns, words, similarity.is_symmetric, memory, threads, state)

    def state(self) -> dict[str, Any]:
        nearest = {} if self._nearest is None else {"nearest": self._nearest._asdict()}
        return super().state() | nearest

    def kept_nearest(self) -> NeighborLists:
        """The KEPT_NEAREST of every item. They are found on first use."""
        if self._nearest is None:
            self._nearest = self._find_all_nearest(KEPT_NEAREST)
        return self._nearest

    def between(self, i: int, j: int) -> float:
        if not self._known[self._columns.popularity_index[i]] or i == j:
            return self.similarity.of(i, j)
        return float(self.to_others(i, np.array([j]))[0])

    def to_others(self, item: int, others: Array) -> Array:
        ranks, rank = self._columns.popularity_index[others], self._columns.popularity_index[[item]]
        _, (cells, starts, is_triangle) = next(self.tables(rank))
        if is_triangle:
            rank, ranks = np.maximum(rank, ranks), np.minimum(rank, ranks)
        similarities: Array = cells.view(np.float32)[starts[rank] + ranks]
        return similarities

    def supports(self, item: int, others: Array) -> Array:
        return self._columns.shared_rows(item, others)

    def table(self, ids: IdIndex, asked: Any, n: int) -> pl.DataFrame:
        """The `n` nearest of one id, several or all, with their similarities and co-supports."""
        places = None if asked is None else ids.indices(asked)
        lists = self.nearest(places, check_whole(n, "n", 1))
        return lists.table(ids, self._ranks if places is None else places)

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        """The `n` most similar to each of `items`, or to every item, among those above 0."""
        n = min(n, len(self._ranks))
        if self._nearest is not None and n <= KEPT_NEAREST:
            if items is None and n == KEPT_NEAREST:
                return self._nearest
            return self._nearest.select(self._ranks if items is None else items, n)
        if items is None:
            return self._find_all_nearest(n)
        if len(items) == 1 and (row := self.similarity.without_sums(items.item())) is not None:
            return NeighborLists.of_row(row, n, partial(self.supports, items.item()))
        ranks, back = np.unique(self._columns.popularity_index[items], return_inverse=True)
        slots = np.zeros(len(self._ranks), np.int32)
        slots[ranks] = np.arange(len(ranks))
        nearest = TopKNeighbors(slots, len(ranks), n)
        self._reduce(self._keeper(ranks, None, nearest), ranks, self.stage)
        return NeighborLists(*nearest.finish(ranks, self._threads)).select(back, n)

    def _fill(self, ranks: Array | None, table: PairRows, stage: str | None) -> None:
        self._reduce(self._keeper(ranks, table, None), ranks, stage)

    def _fill_all(self, table: PairRows) -> None:
        self._nearest = self._find_all_nearest(KEPT_NEAREST, table, self._companion)

    def _find_all_nearest(
        self, n: int, table: PairRows | None = None, companion: SimilarityMatrix | None = None
    ) -> NeighborLists:
        ranks, count = None if self.similarity.is_symmetric else self._ranks, len(self._ranks)
        nearest = TopKNeighbors(self._ranks, count, n)
        keeper = self._keeper(ranks, table, nearest)
        if companion is None:
            self._reduce(keeper, ranks, self.stage)
        else:
            others = TopKNeighbors(self._ranks, count, n)
            self._reduce(Both(keeper, companion._keeper(ranks, None, others)), ranks, self.stage)
            companion._nearest = NeighborLists(
                *others.finish(self._columns.popularity_index, self._threads)
            )
        return NeighborLists(*nearest.finish(self._columns.popularity_index, self._threads))

    def _keeper(
        self, ranks: Array | None, table: PairRows | None, nearest: TopKNeighbors | None
    ) -> SimilarityReducer:
        similarity = self.similarity
        keeper = SimilarityReducer(
            similarity.measure, self._columns.by_popularity, table, nearest, ranks is None
        )
        keeper.emptiest_first = ranks is None and similarity.favors_rare_items(self._threads)
        return keeper

    def _reduce(self, reducer: Reducer, ranks: Array | None, stage: str | None) -> None:
        if ranks is None or len(ranks):
            self.similarity.sums.reduce(reducer, ranks, threads=self._threads, stage=stage)
