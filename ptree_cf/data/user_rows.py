"""The ratings by user, as the CSR matrix that the kernels read."""

from typing import NamedTuple, Self

import numpy as np

from ptree import ColumnSet
from ptree._util.arrays import Array, indptr_of
from ptree_cf.data.sorting import sort_coo


class UserRows(NamedTuple):
    """The engine's `RowIndex`, with the scale that turns its codes into ratings.

    User u has `packed[indptr[u]:indptr[u + 1]]`. Each entry is `code << label_bits | item`, where
    the item is a popularity index, and a user's entries are sorted by it. A code stands for the
    rating `lowest + step * code`. The fields are flat, so that native code can unpack them.
    """

    indptr: Array
    packed: Array
    label_bits: int
    lowest: float
    step: float

    @classmethod
    def of(cls, columns: ColumnSet, threads: int | None) -> Self:
        """Return the rows of `columns`, which builds its row index on first use."""
        return cls(*columns.by_row(threads), *columns.grid.intercept_and_slope)

    def at(self, positions: Array | slice) -> tuple[Array, Array]:
        """Return the items and the ratings of the entries at some positions in `packed`."""
        entries = self.packed[positions]
        ratings = self.lowest + self.step * (entries >> self.label_bits)
        return entries & (2**self.label_bits - 1), ratings

    def of_user(self, user: int) -> tuple[Array, Array]:
        """Return one user's items and ratings."""
        return self.at(slice(self.indptr[user], self.indptr[user + 1]))

    def of_users(self, users: Array) -> tuple[Array, Array, Array]:
        """For each rating by `users`, return its user's position in `users`, its item and value."""
        counts = self.indptr[users + 1] - self.indptr[users]
        owners = np.arange(len(users)).repeat(counts)
        offsets = self.indptr[users + 1] - counts.cumsum()
        return owners, *self.at(offsets[owners] + np.arange(len(owners)))


def rows_of_entries(columns: ColumnSet, users: Array, items: Array, ratings: Array) -> UserRows:
    """Return rows that hold only these entries of `columns`. Here `items` are ordinary indices."""
    (lowest, step), label_bits = columns.grid.intercept_and_slope, (len(columns) - 1).bit_length()
    users, pop_indices, ratings = sort_coo(users, columns.popularity_index[items], ratings)
    packed = np.rint((ratings - lowest) / step).astype(np.int64) << label_bits | pop_indices
    indptr = indptr_of(np.bincount(users, minlength=columns.size))
    return UserRows(indptr, packed, label_bits, lowest, step)
