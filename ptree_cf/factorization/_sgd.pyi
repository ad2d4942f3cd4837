from ptree._util.arrays import Array
from ptree_cf.data.user_rows import UserRows
from ptree_cf.factorization.parameters import Parameters

class RatingBlocks:
    n_groups: int
    n_held_out: int
    item_order: Array
    def __init__(
        self,
        user_rows: UserRows,
        user_order: Array,
        n_items: int,
        held_out_fraction: float,
        seed: int,
        threads: int | None,
    ) -> None: ...
    def train_epoch(
        self, users: Parameters, items: Parameters, group_order: Array, use_held_out: bool
    ) -> float: ...
    def held_out_error(self, users: Parameters, items: Parameters) -> float: ...
