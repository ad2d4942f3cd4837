from ptree._util.arrays import Array
from ptree.reducer import Reducer
from ptree_cf.similarity.pair_cache import PairRows

NARROW_LIMIT: int
WIDE_WORDS: int
N_TERM_SUMS: int

class DeviationReducer(Reducer):
    def __init__(self, rows: PairRows, n_wide_rows: int, step: int) -> None: ...

def sum_terms(
    rows: PairRows,
    items: Array,
    users: Array,
    indptr: Array,
    packed: Array,
    label_bits: int,
    n_items: int,
    n_wide_rows: int,
    weighted: bool,
) -> Array: ...
