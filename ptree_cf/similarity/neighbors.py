"""The item-by-item matrix of similarities, and lists of each item's nearest neighbours."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array, indptr_of
from ptree._util.validation import check_whole, checked_array
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress
from ptree.parallel.threads import run
from ptree.reducer import Both, Reducer
from ptree_cf.data.id_index import IdIndex
from ptree_cf.similarity._factor_search import BLOCK_ITEMS
from ptree_cf.similarity._measures import SimilarityReducer
from ptree_cf.similarity._one_row import nearest_in_row
from ptree_cf.similarity._top_k import TopKNeighbors
from ptree_cf.similarity.measures import Similarity
from ptree_cf.similarity.pair_cache import PairCache, PairRows

if TYPE_CHECKING:
    import polars as pl

N_CACHED_NEIGHBORS = 100  # by default, this many are kept for each item, and score its lists
_SMALL_TABLE_WORDS = 1 << 20
_ROWS_PER_CALL = 16  # The fixed cost of a search would pay for this many lists of sparse data.
_QUICK_NEIGHBORS = 1 << 23  # In sparse data, this many take a moment to find, and little memory.
_TASK_PAIRS = 1 << 22
_FEW_NEIGHBORS = 64  # Up to one item in this many, it pays to count each neighbour's support alone.


class NeighborLists(NamedTuple):
    """Lists of neighbours in CSR form, each with the nearest first.

    Attributes:
        indptr: List q is the slice `indptr[q]:indptr[q + 1]` of the other arrays.
        items: The neighbours' item indices.
        similarities: Their similarities, which are all above 0.
        supports: Their co-supports: the number of users who rated both items.
    """

    indptr: Array
    items: Array
    similarities: Array
    supports: Array

    @classmethod
    def from_stored(cls, stored: dict[str, Any], count: int) -> NeighborLists:
        """Rebuild the lists of `count` items from stored arrays that may be damaged."""
        indptr = checked_array(stored["starts"], np.int64, (count + 1,))
        shape = (indptr[-1],)
        items = checked_array(stored["items"], np.int32, shape)
        similarities = checked_array(stored["similarities"], np.float32, shape)
        supports = checked_array(stored["supports"], np.int32, shape)
        if not (
            indptr[0] == 0
            and (indptr[1:] >= indptr[:-1]).all()
            and (similarities > 0).all()
            and (items.view(np.uint32) < count).all()  # as unsigned, a negative item is too large
        ):
            raise ValueError("the lists of neighbours are malformed")
        return cls(indptr, items, similarities, supports)

    def to_stored(self) -> dict[str, Array]:
        """Return the arrays under the names that the file format gives them."""
        return dict(zip(("starts", "items", "similarities", "supports"), self, strict=True))

    @classmethod
    def of_row(
        cls, similarities: Array, n: int, supports: Callable[[Array], Array]
    ) -> NeighborLists:
        """Make a single list of at most `n` neighbours, from one item's similarity to every item.

        `supports` is called with the chosen neighbours, and returns their co-supports.
        """
        near, largest = nearest_in_row(np.ascontiguousarray(similarities, np.float32), n)
        return cls(np.array([0, len(near)]), near, largest, supports(near))

    @classmethod
    def joined(cls, parts: Iterable[NeighborLists]) -> NeighborLists:
        """Put the lists of several parts one after another."""
        empty = cls(np.zeros(1, int), *(np.zeros(0, kind) for kind in ("i4", "f4", "i4")))
        offsets, *arrays = zip(empty, *parts, strict=True)
        lengths = np.concatenate([np.diff(indptr) for indptr in offsets])
        return cls(indptr_of(lengths), *map(np.concatenate, arrays))

    def select(self, lists: Array, n: int) -> NeighborLists:
        """Return the lists with these numbers, each cut to its first `n` neighbours."""
        taken: slice | Array
        if len(lists) == 1:  # a slice is much quicker, and single queries are common
            start, stop = self.indptr[lists.item() :][:2].tolist()
            stop = min(stop, start + n)
            indptr, taken = np.array([0, stop - start]), slice(start, stop)
        else:
            counts = np.minimum(self.indptr[lists + 1] - self.indptr[lists], n)
            indptr = indptr_of(counts)
            taken = np.arange(indptr[-1]) + np.repeat(self.indptr[lists] - indptr[:-1], counts)
        return NeighborLists(
            indptr, self.items[taken], self.similarities[taken], self.supports[taken]
        )

    def table(self, ids: IdIndex, owners: Array) -> pl.DataFrame:
        """Return a row for each neighbour, where list q belongs to the item index `owners[q]`.

        The columns are the owner's id, neighbor, similarity and support.
        """
        import polars as pl

        if len(owners) == 1:  # Polars is slow to make a small series, and slower to make a frame
            first = ids.repeated(ids.values, owners.item(), len(self.items))
        else:
            first = ids.series(owners, ids.role, repeats=np.diff(self.indptr))
        others = [
            ids.series(self.items, "neighbor"),
            pl.Series("similarity", self.similarities),
            pl.Series("support", self.supports),
        ]
        return first.to_frame().hstack(others, in_place=True)


class SimilarityMatrix(PairCache):
    """The similarity of every pair of items, cached as float32 within a memory budget.

    If the whole matrix is kept, the pass that computes it also finds each item's nearest.

    Args:
        similarity: The measure, and the ratings that it applies to.
        memory: The budget in bytes. With 0, only the nearest neighbours are ever kept.
        threads: The number of threads.
        state: What `state` returned for a saved model, or None for a new one.
        companion: A second matrix of the same ratings, whose measure needs only co-supports. The
            same pass finds its nearest neighbours too, which saves it a pass of its own.
        n_cached: How many nearest neighbours to keep for each item.
    """

    stage = "similarities"

    def __init__(
        self,
        similarity: Similarity,
        memory: int,
        threads: int | None,
        state: dict[str, Any] | None = None,
        companion: SimilarityMatrix | None = None,
        n_cached: int = N_CACHED_NEIGHBORS,
    ) -> None:
        self.similarity, self._companion = similarity, companion
        self.n_cached = min(n_cached, len(similarity.columns))
        self._nearest: NeighborLists | None = None
        self._rows_searched = 0
        columns = similarity.columns
        if state is not None and "nearest" in state:
            self._nearest = NeighborLists.from_stored(state["nearest"], len(columns))
        self._all_items = np.arange(len(columns), dtype=np.int32)
        entry_words = np.ones(len(columns), np.int64)
        super().__init__(columns, entry_words, similarity.is_symmetric, memory, threads, state)

    def state(self) -> dict[str, Any]:
        """Return what to save, which includes the nearest neighbours if they have been found."""
        nearest = {} if self._nearest is None else {"nearest": self._nearest.to_stored()}
        return super().state() | nearest

    def between(self, i: int, j: int) -> float:
        """Return the similarity of two items."""
        # The table has zeros on its diagonal, so that no item is its own neighbour.
        if not self.has_row(self.columns.popularity_index[i]) or i == j:
            return self.similarity.of(i, j)
        return float(self.similarities_to(i, np.array([j]))[0])

    def similarities_to(self, item: int, others: Array) -> Array:
        """Return the similarity of `item` to each of `others`."""
        row, column = self.columns.popularity_index[[item]], self.columns.popularity_index[others]
        words, offsets, is_triangle = self.with_row(row)
        if is_triangle:
            row, column = np.maximum(row, column), np.minimum(row, column)
        similarities: Array = words.view(np.float32)[offsets[row] + column]
        return similarities

    def supports(self, item: int, others: Array) -> Array:
        """Return the co-support of `item` with each of `others`."""
        return self.columns.shared_rows(item, others)

    def table(self, ids: IdIndex, asked: Any, n: int) -> pl.DataFrame:
        """Return a table of the `n` nearest neighbours of one id, of several, or of all (None)."""
        items = None if asked is None else ids.known_indices(asked)
        lists = self.nearest(items, check_whole(n, "n", 1))
        return lists.table(ids, self._all_items if items is None else items)

    def cached_neighbors(self) -> NeighborLists:
        """Return every item's `n_cached` nearest neighbours, finding them on first use."""
        if self._nearest is None:
            self._nearest = self._find_all_nearest(self.n_cached)
        return self._nearest

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        """Return the `n` nearest neighbours of each of `items`, or of every item (None).

        Only similarities above 0 count, so a list may be shorter.
        """
        count = len(self.columns)
        n = min(n, count)
        if items is None and n == self.n_cached:
            return self.cached_neighbors()
        if self._nearest is not None and n <= self.n_cached:
            return self._nearest.select(self._all_items if items is None else items, n)
        if items is None:
            return self._find_all_nearest(n)
        if (lists := self._nearest_by_factors(items, n)) is not None:
            return lists
        if n <= self.n_cached and self._repays_all_lists(len(items)):
            return self.cached_neighbors().select(items, n)
        pop_indices, inverse = np.unique(self.columns.popularity_index[items], return_inverse=True)
        slots = np.zeros(count, np.int32)
        slots[pop_indices] = np.arange(len(pop_indices))
        top_k = TopKNeighbors(slots, len(pop_indices), n)
        self._reduce(self.reducer(pop_indices, None, top_k), pop_indices, self.stage)
        return NeighborLists(*top_k.finish(pop_indices, self.threads)).select(inverse, n)

    def fill(self, pop_indices: Array | None, rows: PairRows, stage: str | None) -> None:
        self._reduce(self.reducer(pop_indices, rows, None), pop_indices, stage)

    def repays_table(self, words: int) -> bool:
        # In sparse ratings nearly every similarity is 0, and a row is quick to compute.
        return words <= _SMALL_TABLE_WORDS or self.products >= words

    def fill_all(self, rows: PairRows) -> None:
        self._nearest = self._find_all_nearest(self.n_cached, rows, self._companion)

    def reducer(
        self, pop_indices: Array | None, rows: PairRows | None, top_k: TopKNeighbors | None
    ) -> SimilarityReducer:
        """Return a reducer that writes this matrix's similarities to `rows`, `top_k` or both.

        It is for a pass over the rows of `pop_indices`, or over the lower triangle (None).
        """
        is_triangle = pop_indices is None
        reducer = SimilarityReducer(
            self.similarity.formula, self.columns.by_popularity, rows, top_k, is_triangle
        )
        reducer.emptiest_first = is_triangle and self.similarity.favors_rare_items(self.threads)
        return reducer

    def cache_neighbors(self, lists: NeighborLists) -> None:
        """Keep the nearest neighbours that another matrix found for this one, its companion."""
        self._nearest = lists

    def _repays_all_lists(self, n_asked: int) -> bool:
        """Count a search, and return whether the searches have cost as much as all lists would."""
        count, similarity = len(self.columns), self.similarity
        self._rows_searched += _ROWS_PER_CALL + n_asked
        if self._rows_searched < count:
            return False
        self._rows_searched = 0  # Other threads go on alone, while this one finds the lists.
        return (
            count * self.n_cached <= _QUICK_NEIGHBORS
            and similarity.formula.min_count > 0
            and similarity.sums.has_few_overlaps(self.threads)
        )

    def _nearest_by_factors(self, items: Array, n: int) -> NeighborLists | None:
        """Search the factors, if the measure allows it and that is quicker than summing pairs."""
        count, items = len(self.columns), np.ascontiguousarray(items, np.int32)
        is_quicker = len(items) == 1 or n * _FEW_NEIGHBORS <= count
        if not is_quicker or (search := self.similarity.factor_search) is None:
            return None
        if len(items) <= BLOCK_ITEMS:
            return NeighborLists(*search.nearest(items, n))
        tasks = chunks(len(items), BLOCK_ITEMS * (1 + _TASK_PAIRS // (BLOCK_ITEMS * count)))
        progress, parts = Progress(self.stage, len(items)), []
        for lists in run(lambda task: search.nearest(items[task], n), tasks, self.threads):
            parts.append(NeighborLists(*lists))
            progress.advance(len(lists[0]) - 1)
        return NeighborLists.joined(parts)

    def _find_all_nearest(
        self, n: int, rows: PairRows | None = None, companion: SimilarityMatrix | None = None
    ) -> NeighborLists:
        if rows is None and (lists := self._nearest_by_factors(self._all_items, n)) is not None:
            return lists
        # Summing each pair once halves the sums, but each list then fills in many small steps.
        # That is slower in sparse data, unless a correction discards the pairs with one co-rater.
        similarity = self.similarity
        in_bulk = (
            rows is None
            and similarity.formula.min_count < 2
            and similarity.sums.has_few_overlaps(self.threads)
        )
        pop_indices = None if similarity.is_symmetric and not in_bulk else self.pop_indices
        top_k = self._lists_for_all(n, in_bulk)
        reducer = self.reducer(pop_indices, rows, top_k)
        if companion is None:
            self._reduce(reducer, pop_indices, self.stage)
        else:
            companion_top_k = self._lists_for_all(n, in_bulk)
            both = Both(reducer, companion.reducer(pop_indices, None, companion_top_k))
            self._reduce(both, pop_indices, self.stage)
            companion.cache_neighbors(self._lists_by_item(companion_top_k))
        return self._lists_by_item(top_k)

    def _lists_for_all(self, n: int, in_bulk: bool) -> TopKNeighbors:
        columns, max_offers = self.columns, None
        items = self._all_items if in_bulk else columns.by_popularity  # in the order of the scan
        if self.similarity.formula.min_count:  # a neighbour then shares a user with the item
            max_offers = columns.shared_entries(self.threads)[items]
        slots = columns.by_popularity if in_bulk else self.pop_indices
        return TopKNeighbors(slots, len(columns), n, max_offers, in_bulk)

    def _lists_by_item(self, top_k: TopKNeighbors) -> NeighborLists:
        return NeighborLists(*top_k.finish(self.columns.popularity_index, self.threads))

    def _reduce(self, reducer: Reducer, pop_indices: Array | None, stage: str | None) -> None:
        if pop_indices is None or len(pop_indices):
            self.similarity.sums.reduce(reducer, pop_indices, threads=self.threads, stage=stage)
