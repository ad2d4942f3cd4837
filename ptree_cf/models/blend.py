"""The final vote: a linear mix of models."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from ptree._util.arrays import Array
from ptree._util.validation import checked_array
from ptree_cf._validation import budget, check_memory, check_seed
from ptree_cf.data.changes import RatingChanges
from ptree_cf.data.ratings import Ratings
from ptree_cf.data.user_rows import NewUser
from ptree_cf.evaluation.splits import split
from ptree_cf.models.base import Model, State, check_model
from ptree_cf.models.explanations import Explanation
from ptree_cf.models.knn.models import ItemKNN, UserKNN
from ptree_cf.models.predictions import Estimates, Queries
from ptree_cf.models.reranker import Reranker
from ptree_cf.models.svd.model import SVD

_HELD_SHARE, _MOST_HELD = 0.1, 20_000
_PRIOR_RATINGS = 10  # that speak for equal weights


class Blend(Reranker):
    """Predicts a weighted mean of other models' predictions.

    The weights are fitted on a part held out from the training ratings. The models are then
    fitted again, on all of them.

    models: by default ItemKNN(similarity="svd"), UserKNN() and SVD(). They are copied.
    memory, threads: for the models that do not set their own, which share the memory equally.
    """

    def __init__(
        self,
        models: Iterable[Model] | None = None,
        seed: int = 0,
        *,
        memory: float | None = None,
        threads: int | None = None,
    ) -> None:
        super().__init__(threads)
        self.models = None if models is None else _check_models(models)
        self.seed, self.memory = check_seed(seed), check_memory(memory)

    @property
    def weights(self) -> Array:
        """Each model's weight, in their order. None is negative, and they add up to 1."""
        self._check_fitted()
        return self._weights.copy()

    def _unfitted_members(self) -> list[Model]:
        models = self.models or (ItemKNN(similarity="svd"), UserKNN(), SVD(seed=self.seed))
        unset = [{k for k, value in model.options().items() if value is None} for model in models]
        sharers = max(1, sum("memory" in names for names in unset))
        shared = {"memory": budget(self.memory, sharers), "threads": self.threads}
        return [
            model.with_options(**{name: shared[name] for name in names & shared.keys()})
            for model, names in zip(models, unset, strict=True)
        ]

    def _fit(self, ratings: Ratings, state: State | None) -> None:
        members = self._unfitted_members()
        weights = self._weigh(members, ratings) if state is None else state["weights"]
        self._weights = checked_array(weights, np.float64, (len(members),))
        self._members = [
            model._fit_with(ratings, state and state["members"][at])
            for at, model in enumerate(members)
        ]
        self._fit_finder(ratings, state)

    def _weigh(self, members: list[Model], ratings: Ratings) -> Array:
        if _HELD_SHARE * len(ratings) < 1:
            return np.full(len(members), 1 / len(members))
        train, held = split(ratings, min(_HELD_SHARE, _MOST_HELD / len(ratings)), seed=self.seed)
        users, items, values = held.to_coo()
        pairs = held.users[users], held.items[items]
        guesses = [model.with_options().fit(train).predict(*pairs) for model in members]
        return _weights_for(np.array(guesses) - values)

    def _learned(self) -> State:
        members = [model._learned() for model in self._members]
        return {"weights": self._weights, "members": members, "finder": self._finder._learned()}

    def _update(self, changes: RatingChanges) -> Self:
        members = [model._update(changes) for model in self._members]
        updated = self._view(_ratings=changes.ratings, _members=members, _reader=None)
        updated._fit_finder(changes.ratings, None)
        return updated

    def _for_newcomer(self, new_user: NewUser) -> Self:
        view = super()._for_newcomer(new_user)
        view._members = [model._for_newcomer(new_user) for model in self._members]
        return view

    def _explain(self, query: Queries) -> Explanation:
        shares = zip(self._members, self._weights, strict=True)
        return Explanation(
            {}, members=[(type(m).__name__, float(w), m._explain(query)) for m, w in shares]
        )

    def _estimate(self, queries: Queries) -> Estimates:
        values = (model._estimate(queries).values for model in self._members)
        return Estimates(np.sum([w * v for w, v in zip(self._weights, values, strict=True)], 0))


def _check_models(models: Iterable[Model]) -> tuple[Model, ...]:
    if not isinstance(models, Iterable):
        raise TypeError(f"models must be a list, such as [ItemKNN(), SVD()], not {models!r}")
    copies = tuple(check_model(model).with_options() for model in models)
    if not copies:
        raise ValueError("models must have at least one model")
    for model in copies:
        if not model.predicts_ratings:
            raise ValueError(f"Blend mixes predicted ratings, and {model!r} predicts none")
    return copies


def _weights_for(errors: Array) -> Array:
    """The weights, none negative and 1 in all, with the least squared error. A row is a model."""
    from scipy.optimize import nnls

    products = np.einsum("ak,bk->ab", errors, errors)
    variance = products.trace() / errors.size or 1
    products = products / variance + _PRIOR_RATINGS * np.eye(len(errors))
    # Minimising w·Pw - 2Σw finds the same direction as holding Σw to 1.
    root = np.linalg.cholesky(products)
    weights: Array = nnls(root.T, np.linalg.solve(root, np.ones(len(errors))))[0]
    return weights / float(weights.sum())
