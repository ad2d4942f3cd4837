from ptree._util.arrays import Array
from ptree_cf.ranking._top_n import Scorer

class PrecomputedScorer(Scorer):
    def __init__(self, scores: Array, ranks: Array) -> None: ...

class BiasScorer(Scorer):
    def __init__(self, by_rank: Array, by_user: Array | None = None) -> None: ...

class DotProductScorer(Scorer):
    def __init__(
        self,
        users: Array,
        items: Array,
        by_user: Array,
        by_rank: Array,
        lengths: Array,
        spread: float,
    ) -> None: ...
    def of(self, user: int, rank: int) -> float: ...

class ItemWeightScorer(Scorer):
    def __init__(self, weights: Array) -> None: ...
