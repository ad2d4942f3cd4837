from collections.abc import Mapping, Sequence
from typing import Protocol

from ptree._util.arrays import Array

class _Packable(Protocol):
    nodes: Array
    payload: Array
    def count(self) -> int: ...

def pack_trees(trees: Sequence[_Packable]) -> dict[str, Array]: ...
def check_trees(size: int, arrays: Mapping[str, Array], max_entries: int | None = None) -> None: ...
