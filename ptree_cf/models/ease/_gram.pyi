from ptree._util.arrays import Array
from ptree.reducer import Reducer

class SupportKeeper(Reducer):
    def __init__(self, matrix: Array) -> None: ...
