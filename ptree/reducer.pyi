from ptree.arrays import Array

class Reducer:
    wanted: int
    min_count: int
    emptiest_first: bool

class SumTable(Reducer):
    def __init__(self, slots: Array, rows: int, wanted: int = ...) -> None: ...
    def sums(self) -> list[Array]: ...

class Both(Reducer):
    def __init__(self, first: Reducer, second: Reducer) -> None: ...
