from ptree._util.arrays import Array
from ptree.pairwise._tiles import Tile
from ptree.tree._forest import Forest, ValueTransform

BIT_COLUMNS: int
BIT_CODES: int
INT16_COLUMNS: int
PACKED_COLUMNS: int
PACKED_CODES: int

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
class PackedTile(DenseTile): ...
