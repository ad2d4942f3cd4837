"""ItemKNN and UserKNN: their options and their public calls."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from ptree import ColumnSet
from ptree._util.validation import check_whole
from ptree_cf._validation import budget, check_choice, check_flag, check_memory, check_number
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.base import Model
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.knn.fitted import FittedItemKNN, FittedKNN, FittedUserKNN
from ptree_cf.models.knn.from_shards import FittedNeighborLists
from ptree_cf.models.knn.options import EFFECTS, check_similarity, resolve_similarity
from ptree_cf.models.knn.predictor import NeighborPredictor, PredictorOptions
from ptree_cf.models.outline import is_outline, refuse
from ptree_cf.models.similar_items import ComparesItems
from ptree_cf.ranking.neighbors import ListScoring, cooccurrences
from ptree_cf.similarity.measures import COOCCURRENCE_DAMPING, SimilarityFunction
from ptree_cf.similarity.neighbors import N_CACHED_NEIGHBORS, SimilarityMatrix

if TYPE_CHECKING:
    import polars as pl


class _KNN(Model):
    needs_ratings = False
    serving_options = ("k", "effects", "damping", "closed")
    list_options = ("list_k",)
    _fitted_class: ClassVar[type[FittedKNN]]

    def __init__(
        self,
        k: int = 40,
        similarity: str | SimilarityFunction = "auto",
        correction: str | None = "auto",
        effects: str | None = "baseline",
        damping: float = 0.2,
        closed: bool = True,
        *,
        list_k: int = N_CACHED_NEIGHBORS,
        cooccurrence_damping: float = COOCCURRENCE_DAMPING,
        memory: float | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads=threads)
        check_similarity(similarity, correction)
        self.k = check_whole(k, "k", 1)
        self.similarity_option = similarity  # The name `similarity` is taken by a method.
        self.correction = correction
        self.effects = check_choice(effects, "effects", EFFECTS)
        self.damping = check_number(damping, "damping")
        self.closed = check_flag(closed, "closed")
        self.list_k = check_whole(list_k, "list_k", 1)
        self.cooccurrence_damping = check_number(cooccurrence_damping, "cooccurrence_damping")
        self.memory = check_memory(memory)
        is_counted = similarity in ("auto", "cooccurrence")
        if cooccurrence_damping != COOCCURRENCE_DAMPING and not is_counted:
            raise ValueError(f"cooccurrence_damping has no effect with similarity={similarity!r}")

    def options(self) -> dict[str, Any]:
        return super().options() | {"similarity": self.similarity_option}

    def check_trainable(self, ratings: Any) -> None:
        super().check_trainable(ratings)
        self._check_options_for(ratings.is_event_log)

    def _check_options_for(self, is_event_log: bool) -> None:
        defaults = ItemKNN() if is_event_log else self
        for name in self.serving_options:
            if getattr(self, name) != getattr(defaults, name):
                raise ValueError(
                    f"{name} changes only predicted ratings, so it needs ratings, and this is an "
                    "event log: the options of its lists are list_k and cooccurrence_damping"
                )

    def train(self, ratings: Ratings) -> FittedKNN:
        options, columns = self._predictor_options(ratings), self._neighbor_columns(ratings)
        for_lists = self._matrix_for_lists(columns, options, None)
        predictor = NeighborPredictor.train(columns, options, companion=for_lists)
        return self._assemble(ratings, predictor, for_lists)

    def restore(self, ratings: Ratings, state: State) -> Fitted:
        options, columns = self._predictor_options(ratings), self._neighbor_columns(ratings)
        for_lists = self._matrix_for_lists(columns, options, state["lists"])
        predictor = NeighborPredictor.restore(columns, options, state)
        return self._assemble(ratings, predictor, for_lists)

    @abstractmethod
    def _neighbor_columns(self, ratings: Ratings) -> ColumnSet:
        """Return the ratings with a column for each item or user that can be a neighbour."""

    def _predictor_options(self, ratings: Ratings) -> PredictorOptions:
        similarity, correction = resolve_similarity(
            self.similarity_option, self.correction, ratings.is_event_log
        )
        return PredictorOptions(
            similarity,
            correction,
            0 if ratings.is_event_log else budget(self.memory),  # only predictions read the table
            self.threads,
            self.list_k,
            self.cooccurrence_damping,
        )

    def _matrix_for_lists(
        self, columns: ColumnSet, options: PredictorOptions, state: State | None
    ) -> SimilarityMatrix | None:
        """Return the co-occurrences behind the lists of "auto", unless predictions use them."""
        if self.similarity_option != "auto" or options.similarity == "cooccurrence":
            return None
        return cooccurrences(columns, self.threads, state, self.list_k, self.cooccurrence_damping)

    def _assemble(
        self, ratings: Ratings, predictor: NeighborPredictor, for_lists: SimilarityMatrix | None
    ) -> FittedKNN:
        lists = ListScoring(for_lists or predictor.matrix, ratings.columns, self.threads)
        options = {name: getattr(self, name) for name in (*self.serving_options, "threads")}
        return self._fitted_class(ratings, predictor, lists, **options)

    @property
    def _matrix(self) -> SimilarityMatrix:
        fitted: FittedKNN = self.fitted
        return fitted.predictor.matrix


class ItemKNN(_KNN, ComparesItems):
    """Predicts a rating from the user's ratings of the k most similar items.

    The prediction is e_ui + Σ s_ij (r_uj - e_uj) / (damping + Σ s_ij), where e is the expected
    rating. In a list, an item's score is its summed similarity to the items that the user likes.

    Args:
        k: How many neighbours vote, among the user's items with a similarity above 0.
        similarity: "cosine", "pearson", "adjusted_cosine", "combined", "baseline", "svd",
            "bayesian_svd", "cooccurrence", or a function of the arrays `(n, x, y, xx, yy, xy)`,
            which are the sums over each pair's co-raters. "auto" is "baseline" for predictions, and
            "cooccurrence" for lists.
        correction: How co-support weighs a similarity: None, "log", "agreement" or "shrink".
            "auto" is "shrink", or None for "cooccurrence".
        effects: The expected rating: the mean rating (None), the item's mean ("item") or
            μ + b_u + b_i ("baseline").
        damping: It pulls a weak vote towards the expected rating.
        closed: Whether all that tie with the k-th neighbour vote too. If not, lower ids win.
        list_k: How many of each item's nearest neighbours score it in a list.
        cooccurrence_damping: What the similarity "cooccurrence" adds to its denominator.
        memory: The bytes of similarities to keep. The rest are recomputed when they are needed.
        threads: The most threads to use. By default, all the CPUs that the process may use.

    Examples:
        >>> model = cf.ItemKNN(k=5).fit(cf.Ratings(*cf.datasets.netflix_like(200, 50)))
        >>> len(model.recommend(3, n=4))
        4
    """

    _fitted_class = FittedItemKNN

    def restore(self, ratings: Ratings, state: State) -> Fitted:
        if is_outline(ratings):
            return FittedNeighborLists.restore(ratings, state, self.list_k, self.threads)
        return super().restore(ratings, state)

    def similarity(self, i: int | str, j: int | str) -> float:
        """Return the similarity of two items, after its correction.

        Args:
            i: An item's id.
            j: The other item's id.

        Examples:
            >>> ratings = cf.Ratings([1, 1, 2, 2], ["a", "b", "a", "b"], [1, 2, 2, 4])
            >>> cf.ItemKNN(similarity="cosine", correction=None).fit(ratings).similarity("a", "b")
            1.0
        """
        if is_outline(self.ratings):
            refuse("the similarity of any two items", "call similar_items")
        ids = self.ratings.item_ids
        return self._matrix.between(ids.index(i), ids.index(j))

    def train(self, ratings: Ratings) -> FittedKNN:
        fitted = super().train(ratings)
        if ratings.is_event_log:  # The nearest items are then all that there is to learn.
            fitted.lists.matrix.cached_neighbors()
        return fitted

    def _neighbor_columns(self, ratings: Ratings) -> ColumnSet:
        return ratings.columns


class UserKNN(_KNN):
    """Predicts a rating from the item's ratings by the k most similar users.

    It is `ItemKNN` with users and items swapped, in the options too.

    Args:
        k: How many neighbours vote, among the item's raters with a similarity above 0.
        similarity: As in `ItemKNN`. "adjusted_cosine" centres each rating on its item's mean.
        correction: As in `ItemKNN`.
        effects: As in `ItemKNN`, except that "item" takes each user's mean.
        damping: It pulls a weak vote towards the expected rating.
        closed: Whether all that tie with the k-th neighbour vote too. If not, lower ids win.
        list_k: How many of each user's nearest neighbours score their list.
        cooccurrence_damping: What the similarity "cooccurrence" adds to its denominator.
        memory: The bytes of similarities to keep. The rest are recomputed when they are needed.
        threads: The most threads to use. By default, all the CPUs that the process may use.

    Examples:
        >>> log = cf.Ratings([1, 1, 2, 2, 3], ["tea", "jam", "tea", "jam", "tea"])
        >>> cf.UserKNN().fit(log).recommend(3)["item"].to_list()
        ['jam']
    """

    _fitted_class = FittedUserKNN

    def similarity(self, u: int | str, v: int | str) -> float:
        """Return the similarity of two users, after its correction.

        Args:
            u: A user's id.
            v: The other user's id.
        """
        ids = self.ratings.user_ids
        return self._matrix.between(ids.index(u), ids.index(v))

    def similar_users(self, users: Any = None, n: int = 10) -> pl.DataFrame:
        """List the nearest users. Ties go to the lower id.

        Args:
            users: One user id, or several, among which unknown ones are left out. By default, all.
            n: The most neighbours to list for each. Only similarities above 0 count.

        Returns:
            A frame of user, neighbor, similarity and support.

        Examples:
            >>> log = cf.Ratings([1, 1, 2, 2, 3], ["tea", "jam", "tea", "jam", "egg"])
            >>> cf.UserKNN().fit(log).similar_users(1).select("neighbor", "support").rows()
            [(2, 2)]
        """
        return self._matrix.table(self.ratings.user_ids, users, n)

    def _neighbor_columns(self, ratings: Ratings) -> ColumnSet:
        return ratings.columns.transposed(self.threads)
