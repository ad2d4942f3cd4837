"""k nearest neighbours, among items or among users."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Self

from ptree import ColumnSet
from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree_cf._validation import budget, check_choice, check_flag, check_memory, check_number
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.biases import BiasEstimator
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import NewUser, UserRows
from ptree_cf.models.base import Model, State
from ptree_cf.models.explanations import Explanation
from ptree_cf.models.knn._top_n import UserKNNScorer
from ptree_cf.models.knn.fold_in import FoldInNeighbors
from ptree_cf.models.knn.predictor import NeighborPredictor, Rules
from ptree_cf.models.knn.top_n import TopLists
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.ranking.top_n import Request, TopN
from ptree_cf.similarity.measures import CORRECTIONS, SIMILARITIES, Function, Similarity
from ptree_cf.similarity.neighbors import KEPT_NEAREST, NeighborLists, SimilarityMatrix

if TYPE_CHECKING:
    import polars as pl

EFFECTS = (None, "item", "baseline")


class _KNN(Model):
    needs_ratings = False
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

    def _measure(self, is_purchase_log: bool) -> tuple[str | Function, str | None]:
        """The similarity and the correction, with "auto" settled."""
        name, correction = self.similarity_option, self.correction
        if name == "auto":
            name = "cooccurrence" if is_purchase_log else "baseline"
        if correction == "auto":
            correction = None if name == "cooccurrence" else "shrink"
        if is_purchase_log:
            for option in name, correction:
                if isinstance(option, str) and option not in ("cooccurrence", "log", "shrink"):
                    raise ValueError(
                        f"{option!r} needs ratings, and this is a purchase log: "
                        "use the default, similarity='cooccurrence' with no correction"
                    )
        return name, correction

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        name, correction = self._measure(ratings.is_purchase_log)
        columns = self._columns_of(ratings)
        counted = None
        if self.similarity_option == "auto" and (name, correction) != ("cooccurrence", None):
            similarity = Similarity(
                columns, BiasEstimator(columns, self.threads), "cooccurrence", None
            )
            counted = SimilarityMatrix(similarity, 0, self.threads, state and state["lists"])
        memory = budget(self.memory)
        self._voting = NeighborPredictor(
            columns, name, correction, memory, self.threads, state, counted
        )
        self._lists = TopLists(counted or self._voting.neighborhoods, ratings.columns, self.threads)

    def _learned(self) -> State:
        is_shared = self._lists.neighborhoods is self._voting.neighborhoods
        return self._voting.state() | {
            "lists": {} if is_shared else self._lists.neighborhoods.state()
        }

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
        return self._voting.neighborhoods.between(ids.index(i), ids.index(j))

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

    def _explain(self, query: Queries) -> Explanation:
        return self._voting.explain(query, self._rules)

    def _learned(self) -> State:
        self._lists.neighborhoods.kept_nearest()  # or each process that loads it would find them
        return super()._learned()

    def _rank(self, request: Request, users: Array) -> TopN:
        return request.choose(self._lists.scorer, users)

    def _explain_rank(self, query: Queries) -> Explanation:
        ranks, ratings = self._user_rows.of_user(query.users[0])
        lists = self._lists.neighborhoods.nearest(query.items, KEPT_NEAREST)
        return Explanation(
            {}, self._lists.liked(lists, self.ratings.columns.by_popularity[ranks], ratings)
        )

    def _for_newcomer(self, new_user: NewUser) -> Self:
        view = super()._for_newcomer(new_user)
        view._voting = self._voting.for_new_user(new_user)
        return view


class UserKNN(_KNN):
    """Predicts a rating from the item's ratings by the k most similar users.

    It is ItemKNN with users and items swapped, in the options too: `effects="item"` takes each
    user's mean, and "adjusted_cosine" centres ratings on their item's.
    """

    def similarity(self, u: int | str, v: int | str) -> float:
        """The similarity of two users, after correction."""
        ids = self.ratings.user_ids
        return self._voting.neighborhoods.between(ids.index(u), ids.index(v))

    def similar_users(self, users: Any = None, n: int = 10) -> pl.DataFrame:
        """The `n` nearest of one user, several or all: user, neighbor, similarity, support."""
        ids = self.ratings.user_ids
        return self._voting.neighborhoods.table(ids, users, n)

    def _columns_of(self, ratings: Ratings) -> ColumnSet:
        return ratings.columns.transposed(self.threads)

    def _estimate(self, queries: Queries) -> Estimates:
        return self._voting.estimate(queries.swapped, self._rules)

    def _explain(self, query: Queries) -> Explanation:
        return self._voting.explain(query.swapped, self._rules)._replace(are_users=True)

    def _nearest_users(self, users: Array) -> NeighborLists:
        if self._new_user is None:
            return self._lists.neighborhoods.nearest(users, KEPT_NEAREST)
        outsider = FoldInNeighbors(
            self._lists.neighborhoods.similarity, *self._new_user[:2], self.threads
        )
        return outsider.nearest(users, KEPT_NEAREST)

    def _rank(self, request: Request, users: Array) -> TopN:
        user_rows = UserRowReader(UserRows.of(request.columns, self.threads))

        def rank(block: Array) -> TopN:
            lists = self._nearest_users(block)
            return request.choose(UserKNNScorer(lists, user_rows, self._lists.least_liked), block)

        return request.in_blocks(users, KEPT_NEAREST, rank)

    def _explain_rank(self, query: Queries) -> Explanation:
        raters, ratings = self.ratings.columns.entries(slice(query.items[0], query.items[0] + 1))
        neighbors = self._lists.liked(self._nearest_users(query.users), raters, ratings)
        return Explanation({}, neighbors, are_users=True)

    def _for_newcomer(self, new_user: NewUser) -> Self:
        view = super()._for_newcomer(new_user)
        view._voting = self._voting.for_new_item(new_user.items, new_user.ratings)
        return view
