from collections.abc import Sequence

from ptree._util.arrays import Array
from ptree.tree._ptree import PTree

def pack(codes: Array, bits: int, keys: slice) -> list[object]: ...
def unpack(mask: PTree, slices: Sequence[PTree], keys: slice, out: Array) -> int: ...
