"""What each user rated, in the form that the kernels read."""

from typing import NamedTuple, Self

from ptree import ColumnSet
from ptree.arrays import Array


class Histories(NamedTuple):
    """User u has `entries[starts[u]:starts[u + 1]]`, each `code << label_bits | item's rank`.

    Ranks rise within a user. A code stands for the rating `lowest + step * code`.
    """

    starts: Array
    entries: Array
    label_bits: int
    lowest: float
    step: float

    @classmethod
    def of(cls, columns: ColumnSet, threads: int | None) -> Self:
        return cls(*columns.by_row(threads), *columns.grid.line)

    def at(self, places: Array | slice) -> tuple[Array, Array]:
        """The ranks and the ratings of some entries."""
        entries = self.entries[places]
        ratings = self.lowest + self.step * (entries >> self.label_bits)
        return entries & (2**self.label_bits - 1), ratings
