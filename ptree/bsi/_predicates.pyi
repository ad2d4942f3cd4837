import enum
from collections.abc import Sequence
from typing import Any, final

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

def extreme(mask: PTree, slices: Sequence[PTree], is_max: bool, keys: slice) -> int | None: ...
