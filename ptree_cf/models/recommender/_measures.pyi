from ptree._util.arrays import Array
from ptree_cf.models.recommender._profile import View
from ptree_cf.ranking.sparse_weights import SparseWeights

class Measure: ...

class Links(Measure):
    twin: Measure | None
    def __init__(
        self, links: SparseWeights, squared_norms: Array, view: View, n_proposed: int
    ) -> None: ...

class Projection(Measure):
    def __init__(self, factors: Array, shares: Array, view: View) -> None: ...

class SharedFeatures(Measure):
    def __init__(
        self,
        by_item: tuple[Array, Array, Array],
        by_feature: tuple[Array, Array, Array],
        view: View,
        n_proposed: int,
    ) -> None: ...

class ItemValue(Measure):
    def __init__(self, values: Array, only_own: bool = False) -> None: ...

class Tally(Measure):
    def __init__(self, view: View) -> None: ...

class Disliked(Measure): ...
class HistoryLength(Measure): ...

def squared_row_norms(indptr: Array, values: Array) -> Array: ...
