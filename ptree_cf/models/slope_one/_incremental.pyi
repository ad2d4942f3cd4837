from ptree._util.arrays import Array
from ptree_cf.models.slope_one.incremental import Delta
from ptree_cf.ranking._top_n import HistoryReader
from ptree_cf.similarity.pair_cache import Table

def sum_amended_terms(
    table: Table,
    ranks: Array,
    users: Array,
    items: int,
    wide_rows: int,
    histories: HistoryReader,
    delta: Delta,
) -> Array: ...
