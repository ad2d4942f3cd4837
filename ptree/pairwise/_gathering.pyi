from ptree._util.arrays import Array
from ptree.tree._forest import Forest

def copy_entries(
    forest: Forest,
    columns: Array,
    starts: Array,
    first_row: int,
    recoding: tuple[int, int] | None,
    rows: Array,
    codes: Array,
) -> None: ...
