from ptree._util.arrays import Array
from ptree_cf.factorization._panels import ItemPanels
from ptree_cf.ranking._top_n import Scorer

class BoundedDotScorer(Scorer):
    def __init__(self, items: ItemPanels, user_factors: Array, users: Array) -> None: ...
