from ptree._util.arrays import Array
from ptree_cf.ranking._top_n import Scorer

class PrecomputedScorer(Scorer):
    def __init__(self, scores: Array, items: Array) -> None: ...

class PairScorer(Scorer):
    def of(self, user: int, item: int) -> float: ...
    def of_pairs(self, users: Array, items: Array, threads: int | None) -> Array: ...

def rating_weights(ratings: Array, lowest: float, highest: float) -> Array: ...

class WeightedScorer(Scorer):
    def __init__(
        self, candidates: Scorer, predictions: PairScorer, scale: tuple[float, float]
    ) -> None: ...

class BiasScorer(PairScorer):
    def __init__(
        self, by_item: Array, by_user: Array | None = None, best_first: Array | None = None
    ) -> None: ...
    def for_users(self, by_user: Array) -> BiasScorer: ...

class OwnItemScorer(PairScorer):
    def __init__(self, indptr: Array, items: Array, values: Array) -> None: ...

class DotProductScorer(PairScorer):
    def __init__(
        self,
        user_factors: Array,
        item_factors: Array,
        by_user: Array,
        by_item: Array,
        item_norms: Array,
        scale: float,
    ) -> None: ...

class ItemWeightScorer(Scorer):
    def __init__(self, weights: Array, min_rating: float) -> None: ...
