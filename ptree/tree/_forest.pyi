from ptree._util.arrays import Array
from ptree.tree._ptree import PTree

ARRAY_SLACK: int
SLICE_SLACK: int

def write_trees(indptr: Array, rows: Array) -> tuple[Array, Array, Array, Array]: ...

class Forest:
    size: int
    keys: int
    bits: int
    arrays: dict[str, Array]
    def __init__(self, size: int, bits: int, arrays: dict[str, Array]) -> None: ...
    def tree(self, column: int) -> PTree: ...
    def check(self) -> None: ...

class ValueTransform:
    scale: int
    bound: int
    def __init__(
        self, scale: int, shifts: Array, row_offsets: Array | None, bound: int
    ) -> None: ...
