"""What a ColumnSet has in common with the classes that stand in for one."""

from functools import cached_property
from typing import Protocol

import numpy as np

from ptree._util.arrays import Array
from ptree.encoding.fixed_point import Grid


class ColumnStats(Protocol):
    """The counts and sums of sparse columns, however their entries are held.

    The members mean what they do in `ColumnSet`.
    """

    @property
    def grid(self) -> Grid: ...

    @property
    def size(self) -> int: ...

    @property
    def counts(self) -> Array: ...

    def __len__(self) -> int: ...

    def row_counts(self, threads: int | None = None) -> Array: ...

    def column_sums(
        self, row_weights: Array | None = None, threads: int | None = None
    ) -> Array: ...

    def row_sums(
        self, column_weights: Array | None = None, threads: int | None = None
    ) -> Array: ...


class PopularityOrder:
    """A base class that orders columns by their `counts`, the number of values in each."""

    counts: Array

    @cached_property
    def by_popularity(self) -> Array:
        """The columns from fullest to emptiest. Those that tie keep their order."""
        most = int(self.counts.max(initial=0))
        # NumPy sorts numbers of up to 16 bits by radix, which is far quicker.
        shortfall = (most - self.counts).astype(np.min_scalar_type(most))
        return np.argsort(shortfall, kind="stable").astype(np.int32)

    @cached_property
    def popularity_index(self) -> Array:
        """For each column, its index in `by_popularity`."""
        indices = np.empty(len(self.counts), np.int32)
        indices[self.by_popularity] = np.arange(len(indices), dtype=np.int32)
        return indices
