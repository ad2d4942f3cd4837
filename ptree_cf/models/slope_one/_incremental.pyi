from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.models.slope_one.incremental import IncrementalUpdate
from ptree_cf.similarity.pair_cache import PairRows

def sum_updated_terms(
    table: PairRows,
    ranks: Array,
    users: Array,
    items: int,
    wide_rows: int,
    user_rows: UserRowReader,
    delta: IncrementalUpdate,
) -> Array: ...
