from ptree.arrays import Array
from ptree_cf._choosing import Scorer
from ptree_cf.neighborhoods import Lists

class NearLiked(Scorer):
    def __init__(self, lists: Lists, order: Array, ranks: Array, liked: float) -> None: ...
