from ptree._util.arrays import Array
from ptree.reducer import Reducer

class GramReducer(Reducer):
    def __init__(self, matrix: Array) -> None: ...
