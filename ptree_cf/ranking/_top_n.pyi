from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader

class Scorer: ...

def select_top_n(
    scorer: Scorer,
    user_rows: UserRowReader,
    users: Array,
    first: int,
    stop: int,
    items: int,
    limit: int,
    denied: Array | None,
    include_seen: bool,
    ranks: Array,
    scores: Array,
    counts: Array,
) -> None: ...
