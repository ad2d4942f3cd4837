from ptree._util.arrays import Array
from ptree_cf.data.user_rows import UserRows
from ptree_cf.factorization.sgd import Side

class Blocks:
    held: int
    groups: int
    item_order: Array
    def __init__(
        self,
        user_rows: UserRows,
        users: Array,
        items: int,
        held: float,
        seed: int,
        threads: int | None,
    ) -> None: ...
    def descend(self, users: Side, items: Side, order: Array, with_held: bool) -> float: ...
    def held_out_error(self, users: Side, items: Side) -> float: ...
