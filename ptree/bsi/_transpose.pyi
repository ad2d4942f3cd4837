from collections.abc import Sequence

from ptree._tree import PTree
from ptree.arrays import Array

def pack(codes: Array, bits: int, keys: slice) -> list[object]: ...
def unpack(mask: PTree, slices: Sequence[PTree], keys: slice, out: Array) -> int: ...
