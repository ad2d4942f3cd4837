"""Item-based k nearest neighbours."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ptree.arrays import Array, check_whole
from ptree.columns import RowLists
from ptree.tasks import Progress, chunks, run
from ptree_cf._cells import sort_cells
from ptree_cf._options import check_choice, check_number
from ptree_cf._vote import vote
from ptree_cf.effects import Averages
from ptree_cf.ids import UNKNOWN
from ptree_cf.memory import default_budget
from ptree_cf.model import Estimates, Model
from ptree_cf.neighborhoods import Neighborhoods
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
                "item": ids.take(owners.repeat(np.diff(lists.starts))),
                "neighbor": ids.take(lists.items),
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

        columns, grid = ratings.columns, ratings.columns.grid
        averages = Averages(columns, self.threads)
        self._effects = effects = averages.effects(self.effects)
        self._alone = averages.effects("item") if self.effects is None else effects
        # r_uj - e_uj is step * code - item term - b_u.
        self._step = grid.step / 10**grid.decimals
        self._item_terms = (effects.mean - ratings.scale[0] + effects.by_item)[columns.order]
        self._neighborhoods = Neighborhoods(
            Similarity(columns, averages, name, correction),
            default_budget() if self.memory is None else self.memory,
            self.threads,
        )

    def _estimate(self, users: Array, items: Array) -> Estimates:
        values, neighbors = self._alone.expected(users, items), np.zeros(len(users), np.int32)
        queries = np.flatnonzero((users != UNKNOWN) & (items != UNKNOWN))
        ranks, users = self.ratings.columns.ranks[items[queries]], users[queries]
        if len(queries) > 1:  # by item, so that each row of similarities is fetched once
            ranks, users, queries = sort_cells(ranks, users, queries)

        progress = Progress("Predicting", len(queries))
        for part, rows, slots in self._neighborhoods.rows(ranks):
            tasks = [
                (slots[chunk], users[part][chunk]) for chunk in chunks(len(slots), _TASK_QUERIES)
            ]
            work, sums = partial(self._vote, self.ratings.columns.by_row(self.threads), rows), []
            for result in run(work, tasks, self.threads):
                sums.append(result)
                progress.advance(result.shape[1])
            weighted, weight, counts = np.concatenate(sums, axis=1)

            voted = counts > 0
            asked, voters = queries[part][voted], users[part][voted]
            excess = weighted[voted] - weight[voted] * self._effects.by_user[voters]
            expected = self._effects.expected(voters, items[asked])
            values[asked] = expected + excess / (self.damping + weight[voted])
            neighbors[asked] = counts[voted]
        return Estimates(values, neighbors)

    def _vote(self, by_user: RowLists, rows: Array, task: tuple[Array, Array]) -> Array:
        order = self.ratings.columns.order
        k = min(check_whole(self.k, "k", 1), len(order))
        return vote(rows, *task, *by_user, order, self._item_terms, self._step, k, self.closed)
