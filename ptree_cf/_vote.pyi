from ptree.arrays import Array
from ptree_cf.neighborhoods import Table

def vote(
    ranks: Array,
    users: Array,
    table: Table,
    starts: Array,
    entries: Array,
    label_bits: int,
    order: Array,
    by_item: Array,
    lowest: float,
    step: float,
    k: int,
    closed: bool,
) -> Array: ...
