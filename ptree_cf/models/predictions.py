"""Pairs to predict, what a model makes of them, and the reasons for its fallbacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.id_index import UNKNOWN, as_ids, as_series, is_one_id

if TYPE_CHECKING:
    import polars as pl

FALLBACKS = ("unknown user", "unknown item", "unknown user and item", "no neighbors")


class Queries(NamedTuple):
    """Pairs to predict, as places in the training ids, which may be UNKNOWN."""

    users: Array
    items: Array
    item_ids: Array | None = None  # for a model that knows items that nobody has rated

    @property
    def known(self) -> Array:
        return np.flatnonzero((self.users != UNKNOWN) & (self.items != UNKNOWN))

    @property
    def swapped(self) -> Queries:
        return Queries(self.items, self.users)

    @property
    def first(self) -> tuple[int, int]:
        return int(self.users[0]), int(self.items[0])


class Estimates(NamedTuple):
    values: Array
    neighbors: Array | None = None  # how many voted, in a model that has them


def paired_ids(users: Any, items: Any) -> tuple[Array, Array]:
    raw = [as_ids(users, "user"), as_ids(items, "item")]
    for side, ids in enumerate((users, items)):
        if is_one_id(ids):
            raw[side] = raw[side].repeat(len(raw[1 - side]))
    if len(raw[0]) != len(raw[1]):
        raise ValueError(f"arrays of unequal length: {len(raw[0])} users, {len(raw[1])} items")
    return raw[0], raw[1]


def details_table(user_ids: Array, queries: Queries, estimates: Estimates) -> pl.DataFrame:
    import polars as pl

    assert queries.item_ids is not None
    table: dict[str, Any] = {
        "user": as_series(user_ids),
        "item": as_series(queries.item_ids),
        "prediction": estimates.values,
    }
    reasons = (queries.users == UNKNOWN) + 2 * (queries.items == UNKNOWN)
    if estimates.neighbors is not None:
        table["neighbors"] = estimates.neighbors
        reasons[(reasons == 0) & (estimates.neighbors == 0)] = len(FALLBACKS)
    table["fallback"] = pl.Series([None, *FALLBACKS], dtype=pl.String).gather(reasons)
    return pl.DataFrame(table)
