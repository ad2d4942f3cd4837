from ptree._util.arrays import Array
from ptree.pairwise._tiles import Tile
from ptree.sparse.row_index import RowIndex
from ptree.tree._forest import Forest, ValueTransform

SPARSE_LABELS: Array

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
