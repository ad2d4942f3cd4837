"""LocalSVD: a small factorisation for each prediction, as Lu and Perrizo proposed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ptree import PTree
from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress, without_progress
from ptree.parallel.threads import run
from ptree_cf._validation import budget, check_count, check_memory, check_seed
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.new_user import NewUser
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import UserRows
from ptree_cf.factorization.factors import blank_factors
from ptree_cf.factorization.sgd import standardized
from ptree_cf.models.base import Model
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.knn.predictor import NeighborPredictor, PredictorOptions
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.models.svd._local import predict_residuals
from ptree_cf.models.svd.model import MAX_FACTORS
from ptree_cf.ranking.explanations import Explanation

MAX_SUPPORT = 4096

# The settings of each local gradient descent, on standardised ratings.
_INITIAL_SCALE = 0.03
_LEARNING_RATE = 0.05
_WEIGHT_DECAY = 0.1
_BIAS_PRIOR_COUNT = 10
_EPOCHS = 15

_BATCH_NEIGHBORS = 1 << 22  # The most neighbours, over all its queries, that one batch holds.
_TASK_QUERIES = 64


class LocalSVD(Model):
    """Predicts μ + b_u + b_i plus a residual, from a factorisation trained for that pair alone.

    The factorisation learns from the ratings among the user, the item and their *support*: some
    of the item's raters, and some of the user's items.

    Args:
        users: How many of the item's raters are in the support. They are the most similar to the
            user.
        items: How many of the user's items are in the support. They are the most similar to the
            item.
        factors: The number of factors in each factorisation.
        seed: The seed of the factors' starting values.
        memory: The bytes of similarities to keep. The rest are recomputed when they are needed.
        threads: The most threads to use. By default, all the CPUs that the process may use.

    Examples:
        >>> model = cf.LocalSVD(users=5).fit(cf.Ratings(*cf.datasets.netflix_like(200, 50)))
        >>> users, items = model.support(3, 7)
        >>> users.count() <= 5
        True
    """

    serving_options = ("users", "items", "factors", "seed")

    def __init__(
        self,
        users: int = 30,
        items: int = 30,
        factors: int = 8,
        seed: int = 0,
        *,
        memory: float | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads=threads)
        self.users = check_count(users, "users", MAX_SUPPORT)
        self.items = check_count(items, "items", MAX_SUPPORT)
        self.factors = check_count(factors, "factors", MAX_FACTORS)
        self.seed = check_seed(seed)
        self.memory = check_memory(memory)

    def support(self, user: int | str, item: int | str) -> tuple[PTree, PTree]:
        """Find the users and the items behind one prediction.

        Args:
            user: The user's id.
            item: The item's id.

        Returns:
            A mask over `ratings.users`, and one over `ratings.items`.
        """
        ratings = self.ratings
        users, items = self.fitted.supports(
            ratings.user_ids.indices([user]), ratings.item_ids.indices([item])
        )
        return (
            PTree.from_indices(users[users != UNKNOWN], len(ratings.users)),
            PTree.from_indices(items[items != UNKNOWN], len(ratings.items)),
        )

    def train(self, ratings: Ratings) -> Fitted:
        options = self._predictor_options()
        return self._assemble(
            ratings,
            NeighborPredictor.train(ratings.columns, options),
            NeighborPredictor.train(ratings.columns.transposed(self.threads), options),
        )

    def restore(self, ratings: Ratings, state: State) -> Fitted:
        options, by_user = self._predictor_options(), ratings.columns.transposed(self.threads)
        return self._assemble(
            ratings,
            NeighborPredictor.restore(ratings.columns, options, state["by_item"]),
            NeighborPredictor.restore(by_user, options, state["by_user"]),
        )

    def _predictor_options(self) -> PredictorOptions:
        return PredictorOptions("baseline", "shrink", budget(self.memory, shares=2), self.threads)

    def _assemble(
        self,
        ratings: Ratings,
        by_item: NeighborPredictor,
        by_user: NeighborPredictor,
    ) -> Fitted:
        rows, mean, spread = standardized(by_item.user_rows, self.threads)
        options = {name: getattr(self, name) for name in (*self.serving_options, "threads")}
        return FittedLocalSVD(ratings, by_item, by_user, rows, mean, spread, **options)


@dataclass(eq=False)
class FittedLocalSVD(Fitted):
    """`standardized_rows` has the training ratings, less their `mean` and over their `spread`."""

    by_item: NeighborPredictor
    by_user: NeighborPredictor
    standardized_rows: UserRows
    mean: float
    spread: float
    users: int
    items: int
    factors: int
    seed: int

    handles_unknown_ids = True

    def supports(self, users: Array, items: Array) -> tuple[Array, Array]:
        """Return a row of users and a row of items for each known pair, padded with UNKNOWN."""
        return (
            self.by_user.voters(items, users, self.users),
            self.by_item.voters(users, items, self.items),
        )

    def estimate(self, queries: Queries) -> Estimates:
        values = self.by_item.biases("baseline").expected(queries.users, queries.items)
        neighbors, known = np.zeros(len(values), np.int32), queries.known
        known = known[queries.users[known].argsort()]  # A user's similarities are computed once.
        progress = Progress("predicting", len(known))
        for batch in chunks(len(known), _BATCH_NEIGHBORS // (self.users + self.items)):
            at = known[batch]
            with without_progress():
                raters, rated = self.supports(queries.users[at], queries.items[at])
            neighbors[at] = (raters != UNKNOWN).sum(axis=1) + (rated != UNKNOWN).sum(axis=1)
            users = np.column_stack([queries.users[at], raters])
            items = np.column_stack([queries.items[at], rated])
            values[at] += self.spread * self._residuals(users, items, progress)
        return Estimates(values, neighbors)

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        parts = self.by_item.biases("baseline").parts(*query.first)
        residual = float(self.estimate(query).values[0]) - sum(parts.values())
        return Explanation(parts | {"local factorization": residual})

    def fold_in(self, new_user: NewUser) -> Fitted:
        return replace(
            self,
            by_item=self.by_item.for_new_user(new_user),
            by_user=self.by_user.for_new_item(new_user),
        )

    def state(self) -> State:
        return {
            "by_item": self.by_item.state(),
            "by_user": self.by_user.state(),
        }

    def _residuals(self, users: Array, items: Array, progress: Progress) -> Array:
        """Return each query's residual, in standard deviations.

        A row of `users` or `items` has the query's own user or item, and then its support.
        """
        columns, spread = self.ratings.columns, self.spread or 1
        pop_indices = np.where(items == UNKNOWN, UNKNOWN, columns.popularity_index[items])
        trained = self.by_item.estimator.effects("baseline")
        # The query's own user may be folded in, so their rows and bias are passed separately.
        own = self.by_item.user_rows
        own = own._replace(lowest=(own.lowest - self.mean) / spread, step=own.step / spread)
        start = blank_factors(users.shape[1] + items.shape[1], self.factors)
        draws = np.random.RandomState(self.seed).uniform(-1, 1, (len(start), self.factors))
        start[:, : self.factors] = _INITIAL_SCALE * draws
        data = (
            UserRowReader(own),
            self.by_item.biases("baseline").by_user / spread,
            UserRowReader(self.standardized_rows),
            trained.by_user / spread,
            trained.by_item[columns.by_popularity] / spread,
        )
        settings = _LEARNING_RATE, _WEIGHT_DECAY, _BIAS_PRIOR_COUNT, _EPOCHS, self.seed

        def solve(task: slice) -> Array:
            return predict_residuals(users[task], pop_indices[task], *data, start, *settings)

        residuals = []
        for part in run(solve, chunks(len(users), _TASK_QUERIES), self.threads):
            residuals.append(part)
            progress.advance(len(part))
        return np.concatenate(residuals)
