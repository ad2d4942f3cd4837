from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree.sparse.row_index import RowIndex
from ptree.tree._forest import Forest, ValueTransform

BIT_COLUMNS: int
BIT_CODES: int
INT16_COLUMNS: int
COUNT_ONLY: int
SPARSE_LABELS: Array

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

class DenseTile(Tile):
    nbytes: int
    min_window_rows: int
    def reserve(self, memory: Array | None) -> Array: ...
    def fill(self, keys: slice) -> None: ...

class BitSlicedTile(DenseTile):
    def __init__(
        self,
        forest: Forest,
        values: ValueTransform,
        by_popularity: Array,
        first: int,
        width: int,
        n_sums: int,
        top: int,
    ) -> None: ...

class Int16Tile(DenseTile): ...

class SparseTile(Tile):
    def __init__(
        self,
        forest: Forest,
        values: ValueTransform,
        by_popularity: Array,
        first: int,
        width: int,
        n_sums: int,
        row_index: RowIndex,
        hits: Array,
    ) -> None: ...

class WideSparseTile(Tile):
    def __init__(
        self,
        forest: Forest,
        values: ValueTransform,
        by_popularity: Array,
        first: int,
        width: int,
        n_sums: int,
        row_index: RowIndex,
    ) -> None: ...
