from ptree._util.arrays import Array

SUMS: int

class Reducer:
    n_sums: int
    min_count: int
    max_pairs: int
    emptiest_first: bool

class SumTable(Reducer):
    def __init__(self, rows: int, columns: int, n_sums: int, is_wide: bool) -> None: ...
    def map_columns(self, row_of: Array, column_of: Array) -> None: ...
    def sums(self) -> list[Array]: ...

class Both(Reducer):
    def __init__(self, first: Reducer, second: Reducer) -> None: ...
