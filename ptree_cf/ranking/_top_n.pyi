from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader

class Scorer: ...

def select_top_n(
    scorer: Scorer,
    user_rows: UserRowReader,
    users: Array,
    first: int,
    stop: int,
    n_items: int,
    item_limit: int,
    denied: Array | None,
    include_seen: bool,
    items: Array,
    scores: Array,
    counts: Array,
) -> None: ...
