from collections.abc import Iterable, Sequence

from ptree._util.arrays import Array
from ptree.tree._ptree import PTree

def pack(pieces: Iterable[Array], bits: int, keys: slice) -> list[object]: ...
def unpack(mask: PTree, slices: Sequence[PTree], keys: slice, out: Array) -> int: ...
