from typing import Literal

from ptree._util.arrays import Array
from ptree_cf.data._user_rows import UserRowReader
from ptree_cf.ranking.filters import Rules

class Scorer: ...

class TopNHeap:
    def __init__(self, n_items: int) -> None: ...

def select_top_n(
    heap: TopNHeap,
    scorer: Scorer,
    user_rows: UserRowReader,
    users: Array,
    first: int,
    stop: int,
    item_limit: int,
    rules: Rules,
    include_seen: bool | Literal["only"],
    like_threshold: float,
    fill_order: Array | None,
    related: Scorer | None,
    items: Array,
    scores: Array,
    counts: Array,
) -> None: ...
