from ptree._util.arrays import Array
from ptree_cf.similarity.pair_cache import PairRows

def vote(
    rows: PairRows,
    pop_indices: Array,
    users: Array,
    indptr: Array,
    packed: Array,
    label_bits: int,
    lowest: float,
    step: float,
    by_popularity: Array,
    item_effects: Array,
    k: int,
    closed: bool,
    listed: int = 0,
) -> Array: ...
