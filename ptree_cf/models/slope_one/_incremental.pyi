from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.models.slope_one.incremental import IncrementalUpdate
from ptree_cf.similarity.pair_cache import PairRows

def sum_updated_terms(
    rows: PairRows,
    items: Array,
    users: Array,
    n_stored_items: int,
    n_wide_rows: int,
    stored_codes: UserRowReader,
    update: IncrementalUpdate,
) -> Array: ...
