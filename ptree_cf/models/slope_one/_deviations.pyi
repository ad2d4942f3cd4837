from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree_cf.similarity.pair_cache import PairRows

NARROW_LIMIT: int
WIDE_WORDS: int

class DeviationReducer(Reducer):
    def __init__(self, table: PairRows, wide_rows: int, step: int) -> None: ...

def sum_terms(
    table: PairRows,
    ranks: Array,
    users: Array,
    starts: Array,
    entries: Array,
    label_bits: int,
    items: int,
    wide_rows: int,
    weighted: bool,
) -> Array: ...
