"""The neighbours' vote. It speaks of items; given transposed ratings, its items are the users."""

from typing import NamedTuple

import numpy as np

from ptree import ColumnSet
from ptree.arrays import Array
from ptree_cf._vote import vote
from ptree_cf.descent import Settings, factorize
from ptree_cf.effects import Averages, Effects
from ptree_cf.histories import Histories
from ptree_cf.ids import UNKNOWN
from ptree_cf.model import Estimates, Queries
from ptree_cf.neighborhoods import Neighborhoods
from ptree_cf.pair_tables import Table
from ptree_cf.similarity import Function, Similarity


class Rules(NamedTuple):
    k: int
    effects: str | None = "baseline"
    damping: float = 0
    closed: bool = False


class Voting:
    def __init__(
        self,
        columns: ColumnSet,
        name: str | Function,
        correction: str | None,
        memory: int,
        threads: int | None,
    ) -> None:
        self.columns, self._threads = columns, threads
        self.averages = Averages(columns, threads)
        factors = factorize(columns, Settings(), threads).items if name == "svd" else None
        similarity = Similarity(columns, self.averages, name, correction, factors)
        self.neighborhoods = Neighborhoods(similarity, memory, threads)

    @property
    def histories(self) -> Histories:
        return Histories.of(self.columns, self._threads)

    def estimate(self, queries: Queries, rules: Rules) -> Estimates:
        effects = self.averages.effects(rules.effects)
        values = self.averages.effects(rules.effects or "item").expected(*queries[:2])
        neighbors, known = np.zeros(len(values), np.int32), queries.known
        votes = self._votes(queries.users[known], queries.items[known], effects, rules)
        neighbors[known] = votes[:, 2]
        voted = known[votes[:, 2] > 0]
        weighted, weight, _ = votes[votes[:, 2] > 0].T
        users, items = queries.users[voted], queries.items[voted]
        excess = weighted - weight * (effects.mean + effects.by_user[users])
        values[voted] = effects.expected(users, items) + excess / (rules.damping + weight)
        return Estimates(values, neighbors)

    def voters(self, users: Array, items: Array, k: int) -> Array:
        """For each known pair, a row of the k items that would vote, padded with UNKNOWN."""
        k, histories = min(k, len(self.columns)), self.histories
        votes = self._votes(users, items, self.averages.effects(None), Rules(k), listed=k)
        ranks, _ = histories.at(histories.starts[users, None] + votes[:, 3:].astype(np.int64))
        return np.where(np.arange(k) < votes[:, 2:3], self.columns.order[ranks], np.int32(UNKNOWN))

    def _votes(
        self, users: Array, items: Array, effects: Effects, rules: Rules, listed: int = 0
    ) -> Array:
        histories, order = self.histories, self.columns.order
        terms = order, effects.by_item, min(rules.k, len(order)), rules.closed, listed

        def work(table: Table, ranks: Array, users: Array) -> Array:
            return vote(table, ranks, users, *histories, *terms)

        return self.neighborhoods.look_up(work, items, users)
