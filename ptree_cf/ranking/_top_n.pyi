from ptree._util.arrays import Array
from ptree_cf.data.user_rows import UserRows

class Scorer: ...

class UserRowReader:
    def __init__(self, user_rows: UserRows) -> None: ...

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
