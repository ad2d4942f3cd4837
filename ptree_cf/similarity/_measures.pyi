from collections.abc import Callable

from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree_cf.similarity._top_k import TopKNeighbors
from ptree_cf.similarity.pair_cache import PairRows

class SimilarityFormula:
    n_sums: int
    min_count: int
    def __init__(
        self,
        measure: str | Callable[[Array], Array],
        correction: str | None,
        counts: Array,
        offsets: Array,
        rating_range: float,
        damping: float,
        factors: Array | None = None,
    ) -> None: ...
    def of(self, sums: Array | float, pop_index: int, partners: Array) -> Array: ...

class SimilarityReducer(Reducer):
    def __init__(
        self,
        formula: SimilarityFormula,
        by_popularity: Array,
        rows: PairRows | None,
        top_k: TopKNeighbors | None,
        both_ways: bool,
    ) -> None: ...
