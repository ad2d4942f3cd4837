from collections.abc import Callable

from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree_cf.similarity._top_k import TopKNeighbors
from ptree_cf.similarity.pair_cache import PairRows

class Measure:
    n_sums: int
    def __init__(
        self,
        measure: str | Callable[[Array], Array],
        correction: str | None,
        counts: Array,
        offsets: Array,
        spread: float,
        factors: Array | None = None,
    ) -> None: ...
    def of(self, sums: Array | float, rank: int, others: Array) -> Array: ...

class SimilarityReducer(Reducer):
    def __init__(
        self,
        measure: Measure,
        order: Array,
        table: PairRows | None,
        nearest: TopKNeighbors | None,
        both_ways: bool,
    ) -> None: ...
