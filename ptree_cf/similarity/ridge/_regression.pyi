from ptree._util.arrays import Array
from ptree_cf.similarity.ridge._gram import Gram

BLOCK_ROW_STEP: int

class Regression:
    def __init__(
        self, gram: Gram, penalties: Array, limits: Array, min_share: float, tolerance: float
    ) -> None: ...
    def solve(self, targets: slice) -> tuple[Array, Array, Array]: ...
    def choose(self) -> tuple[Array, Array, Array]: ...
    def solve_blocks(
        self, indptr: Array, sources: Array, co_supports: Array, row_starts: Array, blocks: Array
    ) -> Array: ...

def count_by_source(sources: Array, counts: Array) -> None: ...
def place_by_source(
    counts: Array,
    sources: Array,
    values: Array,
    first_target: int,
    ends: Array,
    targets: Array,
    weights: Array,
) -> None: ...
