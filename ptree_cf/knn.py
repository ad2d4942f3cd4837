"""Item-based k nearest neighbours."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree.arrays import Array, check_whole
from ptree.tasks import Progress, chunks, run
from ptree_cf._cells import sort_cells
from ptree_cf._options import check_choice, check_number
from ptree_cf._vote import vote
from ptree_cf.effects import Averages, Effects
from ptree_cf.ids import UNKNOWN
from ptree_cf.memory import default_budget
from ptree_cf.model import Estimates, Model
from ptree_cf.neighborhoods import Neighborhoods, Table
from ptree_cf.ratings import Ratings
from ptree_cf.similarity import CORRECTIONS, SIMILARITIES, Function, Similarity

if TYPE_CHECKING:
    import polars as pl

EFFECTS = (None, "item", "baseline")
_TASK_QUERIES = 4096


class ItemKNN(Model):
    """Predicts a rating from the user's ratings of the k most similar items:

        e_ui + Σ s_ij (r_uj - e_uj) / (damping + Σ s_ij)

    k: the neighbours that vote, among the user's items with a similarity above 0.
    similarity: "cosine", "pearson", "adjusted_cosine", "combined", "baseline", "cooccurrence",
        or a function of arrays `(n, x, y, xx, yy, xy)`: the sums over each pair's co-raters.
        "auto" is "baseline", or "cooccurrence" for a purchase log.
    correction: how co-support weighs a similarity: None, "log", "agreement" or "shrink".
        "auto" is "shrink", or None for "cooccurrence".
    effects: e_ui is the mean rating (None), the item's mean ("item") or μ + b_u + b_i.
    closed: whether all that tie with the k-th vote too. If not, lower item ids win.
    memory: the bytes of similarities to keep; the rest are recomputed when needed.
    threads: by default, the CPUs that the process may use.
    """

    def __init__(
        self,
        k: int = 40,
        similarity: str | Function = "auto",
        correction: str | None = "auto",
        effects: str | None = "baseline",
        damping: float = 0.2,
        closed: bool = True,
        *,
        memory: float | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads)
        if not callable(similarity):
            check_choice(similarity, "similarity", ("auto", *SIMILARITIES), " or a function")
        self.k = check_whole(k, "k", 1)
        self.similarity_option = similarity
        self.correction = check_choice(correction, "correction", ("auto", *CORRECTIONS))
        self.effects = check_choice(effects, "effects", EFFECTS)
        self.damping = check_number(damping, "damping")
        self.closed = bool(check_choice(closed, "closed", (True, False, np.True_, np.False_)))
        self.memory = None if memory is None else int(check_number(memory, "memory"))

    def options(self) -> dict[str, Any]:
        return super().options() | {"similarity": self.similarity_option}  # the name is a method's

    def similarity(self, i: int | str, j: int | str) -> float:
        """The similarity of two items, after correction."""
        ids = self.ratings.item_ids
        return self._neighborhoods.between(ids.place(i), ids.place(j))

    def similar_items(self, items: Any = None, n: int = 10) -> pl.DataFrame:
        """The `n` nearest of one item, several or all: item, neighbor, similarity, support.

        Only similarities above 0 count, so a list may be short. Ties go to the lower id.
        """
        import polars as pl

        ids = self.ratings.item_ids
        places = None if items is None else ids.places(items)
        lists = self._neighborhoods.nearest(places, check_whole(n, "n", 1))
        owners = np.arange(len(ids)) if places is None else places
        return pl.DataFrame(
            {
                "item": ids.series(owners.repeat(np.diff(lists.starts))),
                "neighbor": ids.series(lists.items),
                "similarity": lists.similarities,
                "support": lists.supports,
            }
        )

    def _fit(self, ratings: Ratings) -> None:
        name, correction = self.similarity_option, self.correction
        if name == "auto":
            name = "cooccurrence" if ratings.is_purchase_log else "baseline"
        if correction == "auto":
            correction = None if name == "cooccurrence" else "shrink"
        if ratings.is_purchase_log:
            for option in name, correction:
                if isinstance(option, str) and option not in ("cooccurrence", "log", "shrink"):
                    raise ValueError(
                        f"{option!r} needs ratings, and this is a purchase log: "
                        "use the default, similarity='cooccurrence' with no correction"
                    )

        averages = Averages(ratings.columns, self.threads)
        self._neighborhoods = Neighborhoods(
            Similarity(ratings.columns, averages, name, correction),
            default_budget() if self.memory is None else self.memory,
            self.threads,
        )
        self._averages = averages

    def _estimate(self, users: Array, items: Array) -> Estimates:
        effects = self._averages.effects(self.effects)
        values = self._averages.effects(self.effects or "item").expected(users, items)
        neighbors = np.zeros(len(users), np.int32)
        queries = np.flatnonzero((users != UNKNOWN) & (items != UNKNOWN))
        if len(queries):
            ranks, voters = self.ratings.columns.ranks[items[queries]], users[queries]
            if len(queries) > 1:  # by item, so that each one's similarities are fetched once
                ranks, voters, queries = sort_cells(ranks, voters, queries)
            weighted, weight, neighbors[queries] = self._votes(ranks, voters, effects)
            voted = weight > 0
            queries, voters, weight = queries[voted], voters[voted], weight[voted]
            excess = weighted[voted] - weight * (effects.mean + effects.by_user[voters])
            expected = effects.expected(voters, items[queries])
            values[queries] = expected + excess / (self.damping + weight)
        return Estimates(values, neighbors)

    def _votes(self, ranks: Array, users: Array, effects: Effects) -> Array:
        """For each query, Σ s (r - item effect), Σ s and the number of neighbours."""
        columns = self.ratings.columns
        by_user, k = columns.by_row(self.threads), min(check_whole(self.k, "k", 1), len(columns))
        terms = (*by_user, columns.order, effects.by_item, *columns.grid.line, k, self.closed)
        progress, sums = Progress("predicting", len(ranks)), []

        def work(table: Table, part: slice) -> Array:
            return vote(ranks[part], users[part], table, *terms)

        for part, table in self._neighborhoods.tables(ranks):
            tasks = chunks(part.stop, _TASK_QUERIES, part.start)
            for result in run(partial(work, table), tasks, self.threads):
                sums.append(result)
                progress.advance(result.shape[1])
        return np.concatenate(sums, axis=1)
