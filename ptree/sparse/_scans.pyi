from ptree._util.arrays import Array
from ptree.tree._forest import Forest, Values

def decode(forest: Forest, columns: Array, rows: Array, codes: Array) -> None: ...
def sum_by_column(
    forest: Forest, columns: Array, row_weights: Array | None, out: Array
) -> None: ...
def sum_by_row(
    forest: Forest, columns: Array, keys: slice, weights: Array | None, out: Array
) -> None: ...
def list_by_row(
    forest: Forest,
    columns: Array,
    keys: slice,
    values: Values,
    labels: Array,
    label_bits: int,
    ends: Array,
    entries: Array,
) -> None: ...
def gather_by_row(
    starts: Array, entries: Array, label_bits: int, rows: slice, by_label: Array, out: Array
) -> None: ...
def scatter_by_row(
    starts: Array, entries: Array, label_bits: int, rows: slice, by_row: Array, out: Array
) -> None: ...
