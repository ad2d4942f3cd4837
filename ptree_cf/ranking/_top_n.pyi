from ptree._util.arrays import Array
from ptree_cf.data.user_rows import Histories

class Scorer: ...

class HistoryReader:
    def __init__(self, histories: Histories) -> None: ...

def choose(
    scorer: Scorer,
    histories: HistoryReader,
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
