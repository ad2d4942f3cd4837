"""What ALS has learned: its lists, fold-ins and explanations."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ptree._util.arrays import Array
from ptree_cf.data.new_user import NewUser
from ptree_cf.factorization._panels import ItemPanels
from ptree_cf.factorization.als import UserSolver, Weighting
from ptree_cf.models.als._scorer import BoundedDotScorer
from ptree_cf.models.als.feedback import Feedback
from ptree_cf.models.factor_model import FittedFactors
from ptree_cf.models.fitted import Fitted, State
from ptree_cf.models.predictions import Queries
from ptree_cf.ranking.explanations import Explanation, NeighborTerms
from ptree_cf.ranking.pool import Pool
from ptree_cf.ranking.top_n import TopN, TopNRequest


@dataclass(eq=False)
class Serving:
    """What answers need beside a user's factors. It is made on first use, and fold-ins share it."""

    item_factors: Array
    weighting: Weighting
    feedback: Feedback

    @cached_property
    def panels(self) -> ItemPanels:
        return ItemPanels(self.item_factors)

    @cached_property
    def solver(self) -> UserSolver:
        return UserSolver(self.item_factors, self.weighting)


@dataclass(eq=False)
class FittedALS(FittedFactors):
    """The `Fitted` of `ALS`."""

    serving: Serving
    new_user: NewUser | None = None

    def top_n(self, request: TopNRequest, users: Array) -> TopN:
        make_scorer = partial(BoundedDotScorer, self.serving.panels, self.factors.users, users)
        return request.select(Pool(make_scorer).lend, users)

    def explain(self, query: Queries, in_list: bool) -> Explanation:
        (user, item), columns, feedback = query.first, self.ratings.columns, self.serving.feedback
        rows, ratings, strengths = (
            feedback.of_user(user) if self.new_user is None else feedback.of_new_user(self.new_user)
        )
        target = columns.popularity_index[item]
        similarities, contributions = self.serving.solver.contributions(rows, strengths, target)
        # These come from the exact solution, and the score from float32 factors. The contributions
        # share the tiny gap by their sizes, so that they add up.
        if (sizes := np.abs(contributions)).any():
            gap = self.estimate_one(user, item) - contributions.sum()
            contributions += gap * sizes / sizes.sum()
        others = columns.by_popularity[rows]
        supports = columns.shared_rows(item, others)
        return Explanation(
            {}, NeighborTerms(others, ratings, similarities, supports, contributions)
        )

    def fold_in(self, new_user: NewUser) -> Fitted:
        rows, _, strengths = self.serving.feedback.of_new_user(new_user)
        vector = self.serving.solver.solve(rows, strengths)
        factors = self.factors._replace(users=vector, user_biases=np.zeros(1, np.float32))
        return replace(self, factors=factors, new_user=new_user)

    def state(self) -> State:
        return super().state() | self.serving.weighting._asdict()
