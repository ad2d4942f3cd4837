"""k nearest neighbours, among items or among users."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from ptree import ColumnSet
from ptree.arrays import check_whole
from ptree_cf._options import check_choice, check_flag, check_number
from ptree_cf.memory import budget, check_memory
from ptree_cf.model import Estimates, Model, Queries
from ptree_cf.ratings import Ratings
from ptree_cf.similarity import CORRECTIONS, SIMILARITIES, Function
from ptree_cf.voting import Rules, Voting

if TYPE_CHECKING:
    import polars as pl

EFFECTS = (None, "item", "baseline")


class _KNN(Model):
    _needs_ratings = False
    _options_after_fit = ("k", "effects", "damping", "closed")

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
        self.closed = check_flag(closed, "closed")
        self.memory = check_memory(memory)

    def options(self) -> dict[str, Any]:
        return super().options() | {"similarity": self.similarity_option}  # the name is a method's

    @abstractmethod
    def _columns_of(self, ratings: Ratings) -> ColumnSet:
        """A column for each of those that can be neighbours."""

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
        columns = self._columns_of(ratings)
        self._voting = Voting(columns, name, correction, budget(self.memory), self.threads)

    @property
    def _rules(self) -> Rules:
        return Rules(check_whole(self.k, "k", 1), self.effects, self.damping, self.closed)


class ItemKNN(_KNN):
    """Predicts a rating from the user's ratings of the k most similar items:

        e_ui + Σ s_ij (r_uj - e_uj) / (damping + Σ s_ij)

    k: the neighbours that vote, among the user's items with a similarity above 0.
    similarity: "cosine", "pearson", "adjusted_cosine", "combined", "baseline", "svd",
        "cooccurrence", or a function of arrays `(n, x, y, xx, yy, xy)`: the sums over each pair's
        co-raters. "auto" is "baseline", or "cooccurrence" for a purchase log.
    correction: how co-support weighs a similarity: None, "log", "agreement" or "shrink".
        "auto" is "shrink", or None for "cooccurrence".
    effects: e_ui is the mean rating (None), the item's mean ("item") or μ + b_u + b_i.
    closed: whether all that tie with the k-th vote too. If not, lower item ids win.
    memory: the bytes of similarities to keep; the rest are recomputed when needed.
    threads: by default, the CPUs that the process may use.
    """

    def similarity(self, i: int | str, j: int | str) -> float:
        """The similarity of two items, after correction."""
        ids = self.ratings.item_ids
        return self._voting.neighborhoods.between(ids.place(i), ids.place(j))

    def similar_items(self, items: Any = None, n: int = 10) -> pl.DataFrame:
        """The `n` nearest of one item, several or all: item, neighbor, similarity, support.

        Only similarities above 0 count, so a list may be short. Ties go to the lower id.
        """
        ids = self.ratings.item_ids
        return self._voting.neighborhoods.table(ids, items, n)

    def _columns_of(self, ratings: Ratings) -> ColumnSet:
        return ratings.columns

    def _estimate(self, queries: Queries) -> Estimates:
        return self._voting.estimate(queries, self._rules)


class UserKNN(_KNN):
    """Predicts a rating from the item's ratings by the k most similar users.

    It is ItemKNN with users and items swapped, in the options too: `effects="item"` takes each
    user's mean, and "adjusted_cosine" centres ratings on their item's.
    """

    def similarity(self, u: int | str, v: int | str) -> float:
        """The similarity of two users, after correction."""
        ids = self.ratings.user_ids
        return self._voting.neighborhoods.between(ids.place(u), ids.place(v))

    def similar_users(self, users: Any = None, n: int = 10) -> pl.DataFrame:
        """The `n` nearest of one user, several or all: user, neighbor, similarity, support."""
        ids = self.ratings.user_ids
        return self._voting.neighborhoods.table(ids, users, n)

    def _columns_of(self, ratings: Ratings) -> ColumnSet:
        return ratings.columns.transposed(self.threads)

    def _estimate(self, queries: Queries) -> Estimates:
        return self._voting.estimate(Queries(queries.items, queries.users), self._rules)
