from ptree._util.arrays import Array

class TopKNeighbors:
    def __init__(
        self,
        slots: Array,
        n_lists: int,
        k: int,
        max_offers: Array | None = None,
        in_bulk: bool = False,
    ) -> None: ...
    def finish(
        self, pop_indices: Array, threads: int | None
    ) -> tuple[Array, Array, Array, Array]: ...
