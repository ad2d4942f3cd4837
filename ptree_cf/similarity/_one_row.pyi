from ptree._util.arrays import Array

def nearest_in_row(
    similarities: Array, n: int, items: Array | None = None
) -> tuple[Array, Array]: ...
