from ptree._util.arrays import Array
from ptree_cf.ranking._top_n import Scorer
from ptree_cf.similarity.neighbors import Lists

class NearLiked(Scorer):
    def __init__(self, lists: Lists, order: Array, ranks: Array, liked: float) -> None: ...
