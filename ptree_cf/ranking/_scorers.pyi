from ptree._util.arrays import Array
from ptree_cf.ranking._top_n import HistoryReader, Scorer
from ptree_cf.similarity.neighbors import Lists

class Given(Scorer):
    def __init__(self, scores: Array, ranks: Array) -> None: ...

class Ordered(Scorer):
    def __init__(self, by_rank: Array, by_user: Array | None = None) -> None: ...

class Products(Scorer):
    def __init__(
        self,
        users: Array,
        items: Array,
        by_user: Array,
        by_rank: Array,
        lengths: Array,
        spread: float,
    ) -> None: ...
    def of(self, user: int, rank: int) -> float: ...

class RowSums(Scorer):
    def __init__(self, weights: Array) -> None: ...

class LikedByNeighbors(Scorer):
    def __init__(self, lists: Lists, histories: HistoryReader, liked: float) -> None: ...
