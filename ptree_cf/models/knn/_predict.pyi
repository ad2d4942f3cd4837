from ptree.arrays import Array
from ptree_cf.pair_tables import Table

def vote(
    table: Table,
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
