"""A score as the parts that add up to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.ratings import DECIMALS, Ratings

if TYPE_CHECKING:
    import polars as pl


class NeighborTerms(NamedTuple):
    """What each neighbour adds to a score. Every array has an element for each neighbour."""

    indices: Array
    ratings: (
        Array  # The user's rating of a neighbouring item, or a neighbouring user's of the item.
    )
    similarities: Array
    supports: Array
    contributions: Array


class Member(NamedTuple):
    """One model's part in the score of a blend."""

    name: str
    weight: float
    explanation: Explanation


@dataclass
class Explanation:
    """The parts of one score, which `Model.explain` turns into a table.

    Attributes:
        parts: The contributions that come from no neighbour, under the names that the table shows.
        neighbors: The contributions of neighbours, if there are any.
        measure: The name of the table's column for the neighbours' similarities.
        are_users: Whether the neighbours are users rather than items.
        members: For a blend, the explanation of each of its models.

    Examples:
        >>> cf.Explanation({"mean": 3.5, "item bias": -0.25}).total
        3.25
    """

    parts: dict[str, float]
    neighbors: NeighborTerms | None = None
    measure: str = "similarity"
    are_users: bool = False
    members: Sequence[Member] = ()

    @property
    def total(self) -> float:
        """The sum of all the contributions."""
        from_neighbors = 0 if self.neighbors is None else self.neighbors.contributions.sum()
        from_members = sum(member.weight * member.explanation.total for member in self.members)
        return float(sum(self.parts.values()) + from_neighbors + from_members)

    def clipped(self, lowest: float, highest: float) -> Explanation:
        """Return this explanation, with one more part if its total lies outside a scale.

        Args:
            lowest: The bottom of the scale.
            highest: The top of the scale.
        """
        change = min(max(self.total, lowest), highest) - self.total
        return replace(self, parts=self.parts | {"clipping": change}) if change else self

    def table(self, ratings: Ratings) -> pl.DataFrame:
        """Return a row for each contribution. A blend's table names the model of each row.

        Args:
            ratings: The training ratings, which have the neighbours' ids.
        """
        import polars as pl

        if not self.members:
            return self._own_table(ratings)
        tables = [
            each.table(ratings).with_columns(pl.col("contribution") * weight, model=pl.lit(name))
            for name, weight, each in self.members
        ]
        return pl.concat([*tables, self._own_table(ratings)], how="diagonal_relaxed")

    def _own_table(self, ratings: Ratings) -> pl.DataFrame:
        """List the named parts, and then the neighbours, largest absolute contribution first."""
        import polars as pl

        terms = self.neighbors or NeighborTerms(*np.zeros((5, 0), np.int32))
        order = np.lexsort((terms.indices, -np.abs(terms.contributions)))
        terms = NeighborTerms(*(array[order] for array in terms))
        ids = ratings.user_ids if self.are_users else ratings.item_ids
        blanks = [None] * len(self.parts)

        def column(name: str, values: Array, kind: Any) -> pl.Series:
            return pl.Series(name, [*blanks, *values.astype(kind).tolist()], kind)

        table = pl.DataFrame(
            [
                pl.Series("part", [*self.parts, *["neighbor"] * len(order)], pl.String),
                column("neighbor", ids.values[terms.indices], ids.type),
                column("rating", terms.ratings.round(DECIMALS), float),
                column(self.measure, terms.similarities, float),
                column("support", terms.supports, int),
                pl.Series("contribution", np.append([*self.parts.values()], terms.contributions)),
            ]
        )
        return table.drop("rating") if ratings.is_event_log else table
