from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree.sparse.row_index import RowIndex
from ptree.tree._forest import Forest, Values

BIT_COLUMNS: int
BIT_CODES: int
CELL_COLUMNS: int
COUNT_ONLY: int
LIST_LABELS: Array

class Tile:
    sums_bytes: int
    def __init__(
        self, forest: Forest, values: Values, order: Array, first: int, width: int, n_sums: int
    ) -> None: ...
    def walk(
        self, ranks: Array, keys: slice, sums: Array | None, triangle: bool, reducer: Reducer
    ) -> None: ...

class DenseTile(Tile):
    nbytes: int
    worth_a_visit: int
    def reserve(self, memory: Array | None) -> Array: ...
    def fill(self, keys: slice) -> None: ...

class BitSlicedTile(DenseTile):
    def __init__(
        self,
        forest: Forest,
        values: Values,
        order: Array,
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
        values: Values,
        order: Array,
        first: int,
        width: int,
        n_sums: int,
        lists: RowIndex,
        hits: Array,
    ) -> None: ...

class WideSparseTile(Tile):
    def __init__(
        self,
        forest: Forest,
        values: Values,
        order: Array,
        first: int,
        width: int,
        n_sums: int,
        lists: RowIndex,
    ) -> None: ...
