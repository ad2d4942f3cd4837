"""A sparse matrix of what having one item, the source, adds to the score of another, the target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree_cf.ranking._neighbor_scorers import RelatedScorer
from ptree_cf.ranking._sparse_weights import SparseWeightScorer, look_up, rows_are_valid
from ptree_cf.similarity._one_row import nearest_in_row
from ptree_cf.similarity.neighbors import NeighborLists


@dataclass(frozen=True, eq=False)
class SparseWeights:
    """A square CSR matrix by popularity index, with a row for each source.

    Attributes:
        indptr: Source i has the slice `indptr[i]:indptr[i + 1]` of the other arrays.
        targets: They ascend within a row.
        values: The weights, as float32.
    """

    indptr: Array
    targets: Array
    values: Array

    @classmethod
    def from_csr(cls, matrix: Any) -> Self:
        """Take the entries of a SciPy CSR matrix, which is left as it is."""
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return cls(
            matrix.indptr.astype(np.int64),
            np.ascontiguousarray(matrix.indices, np.int32),
            np.ascontiguousarray(matrix.data, np.float32),
        )

    @classmethod
    def from_stored(cls, stored: dict[str, Any], count: int) -> Self:
        """Rebuild the weights of `count` items from stored arrays that may be damaged."""
        indptr = checked_array(stored["starts"], np.int64, (count + 1,))
        targets = checked_array(stored["targets"], np.int32, (indptr[-1],))
        values = checked_array(stored["values"], np.float32, (indptr[-1],))
        offsets_ascend = indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all()
        if not (offsets_ascend and rows_are_valid(indptr, targets, values)):
            raise ValueError("the sparse weights are malformed")
        return cls(indptr, targets, values)

    def to_stored(self) -> dict[str, Array]:
        """Return the arrays under the names that the file format gives them."""
        return {"starts": self.indptr, "targets": self.targets, "values": self.values}

    def __getitem__(self, pairs: tuple[Any, Any]) -> Array:
        """Return the weights of some sources and targets, which broadcast as in NumPy."""
        sources, targets = (np.array(each, np.int64) for each in np.broadcast_arrays(*pairs))
        found = look_up(self.indptr, self.targets, self.values, sources.ravel(), targets.ravel())
        return found.reshape(sources.shape)

    def nearest(
        self, source: int, n: int, by_popularity: Array, supports: Callable[[Array], Array]
    ) -> NeighborLists:
        """List the item indices with a source's `n` largest weights, as `of_row` does."""
        row = slice(self.indptr[source], self.indptr[source + 1])
        items = by_popularity.take(self.targets[row])
        near, weights = nearest_in_row(self.values[row], n, items)
        return NeighborLists(np.array([0, len(near)]), near, weights, supports(near))

    def scorer(self, min_rating: float, leaves_room: bool = False) -> SparseWeightScorer:
        """Return a scorer that adds up the rows of the items rated `min_rating` or more."""
        return SparseWeightScorer(self.indptr, self.targets, self.values, min_rating, leaves_room)

    def related_scorer(self, min_rating: float) -> RelatedScorer:
        """Return a scorer of the items whose rows have the same targets as the user's items'."""
        rows = NeighborLists(self.indptr, self.targets, self.values, np.zeros(0, np.int32))
        return RelatedScorer(rows, self._in_order, self._in_order, min_rating)

    @cached_property
    def _in_order(self) -> Array:
        return np.arange(len(self.indptr) - 1, dtype=np.int32)
