from ptree._util.arrays import Array
from ptree.tree._forest import Forest

BLOCK_ITEMS: int

class FactorSearch:
    def __init__(
        self, factors: Array, forest: Forest, by_popularity: Array, popularity_index: Array
    ) -> None: ...
    def nearest(self, items: Array, n: int) -> tuple[Array, Array, Array, Array]: ...
