from ptree._util.arrays import Array

METRICS: dict[str, int]
POINTS_PER_BATCH: int

class KNNIndex:
    order: Array
    def __init__(self, rows: Array) -> None: ...
    def cells_of(self, points: Array, cells: Array) -> None: ...
    def neighbors(self, point: Array, k: int, metric: int) -> Array: ...
    def vote(
        self,
        points: Array,
        k: int,
        metric: int,
        labels: Array,
        n_classes: int,
        winners: Array,
        counts: Array | None,
    ) -> None: ...
