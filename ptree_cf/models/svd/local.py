"""A factorisation for each prediction, as Lu and Perrizo proposed."""

from typing import Self

import numpy as np

from ptree import PTree
from ptree._util.arrays import Array
from ptree._util.validation import check_whole
from ptree.parallel.chunking import chunks
from ptree.parallel.progress import Progress, without_progress
from ptree.parallel.threads import run
from ptree_cf._validation import budget, check_memory, check_seed
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.data.id_index import UNKNOWN
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import NewUser
from ptree_cf.factorization.factors import blank_factors
from ptree_cf.factorization.sgd import standardized
from ptree_cf.models.base import State
from ptree_cf.models.explanations import Explanation
from ptree_cf.models.knn.predictor import NeighborPredictor
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.models.reranker import Reranker
from ptree_cf.models.svd._local import predict_residuals
from ptree_cf.models.svd.model import check_factors

MOST_SUPPORT = 4096
_FIRST_SIZE, _RATE, _DECAY, _BIAS_PRIOR, _EPOCHS = 0.03, 0.05, 0.1, 10, 15
_BATCH_NEIGHBORS, _TASK_QUERIES = 1 << 22, 64


class LocalSVD(Reranker):
    """Predicts μ + b_u + b_i plus a residual, from a factorisation trained for that pair alone.

    It is trained on the ratings among the user, the item and their support:

    users: how many of the item's raters, those most similar to the user.
    items: how many of the user's items, those most similar to the item.
    memory: the bytes of similarities to keep; the rest are recomputed when needed.
    """

    _options_after_fit = ("users", "items", "factors", "seed")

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
        super().__init__(threads)
        self.users, self.items = _check_support(users, "users"), _check_support(items, "items")
        self.factors, self.seed = check_factors(factors), check_seed(seed)
        self.memory = check_memory(memory)

    def support(self, user: int | str, item: int | str) -> tuple[PTree, PTree]:
        """The users and the items behind a prediction: masks over `ratings.users` and `.items`."""
        ratings = self.ratings
        users, items = self._support(
            ratings.user_ids.indices([user]), ratings.item_ids.indices([item])
        )
        return (
            PTree.from_indices(users[users != UNKNOWN], len(ratings.users)),
            PTree.from_indices(items[items != UNKNOWN], len(ratings.items)),
        )

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        columns, memory, threads = ratings.columns, budget(self.memory, 2), self.threads
        self._by_item, self._by_user = (
            NeighborPredictor(side, "baseline", "shrink", memory, threads, state and state[name])
            for name, side in (("by_item", columns), ("by_user", columns.transposed(threads)))
        )
        self._standard, self._mean, self._spread = standardized(self._by_item.user_rows, threads)
        self._fit_finder(ratings, state)

    def _learned(self) -> State:
        votes = {"by_item": self._by_item.state(), "by_user": self._by_user.state()}
        return votes | {"finder": self._finder._learned()}

    def _for_newcomer(self, new_user: NewUser) -> Self:
        view = super()._for_newcomer(new_user)
        view._by_item = self._by_item.for_new_user(new_user)
        view._by_user = self._by_user.for_new_item(new_user.items, new_user.ratings)
        return view

    def _explain(self, query: Queries) -> Explanation:
        parts = self._by_item.effects("baseline").parts(*query.first)
        residual = float(self._estimate(query).values[0]) - sum(parts.values())
        return Explanation(parts | {"local factorization": residual})

    def _support(self, users: Array, items: Array) -> tuple[Array, Array]:
        return (
            self._by_user.voters(items, users, self.users),
            self._by_item.voters(users, items, self.items),
        )

    def _estimate(self, queries: Queries) -> Estimates:
        values = self._by_item.effects("baseline").expected(queries.users, queries.items)
        neighbors, known = np.zeros(len(values), np.int32), queries.known
        known = known[queries.users[known].argsort()]  # a user's similarities are computed once
        progress = Progress("predicting", len(known))
        for batch in chunks(len(known), _BATCH_NEIGHBORS // (self.users + self.items)):
            at = known[batch]
            pairs = queries.users[at], queries.items[at]
            with without_progress():
                users, items = map(np.column_stack, zip(pairs, self._support(*pairs), strict=True))
            neighbors[at] = (users != UNKNOWN).sum(axis=1) + (items != UNKNOWN).sum(axis=1) - 2
            values[at] += self._spread * self._residuals(users, items, progress)
        return Estimates(values, neighbors)

    def _residuals(self, users: Array, items: Array, progress: Progress) -> Array:
        """In standard deviations. Each row has a query's own user or item, then its support."""
        columns, spread = self.ratings.columns, self._spread or 1
        ranks = np.where(items == UNKNOWN, UNKNOWN, columns.popularity_index[items])
        _, by_user, by_item = self._by_item.estimator.effects("baseline")
        own = self._user_rows
        own = own._replace(lowest=(own.lowest - self._mean) / spread, step=own.step / spread)
        sides = (
            *(UserRowReader(own), self._by_item.effects("baseline").by_user / spread),
            *(
                UserRowReader(self._standard),
                by_user / spread,
                by_item[columns.by_popularity] / spread,
            ),
        )
        first = blank_factors(users.shape[1] + items.shape[1], self.factors)
        draws = np.random.RandomState(self.seed).uniform(-1, 1, (len(first), self.factors))
        first[:, : self.factors] = _FIRST_SIZE * draws
        terms = *sides, first, _RATE, _DECAY, _BIAS_PRIOR, _EPOCHS, self.seed

        def work(part: slice) -> Array:
            return predict_residuals(users[part], ranks[part], *terms)

        residuals = []
        for part in run(work, chunks(len(users), _TASK_QUERIES), self.threads):
            residuals.append(part)
            progress.advance(len(part))
        return np.concatenate(residuals)


def _check_support(count: int, name: str) -> int:
    if check_whole(count, name, 1) > MOST_SUPPORT:
        raise ValueError(f"{name} must be at most {MOST_SUPPORT:,}, not {count:,}")
    return int(count)
