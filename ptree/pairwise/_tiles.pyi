from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree.sparse._storage import Forest, Values
from ptree.sparse.row_index import RowLists

BIT_COLUMNS: int
BIT_CODES: int
CELL_COLUMNS: int
COUNT_ONLY: int
LIST_LABELS: Array

class Tile:
    sums_bytes: int
    def __init__(
        self, forest: Forest, values: Values, order: Array, first: int, width: int, wanted: int
    ) -> None: ...
    def walk(
        self, ranks: Array, keys: slice, sums: Array | None, triangle: bool, reducer: Reducer
    ) -> None: ...

class DenseTile(Tile):
    nbytes: int
    worth_a_visit: int
    def reserve(self, memory: Array | None) -> Array: ...
    def fill(self, keys: slice) -> None: ...

class Bits(DenseTile):
    def __init__(
        self,
        forest: Forest,
        values: Values,
        order: Array,
        first: int,
        width: int,
        wanted: int,
        top: int,
    ) -> None: ...

class Cells(DenseTile): ...

class Lists(Tile):
    def __init__(
        self,
        forest: Forest,
        values: Values,
        order: Array,
        first: int,
        width: int,
        wanted: int,
        lists: RowLists,
        hits: Array,
    ) -> None: ...

class WideLists(Tile):
    def __init__(
        self,
        forest: Forest,
        values: Values,
        order: Array,
        first: int,
        width: int,
        wanted: int,
        lists: RowLists,
    ) -> None: ...
