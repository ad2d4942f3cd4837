from ptree._util.arrays import Array
from ptree_cf.ranking._top_n import Scorer

class PrecomputedScorer(Scorer):
    def __init__(self, scores: Array, items: Array) -> None: ...

class BiasScorer(Scorer):
    def __init__(self, by_item: Array, by_user: Array | None = None) -> None: ...

class DotProductScorer(Scorer):
    def __init__(
        self,
        user_factors: Array,
        item_factors: Array,
        by_user: Array,
        by_item: Array,
        item_norms: Array,
        scale: float,
    ) -> None: ...
    def of(self, user: int, item: int) -> float: ...

class ItemWeightScorer(Scorer):
    def __init__(self, weights: Array) -> None: ...
