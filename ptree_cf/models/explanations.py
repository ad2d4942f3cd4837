"""A score as the parts that add up to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.ratings import Ratings

if TYPE_CHECKING:
    import polars as pl


class Neighbors(NamedTuple):
    places: Array
    ratings: Array  # the user's of each neighbouring item, or each neighbouring user's of the item
    similarities: Array
    supports: Array
    contributions: Array


class Explanation(NamedTuple):
    """`parts` has what comes from no neighbour, by name."""

    parts: dict[str, float]
    neighbors: Neighbors | None = None
    measure: str = "similarity"
    are_users: bool = False
    members: Sequence[tuple[str, float, Any]] = ()  # models' names, weights and explanations

    @property
    def total(self) -> float:
        from_neighbors = 0 if self.neighbors is None else self.neighbors.contributions.sum()
        from_members = sum(weight * each.total for _, weight, each in self.members)
        return float(sum(self.parts.values()) + from_neighbors + from_members)

    def table(self, ratings: Ratings) -> pl.DataFrame:
        """A blend's has a column that names the model of each row."""
        import polars as pl

        if not self.members:
            return self._own_table(ratings)
        tables = [
            each.table(ratings).with_columns(pl.col("contribution") * weight, model=pl.lit(name))
            for name, weight, each in self.members
        ]
        return pl.concat([*tables, self._own_table(ratings)], how="diagonal_relaxed")

    def _own_table(self, ratings: Ratings) -> pl.DataFrame:
        """The named parts, and then the neighbours from the largest contribution in size."""
        import polars as pl

        neighbors = self.neighbors or Neighbors(*np.zeros((5, 0), np.int32))
        order = np.lexsort((neighbors.places, -np.abs(neighbors.contributions)))
        places, values, similarities, supports, contributions = (each[order] for each in neighbors)
        ids = ratings.user_ids if self.are_users else ratings.item_ids
        blanks = [None] * len(self.parts)

        def column(name: str, values: Array, kind: Any) -> pl.Series:
            return pl.Series(name, [*blanks, *values.astype(kind).tolist()], kind)

        return pl.DataFrame(
            [
                pl.Series("part", [*self.parts, *["neighbor"] * len(places)], pl.String),
                column("neighbor", ids.values[places], ids.type),
                column("rating", values.round(6), float),
                column(self.measure, similarities, float),
                column("support", supports, int),
                pl.Series("contribution", np.append([*self.parts.values()], contributions)),
            ]
        ).drop(["rating"] * ratings.is_purchase_log)
