from ptree.arrays import Array
from ptree_cf._choosing import HistoryReader
from ptree_cf.delta import Delta
from ptree_cf.pair_tables import Table

def sum_amended_terms(
    table: Table,
    ranks: Array,
    users: Array,
    items: int,
    wide_rows: int,
    histories: HistoryReader,
    delta: Delta,
) -> Array: ...
