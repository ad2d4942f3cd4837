from ptree._util.arrays import Array

BAND_ITEMS: int

class Gram:
    row_costs: memoryview
    n_cached: int
    def __init__(
        self,
        by_item: tuple[Array, Array],
        by_user: tuple[Array, Array],
        user_weights: Array,
        diagonal: Array,
        row_costs: Array,
        n_cached: int,
        n_bands: int,
    ) -> None: ...
    def fill_bands(self, users: slice) -> None: ...
    def fill_triangle(self, rows: slice) -> None: ...
    def entries(self, indptr: Array, others: Array) -> Array: ...
    def add_to_blocks(
        self, members: Array, use_starts: Array, uses: Array, blocks: Array
    ) -> None: ...
