"""Slope One, from Lemire and Maclachlan (2005)."""

import numpy as np

from ptree import ColumnSet
from ptree_cf._options import check_choice
from ptree_cf.deviations import Deviations
from ptree_cf.effects import Averages
from ptree_cf.memory import budget, check_memory
from ptree_cf.model import Estimates, Model, Queries
from ptree_cf.ratings import Ratings

SCHEMES = ("basic", "weighted", "bipolar")


class SlopeOne(Model):
    """Predicts a mean of r_uj + dev_ij over the user's other items j.

    dev_ij is how much higher i is rated than j, on average, by those who rated both.

    scheme: "basic" takes the plain mean, and "weighted" weights each term by its co-support.
        "bipolar" is weighted, with ratings above and below their user's mean kept apart.
    memory: the bytes of deviations to keep; the rest are recomputed when needed.
    threads: by default, the CPUs that the process may use.
    """

    def __init__(
        self, scheme: str = "weighted", *, memory: float | None = None, threads: int | None = None
    ) -> None:
        super().__init__(threads)
        self.scheme = check_choice(scheme, "scheme", SCHEMES)
        self.memory = check_memory(memory)

    def _fit(self, ratings: Ratings) -> None:
        columns = ratings.columns
        poles = _poles(columns, self.threads) if self.scheme == "bipolar" else [columns]
        memory = budget(self.memory, len(poles))
        self._deviations = [Deviations(pole, memory, self.threads) for pole in poles]
        self._averages = Averages(columns, self.threads)

    def _estimate(self, queries: Queries) -> Estimates:
        votes, known = np.zeros((3, len(queries.users))), queries.known
        users, items, weighted = queries.users[known], queries.items[known], self.scheme != "basic"
        votes[:, known] = sum(table.votes(users, items, weighted) for table in self._deviations)
        totals, weights, found = votes
        values, alone = totals / np.maximum(weights, 1), np.flatnonzero(found == 0)
        if len(alone):
            effects = self._averages.effects("baseline")
            values[alone] = effects.expected(queries.users[alone], queries.items[alone])
        return Estimates(values, found.astype(np.int32))


def _poles(columns: ColumnSet, threads: int | None) -> list[ColumnSet]:
    """The ratings above their user's mean, and those below. Integers keep the test exact."""
    sums, counts = columns.row_code_sums(threads), columns.row_counts(threads)
    floors, ceilings = sums // counts, -(-sums // counts)
    return [
        columns.where(lambda rows, codes: codes > floors[rows], threads),
        columns.where(lambda rows, codes: codes < ceilings[rows], threads),
    ]
