from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree.tree._forest import Forest, ValueTransform

COUNT_ONLY: int

class Tile:
    sums_bytes: int
    def __init__(
        self,
        forest: Forest,
        values: ValueTransform,
        by_popularity: Array,
        first: int,
        width: int,
        n_sums: int,
    ) -> None: ...
    def scan_columns(
        self, pop_indices: Array, keys: slice, sums: Array | None, triangle: bool, reducer: Reducer
    ) -> None: ...
