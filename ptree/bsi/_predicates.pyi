import enum
from collections.abc import Sequence
from typing import Any, final

from ptree._util.arrays import Array
from ptree.tree._ptree import PTree

class Test(enum.IntEnum):
    RANGES = 0
    ABOVE = 1
    AT_LEAST = 2
    PROGRAM = 3

@final
class Filter:
    def __init__(self, trees: Sequence[PTree], tests: Sequence[Any]) -> None: ...
    def write(self, keys: slice) -> object: ...
    def count(self, counted: Sequence[PTree], keys: slice) -> list[int]: ...

def extreme(
    mask: PTree, slices: Sequence[PTree], is_max: bool, low: int, keys: slice
) -> int | None: ...
def look_up(table: Array, indices: Array) -> Array: ...
