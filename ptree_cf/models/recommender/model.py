"""The public class, and what it serves once it is fitted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree.parallel.chunking import chunks
from ptree.parallel.threads import interruptible, run_all
from ptree_cf._validation import check_choice, check_seed
from ptree_cf.data.item_features import ItemFeatures
from ptree_cf.data.listed_items import ListedItems
from ptree_cf.data.new_user import NewUser
from ptree_cf.data.ratings import Ratings
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.predictions import Queries
from ptree_cf.models.recommender._ranker import MixScorer
from ptree_cf.models.recommender.holdout import examples_of
from ptree_cf.models.recommender.log import Log, Traits
from ptree_cf.models.recommender.mix import fit_weights, prior_weights
from ptree_cf.models.recommender.ranker import Histories, Ranker
from ptree_cf.models.recommender.reasons import explain_pair, nearest_items
from ptree_cf.models.similar_items import ComparesItems
from ptree_cf.ranking.explanations import Explanation
from ptree_cf.ranking.filters import NO_RULES, Rules
from ptree_cf.ranking.top_n import TopN, TopNRequest
from ptree_cf.similarity.neighbors import NeighborLists

if TYPE_CHECKING:
    import polars as pl

HOLDOUTS = "auto", "time", "last", "random"

# A random hold-out is like the past, and the future is not quite. So without times, this share of
# each weight stays at its prior.
_PRIOR_SHARE = 0.25
# The rest of its basket gives away a new item that is held out at random. In the future nothing
# does, so the user's own items deserve this much more.
_OWN_BONUS = 2.0
_TASK_PAIRS = 1 << 12
_USERS, _FRESH = 0, 1  # The two mixes.


class Recommender(ComparesItems):
    """The best lists that this package makes, with nothing to tune.

    It mixes neighbours, latent factors, popularity, trends, what follows what, and repeats, as far
    as the data has them. It learns how much each should count by holding out a part of the data.
    With times it predicts what comes next. It also takes ratings, in which a dislike counts against
    an item's neighbours.

    Args:
        item_features: A mapping from item to tags, or a table with an item column. Items that
            nobody has bought can then be listed, and have neighbours.
        seed: The seed of the hold-out and of the factors.
        holdout: What the mix is learned for. "time" is what follows the end of the log, and "last"
            is each user's next basket, whenever it comes. "random" is a random part of the events,
            and ignores their times. "auto" follows the `split` that made the training data, if one
            did. Otherwise it is "time", "last" if times are only an order, or "random" with none.
        threads: The most threads to use. By default, all the CPUs that the process may use.

    Examples:
        >>> log = cf.Ratings([1, 1, 2, 2, 3, 4], ["tea", "jam", "tea", "jam", "tea", "egg"])
        >>> model = cf.Recommender().fit(log)
        >>> model.recommend(3)["item"].to_list()
        ['jam', 'egg']
        >>> model.explain(3, "jam").filter(part="bought with")["neighbor"].to_list()
        ['tea']
    """

    predicts_ratings = False
    needs_ratings = False

    def __init__(
        self,
        item_features: Any = None,
        seed: int = 0,
        *,
        holdout: Literal["auto", "time", "last", "random"] = "auto",
        threads: int | None = None,
    ) -> None:
        super().__init__(threads=threads)
        self.item_features = None if item_features is None else ItemFeatures.of(item_features)
        self.seed = check_seed(seed)
        self.holdout = check_choice(holdout, "holdout", HOLDOUTS)

    def check_trainable(self, ratings: Any) -> None:
        super().check_trainable(ratings)
        if self.holdout in ("time", "last") and ratings.times is None:
            raise ValueError(f"holdout={self.holdout!r} needs times, and this data has none")

    def train(self, ratings: Ratings) -> Fitted:
        return interruptible(ratings.n_events, self._train, ratings)

    def _train(self, ratings: Ratings) -> Fitted:
        log, threads = Log.of(ratings, self.holdout, self.item_features, self.threads), self.threads
        of_users, of_fresh = examples_of(log, self.seed)
        ranker = Ranker.learn(log, self.seed)
        prior = prior_weights(ranker.terms)
        # Few known users may come back in the held-out period, so their mix starts from the other.
        for_fresh = fit_weights(of_fresh, ranker.terms, prior, threads)
        for_users = fit_weights(of_users, ranker.terms, for_fresh, threads)
        if log.traits.holdout == "random":
            for_users += _PRIOR_SHARE * (prior[0] - for_users[0])
            if ratings.n_events > len(ratings):
                for_users[1, [term.name == "has it" for term in ranker.terms]] += _OWN_BONUS
        mixes = np.array([for_users, for_fresh if of_fresh else for_users], np.float32)
        return FittedRecommender(ratings, log.listed, ranker, mixes, threads=threads)

    def restore(self, ratings: Ratings, state: State) -> Fitted:
        traits = Traits.from_stored(state["traits"], ratings)
        log = Log(ratings, traits, self.item_features, self.threads)
        ranker = Ranker(log, state["signals"], state["scaling"])
        mixes = checked_array(state["mixes"], np.float32, (2, 2, len(ranker.terms)))
        if state["terms"] != [term.name for term in ranker.terms] or not np.isfinite(mixes).all():
            raise ValueError("the mix does not have a finite weight for each term")
        return FittedRecommender(ratings, log.listed, ranker, mixes, threads=self.threads)

    @property
    def weights(self) -> pl.DataFrame:
        """What the mix learned, with a row for each term of each signal.

        `new_items` and `own_items` are the weights for a known user's items of the two kinds.
        `new_items_after_history` and `own_items_after_history` are used with `history=`.
        """
        import polars as pl

        fitted: FittedRecommender = self.fitted
        signals = {term.name: each.name for each in fitted.ranker.signals for term in each.terms}
        places = {term.name: at for at, term in enumerate(fitted.ranker.terms)}
        columns = fitted.mixes.reshape(4, -1)[:, [places[name] for name in signals]].astype(float)
        names = "new_items", "own_items", "new_items_after_history", "own_items_after_history"
        labels = {"signal": list(signals.values()), "term": list(signals)}
        return pl.DataFrame(labels | dict(zip(names, columns, strict=True)))


@dataclass(eq=False)
class FittedRecommender(Fitted):
    """`mixes` has the weights for known users and then for histories, each in two rows."""

    listed_items: ListedItems = field()
    ranker: Ranker = field()
    mixes: Array = field()
    new_user: NewUser | None = None
    histories: Histories | None = None  # of the users who are folded in

    min_raters = 0

    def estimate(self, queries: Queries) -> Array:
        order = np.argsort(queries.users, kind="stable")  # A user's pairs share most of the work.
        users = queries.users[order].astype(np.int32, copy=False)
        items = self.listed_items.popularity_index[queries.items[order]]
        in_order, scores = np.empty((2, len(order)))

        def score(task: slice) -> None:
            with self._scorer() as scorer:
                scorer.score_pairs(users[task], items[task], in_order[task])

        run_all(score, chunks(len(order), _TASK_PAIRS), self.threads)
        scores[order] = in_order
        return scores

    def top_n(self, request: TopNRequest, users: Array) -> TopN:
        return request.select(partial(self._scorer, request.rules), users)

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        with self._scorer() as scorer:
            return explain_pair(self.ranker, scorer, self._weights, self.new_user, *query.first)

    def nearest(self, items: Array | None, n: int) -> NeighborLists:
        return nearest_items(self.ranker, items, n)

    def fold_in(self, new_user: NewUser) -> Fitted:
        return replace(self, new_user=new_user, histories=self._histories_of([new_user]))

    @property
    def fold_in_all(self) -> Callable[[list[NewUser]], Fitted]:
        return lambda new_users: replace(self, histories=self._histories_of(new_users))

    def state(self) -> State:
        return self.ranker.state() | {
            "traits": self.ranker.log.traits._asdict(),
            "mixes": self.mixes,
        }

    @property
    def fill_order(self) -> Array:
        return self.ranker.fill_order

    @property
    def looks_ahead(self) -> bool:
        return self.ranker.log.traits.has_order

    @contextmanager
    def _scorer(self, rules: Rules = NO_RULES) -> Iterator[MixScorer]:
        with self.ranker.scorers.lend() as scorer:
            scorer.ask(self._weights, self.histories, self.ranker.fill_order_under(rules))
            yield scorer

    @property
    def _weights(self) -> Array:
        has_fresh = self.histories is not None and len(self.histories.items)
        weights: Array = self.mixes[_FRESH if has_fresh else _USERS]
        return weights

    def _histories_of(self, new_users: list[NewUser]) -> Histories:
        items, weights = zip(*map(self._fresh_events, new_users), strict=True)
        users = np.array([each.user for each in new_users], np.int32)
        indptr = np.array([0, *accumulate(map(len, items))])
        return Histories(users, indptr, np.concatenate(items), np.concatenate(weights))

    def _fresh_events(self, new_user: NewUser) -> tuple[Array, Array]:
        log, values = self.ranker.log, new_user.sequence_values
        items = self.listed_items.popularity_index[new_user.sequence]
        weights = np.ones(len(items), np.float32) if values is None else log.weigh(values)
        if log.traits.has_order:
            return items, weights
        order = items.argsort(kind="stable")  # Not even the rounding of sums may depend on it.
        return items[order], weights[order]
