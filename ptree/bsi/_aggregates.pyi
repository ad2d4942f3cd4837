from collections.abc import Sequence
from typing import Any

import numpy as np

from ptree._util.arrays import Array
from ptree.tree._ptree import PTree

GROUP: np.dtype[Any]

def count_slices(mask: PTree, xs: Sequence[PTree], ys: Sequence[PTree], keys: slice) -> Array: ...

class Selection:
    def __init__(
        self, mask: PTree, slices: Sequence[PTree], keys: int, parts: int, index: int
    ) -> None: ...
    def work(self) -> None: ...
    def result(self) -> tuple[int, int]: ...

class GroupAggregator:
    def __init__(
        self,
        mask: PTree,
        key_slices: Sequence[PTree],
        value_trees: Sequence[PTree],
        wants_extremes: bool,
    ) -> None: ...
    def groups_of(self, keys: slice) -> Array: ...
