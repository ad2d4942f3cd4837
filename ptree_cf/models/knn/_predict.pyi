from ptree._util.arrays import Array
from ptree_cf.similarity.pair_cache import PairRows

def vote(
    table: PairRows,
    ranks: Array,
    users: Array,
    starts: Array,
    entries: Array,
    label_bits: int,
    lowest: float,
    step: float,
    order: Array,
    by_item: Array,
    k: int,
    closed: bool,
    listed: int = 0,
) -> Array: ...
