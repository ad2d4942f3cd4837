from enum import IntEnum
from typing import Any

from ptree._util.arrays import Array

class View(IntEnum):
    COUNT = 0
    HISTORY = 1
    RECENT = 2
    LAST = 3
    LONG_TERM = 4
    SHORT_TERM = 5

class Profile:
    def __init__(
        self, timelines: Any, n_items: int, basket_size: int, keeps_latest: bool, max_chosen: int
    ) -> None: ...
    def chosen(self, view: View) -> tuple[Array, Array]: ...

def claim_places(rows: Array, cursors: Array) -> Array: ...
def add_capped(indptr: Array, items: Array, values: Array, cap: float, totals: Array) -> None: ...
