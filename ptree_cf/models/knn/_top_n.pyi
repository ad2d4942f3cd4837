from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.ranking._top_n import Scorer
from ptree_cf.similarity.neighbors import NeighborLists

class ItemKNNScorer(Scorer):
    def __init__(self, lists: NeighborLists, order: Array, ranks: Array, liked: float) -> None: ...

class UserKNNScorer(Scorer):
    def __init__(self, lists: NeighborLists, user_rows: UserRowReader, liked: float) -> None: ...
